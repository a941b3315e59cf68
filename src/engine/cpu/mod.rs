//! The int8 forward pass of the BERT family.
//!
//! Integer sums are exact, and every float sum has one fixed order. A
//! token's result therefore depends on neither its batch nor the threads.

mod attention;
mod forward;
mod kernel;
mod linear;
mod packed;
mod packing;
pub mod rows;
pub(crate) mod slices;

pub use forward::Workspace;
pub use kernel::Kernel;
pub use linear::{PackedLinear, Quantised};
pub use packed::PackedEncoder;

/// The first `length` elements of a buffer that is used again and again, whatever they hold.
pub(crate) fn sized(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    if buffer.len() < length {
        buffer.reserve_exact(length - buffer.len());
        buffer.resize(length, 0.0);
    }
    &mut buffer[..length]
}

#[cfg(test)]
mod tests;
