//! Models to and from the layout of Hugging Face transformers.
//!
//! An export is what other libraries can load. Its subfolder `pg_enn` holds the model's own files,
//! with the calibration that they have no place for, so an import gives the model back whole.

mod export;
mod import;
mod pickle;
mod torch;

pub use export::{Export, PortableNetwork};
pub use import::ImportOptions;
pub(crate) use import::{read_export, read_tensors};

pub use super::source::Source;

const OWN_FOLDER: &str = "pg_enn";
const MANIFEST: &str = "manifest.json";
