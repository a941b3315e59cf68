//! What an architecture is told about the machine that it will run on.

use candle_core::Device;

/// How weights that are not being trained are multiplied. Asked for int8, a GPU uses 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Int8,
    F32,
}

pub struct Hardware {
    pub device: Device,
    pub precision: Precision,
    /// The most memory that one model may take on a GPU.
    pub gpu_bytes: usize,
}
