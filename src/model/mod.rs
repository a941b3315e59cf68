//! What a model is: its files, its tokenizer, its encoder on candle, and its head.

mod backbone;
mod batch;
mod config;
mod density;
mod dropout;
mod encoder;
mod evidence;
pub mod exchange;
mod gru;
mod head;
mod hub;
mod manifest;
mod network;
mod source;
mod store;
mod tensors;
mod tokenizer;
mod vocabulary;
mod weights;

pub use backbone::Backbone;
pub use batch::Batch;
pub use config::{Config, Family};
pub use density::Density;
pub use dropout::Dropout;
pub use encoder::{Padding, States, standardise};
pub use evidence::{Activation, Fading, Signals};
pub use gru::Gru;
pub use head::{Head, Pooling};
pub use manifest::{Architecture, Digest, FileRef, Manifest, Part};
pub use network::{ADAPTER_RANK, ADAPTER_SCALE, Adapter, Body, Network, NetworkFiles, Trained};
pub use source::MAX_WEIGHT_BYTES;
pub use store::{Checkpoint, Folder, Store};
pub use tensors::Tensors;
pub use tokenizer::{MAX_TEXT_BYTES, MAX_TOKENS, Tokenizer, cut};
pub use vocabulary::Vocabulary;
pub use weights::{Affine, Embeddings, Encoder, Layer};
