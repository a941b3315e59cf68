//! How good a model is: accuracy, calibration, and detection of out-of-distribution text.

mod detection;
mod evaluation;
mod intervals;
mod routing;
mod themes;

pub use detection::{OodReport, alarm_threshold};
pub use evaluation::{Evaluation, Report};
pub use intervals::Measure;
pub use routing::{ClassReport, Confusion, Threshold};
pub use themes::ThemeEvaluation;
