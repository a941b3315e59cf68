//! Opinions, models, inference and training, with no server.

mod cache;
mod encoder;
mod gpu;
mod gradients;
mod gru;
mod hub;
mod metrics;
mod opinion;
mod options;
mod scoring;
mod support;
mod training;
mod words;
