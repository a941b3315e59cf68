//! What every model has, whatever its architecture: a manifest and its files, a tokenizer, a head,
//! a density, the options that it is trained with, and its ways in and out of the database.

mod affine;
mod batch;
mod clean;
mod density;
mod dropout;
mod evidence;
pub mod exchange;
mod head;
mod hub;
mod label_sets;
mod manifest;
mod neighbours;
pub mod options;
mod positive;
mod prototypes;
mod recalibrate;
pub(crate) mod source;
mod spelling;
mod states;
mod store;
mod tensors;
pub(crate) mod tokenizer;
mod vacuity;
mod vocabulary;

pub(crate) use affine::AffineView;
pub use affine::{Affine, standardise};
pub use batch::Batch;
pub use clean::clean;
pub(crate) use density::{Density, log_distance};
pub use dropout::Dropout;
pub use evidence::{Activation, Signals};
pub use head::{Head, Pooling};
pub use label_sets::LabelScores;
pub use manifest::{ArchitectureName, Cascade, Digest, FileRef, Manifest, ModelFile};
pub(crate) use neighbours::{Neighbour, Neighbours, NeighboursView};
pub use positive::PositiveHints;
pub(crate) use source::MAX_WEIGHT_BYTES;
pub(crate) use spelling::normalised;
pub use states::States;
pub use store::{Checkpoint, Folder, Store};
pub use tensors::Tensors;
pub(crate) use tokenizer::is_unspaced;
pub use tokenizer::{MAX_TEXT_BYTES, MAX_TOKENS, Tokenize, Tokenizer, Truncation, cut};
pub use vacuity::VacuityScale;
pub use vocabulary::Vocabulary;
