//! SQL against real servers. Run through `make test`, which starts the first of them.

mod harness;

mod backfill;
mod backup;
mod batching;
mod docs;
mod exchange;
mod failures;
mod fuzz;
mod gpu;
mod inputs;
mod lifecycle;
mod methods;
mod opinion;
mod pg_cron;
mod prevalence;
mod prevalence_calibration;
mod scoring;
mod security;
mod sharding;
mod training;
mod trigger;
mod upgrade;
