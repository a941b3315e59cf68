//! Making versions, and measuring them.

mod evaluate;
mod progress;
mod rows;
mod run;
mod train;
mod verdict;

pub use rows::Rows;
pub use run::{Outcome, Run};
pub use verdict::{objection, store};
