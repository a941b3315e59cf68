//! Opinions, models, inference and training, with no server.

mod acceptance;
mod architectures;
mod backbones;
mod cache;
mod clean;
mod encoder;
mod gpu;
mod gradients;
mod gru;
mod hub;
mod layout;
mod membership;
mod metrics;
mod mock_hub;
mod opinion;
mod options;
mod ordinal;
mod overflow;
mod scoring;
#[path = "../shared/mod.rs"]
mod shared;
mod support;
mod tokenizer_files;
mod toy;
mod training;
mod wordpiece;
mod words;
