//! What rows are summed into. All of it is data: bounded, and merged by adding integers.

pub mod groups;
pub mod histogram;
pub mod lattice;
pub mod sample;
mod scale;
mod summary;
pub mod tallies;
mod weight;

pub use scale::Scale;
pub use summary::{Cells, Shape, Stratum, Summary, Tier};
pub use tallies::{CheckedTallies, Tallies, Totals};
pub use weight::{ByUnit, MAX_ROWS, Mass, Weight};
