//! Models to and from the layout of Hugging Face transformers.
//!
//! An export is a stock sequence classifier. Its subfolder `pg_enn` holds the model's own files,
//! with the calibration that a classifier has no place for, so an import gives the model back whole.

mod export;
mod import;
mod pickle;
mod stock;
mod torch;

pub use super::source::Source;
pub use export::Export;
pub use import::{Import, ImportOptions};

use super::Family;

const OWN_FOLDER: &str = "pg_enn";
const MANIFEST: &str = "manifest.json";

/// The dense layer and the output layer of a family's sequence classifier.
fn head_names(family: Family) -> [&'static str; 2] {
    match family {
        Family::Bert => ["bert.pooler.dense", "classifier"],
        Family::DistilBert => ["pre_classifier", "classifier"],
        Family::Roberta => ["classifier.dense", "classifier.out_proj"],
    }
}
