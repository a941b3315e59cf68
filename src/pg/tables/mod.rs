//! A user's tables, read with the user's own rights and `search_path`.
//!
//! Names come back quoted from the system catalog, and every other name in a query is qualified.

mod relation;
mod rows;

pub use relation::{BETWEEN_COLUMNS, Relation, column_names};
pub use rows::{Labeled, LabeledRow, Outliers, Themed, Unlabeled};
