//! What a model is: its files, its tokenizer, its encoder on candle, and its head.

mod backbone;
mod batch;
mod config;
mod density;
mod encoder;
mod evidence;
pub mod exchange;
mod head;
mod hub;
mod manifest;
mod network;
mod store;
mod tensors;
mod tokenizer;
mod weights;

pub use backbone::{Backbone, MAX_WEIGHT_BYTES};
pub use batch::Batch;
pub use config::{Config, Family};
pub use density::Density;
pub use encoder::{Padding, States, standardise};
pub use evidence::{Activation, Fading, Signals};
pub use head::{Head, Pooling};
pub use manifest::{Digest, FileRef, Manifest, Part};
pub use network::{ADAPTER_RANK, ADAPTER_SCALE, Adapter, Network, NetworkFiles, Trained};
pub use store::{Checkpoint, Folder, Store};
pub use tensors::Tensors;
pub use tokenizer::{MAX_TEXT_BYTES, MAX_TOKENS, Tokenizer, cut};
pub use weights::{Affine, Embeddings, Encoder, Layer};
