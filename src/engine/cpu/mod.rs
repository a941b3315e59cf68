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

use super::sections::LINE;
use crate::os::ReleaseMemory;

/// The first `length` elements of a buffer that is used again and again, whatever they hold.
pub(crate) fn sized(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    if buffer.capacity() < length {
        // Spare capacity is never touched, and the old buffer would stay behind as a hole.
        let _release = ReleaseMemory;
        *buffer = Vec::with_capacity(length.next_power_of_two());
    }
    if buffer.len() < length {
        buffer.resize(length, 0.0);
    }
    &mut buffer[..length]
}

/// As `sized`, but from the start of a cache line, so that no vector straddles two.
fn aligned(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    let room = sized(buffer, length + LINE / size_of::<f32>());
    let start = room.as_ptr().align_offset(LINE);
    &mut room[start..][..length]
}

#[cfg(test)]
mod tests;
