//! SQL against real servers. Run through `make test`, which starts the first of them.

mod harness;

mod backfill;
mod backup;
mod docs;
mod exchange;
mod failures;
mod fuzz;
mod inputs;
mod pg_cron;
mod security;
mod upgrade;
mod lifecycle;
mod opinion;
mod prevalence;
mod prevalence_calibration;
mod scoring;
mod training;
mod trigger;
