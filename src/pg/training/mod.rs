//! Making versions, and measuring them.

mod evaluate;
mod mislabeled;
mod progress;
mod records;
mod rows;
mod run;
mod suggest;
mod themes;
mod train;
mod verdict;

pub use rows::Rows;
pub use run::{Outcome, Run};
pub use verdict::{deployed_positive, objection, store, store_calibration};
