//! SQL against real servers. Run through `make test`, which starts the first of them.

#![allow(dead_code)]

mod harness;

mod opinion;
mod prevalence;
mod prevalence_calibration;
