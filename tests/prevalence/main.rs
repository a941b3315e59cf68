//! Prevalence without a server: against freq-e, closed forms and seeded simulations.

mod audits;
mod calibration;
mod comparisons;
mod coverage;
mod estimators;
#[path = "../shared/mod.rs"]
mod shared;
mod simulation;
mod sketches;
mod weights;
