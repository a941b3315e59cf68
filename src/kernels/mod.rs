//! Matrix products, attention and row arithmetic on plain slices, for each kind of CPU.
//!
//! Integer sums are exact, and every float sum has one fixed order. A token's result therefore
//! depends on neither its batch nor the number of threads.
//!
//! The kernels are the project's own because the weights must be mapped from a file, and `rten-gemm`'s packed
//! matrices own their memory. Training's f32 products use the `gemm` crate.
//!
//! AVX2 multiplies bytes into 16-bit sums. Weights that are packed for it carry a small gain for each group of
//! eight, so that sixteen inputs go by between widenings and nothing can overflow.

mod attention;
pub mod gpu;
mod instructions;
mod linear;
mod matrix;
mod packing;
pub mod rows;
pub mod sections;
pub mod slices;

pub use attention::{Attention, AttentionShape};
pub use instructions::{Kernel, ROWS};
pub use linear::{PackedLinear, Quantised};
pub use matrix::Matrix;

use self::sections::LINE;
use crate::support::os::ReleaseMemory;

/// The first `length` elements of a buffer that is used again and again, whatever they hold.
pub fn sized(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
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

/// Does what `sized` does, but starts on a cache line, so that no vector straddles two.
pub fn aligned(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    let room = sized(buffer, length + LINE / size_of::<f32>());
    let start = room.as_ptr().align_offset(LINE);
    &mut room[start..][..length]
}

#[cfg(test)]
mod tests;
