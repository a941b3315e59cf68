//! Prevalence without a server: against freq-e, closed forms and seeded simulations.

mod audits;
mod calibration;
mod estimators;
#[path = "../shared/mod.rs"]
mod shared;
mod simulation;
mod sketches;
mod weak_models;
