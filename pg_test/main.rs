//! SQL against real servers. Run through `make test`, which starts the first of them.

#![allow(dead_code)]

mod harness;

mod backfill;
mod lifecycle;
mod opinion;
mod prevalence;
mod prevalence_calibration;
mod scoring;
mod training;
mod trigger;
