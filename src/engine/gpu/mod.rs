//! Scoring on a GPU, in half precision.

mod attention;
mod budget;
#[cfg(feature = "cuda")]
mod cuda;
mod half;

pub use budget::Budget;
pub use half::HalfEncoder;
