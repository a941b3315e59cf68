//! Scoring: threads, devices, batches and the cache of packed weights. It knows no architecture.

mod cache;
mod explain;
mod gpus;
mod loaded;
mod parts;
mod pipeline;
mod readout;
mod runtime;
mod scorer;
mod token_vectors;
mod zero_shot;

pub use cache::Cache;
pub use explain::WordEvidence;
pub(crate) use gpus::ReleaseGpuMemory;
pub use parts::Parts;
pub use runtime::{DeviceChoice, Runtime};
pub use scorer::Scorer;
pub use token_vectors::TokenVectors;

pub use crate::arch::Precision;
