//! Making versions, and measuring them.

mod evaluate;
mod progress;
mod run;
mod train;
mod verdict;

pub use run::{Outcome, Run};
pub use train::read_corpus;
pub use verdict::{objection, store};
