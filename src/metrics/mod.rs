//! How good a model is: accuracy, calibration, and detection of out-of-distribution text.

mod detection;
mod evaluation;

pub use detection::{OodReport, alarm_threshold};
pub use evaluation::{Evaluation, Report};
