//! Opinions, models, inference and training, with no server.

mod cache;
mod encoder;
mod gradients;
mod hub;
mod metrics;
mod opinion;
mod options;
mod scoring;
mod support;
mod training;
