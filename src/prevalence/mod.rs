//! The share of each label in a group of rows: sketches, posteriors and their calibration.

mod calibration;

pub use calibration::{Calibration, LabeledRow};
