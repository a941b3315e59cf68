//! Scoring: threads, devices, batches and the cache of packed weights. It knows no architecture.

mod cache;
mod explain;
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
pub use parts::Parts;
pub(crate) use runtime::ReleaseGpuMemory;
pub use runtime::{DeviceChoice, Runtime};
pub use scorer::Scorer;
pub use token_vectors::TokenVectors;

pub use crate::arch::Precision;
