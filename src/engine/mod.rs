//! Inference: from texts to opinions, on the CPU's kernels or on a GPU.

mod backend;
mod cache;
pub mod cpu;
mod explain;
pub mod gpu;
mod gru;
mod readout;
mod runtime;
mod scorer;
pub(crate) mod sections;

pub use cache::Cache;
pub use explain::WordEvidence;
pub(crate) use readout::AffineView;
pub use runtime::{DeviceChoice, Precision, Runtime, Stop};
pub use scorer::Scorer;
