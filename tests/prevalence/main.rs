//! Prevalence without a server: against freq-e, closed forms and seeded simulations.

mod calibration;
mod estimators;
mod simulation;
mod sketches;
