//! SQL against real servers. Run through `make test`, which starts the first of them.

mod harness;

mod audits;
mod backfill;
mod backup;
mod batching;
mod built_in;
mod caches;
mod docs;
mod exchange;
mod failures;
mod few_labels;
mod first_release;
mod fuzz;
mod gpu;
mod inputs;
mod installation;
mod lifecycle;
mod limits;
mod methods;
mod opinion;
mod ownership;
mod pg_cron;
mod prevalence;
mod prevalence_calibration;
mod random_queries;
mod readers;
mod routing;
mod scoring;
mod security;
mod sharding;
mod signatures;
mod stored;
mod training;
mod trigger;
mod upgrade;
