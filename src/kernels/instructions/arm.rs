//! The int8 product on the dot-product instructions of Armv8.2.

use std::arch::aarch64::{int32x4_t, uint8x16_t, vdupq_n_s32, vdupq_n_u8, veorq_u8};
use std::arch::asm;

use bytemuck::cast;

use super::{PANEL, ROWS, Tile, TokenStep, WeightStep};

/// The sums of a whole panel for each token, in 16 of the 32 registers.
type Sums = [[int32x4_t; PANEL / 4]; ROWS];

/// Multiplies the weights by the activations less 128.
#[target_feature(enable = "dotprod")]
#[inline(never)]
pub fn multiply(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
    for (p, panel) in weights.chunks_exact(tokens.len()).enumerate() {
        let mut sums: Sums = [[vdupq_n_s32(0); PANEL / 4]; ROWS];
        for (tokens, weights) in tokens.iter().zip(panel) {
            let mut signed: [uint8x16_t; ROWS] = cast(*tokens);
            for token in &mut signed {
                *token = veorq_u8(*token, vdupq_n_u8(128));
            }
            add_quad::<0>(&mut sums, &signed, weights);
            add_quad::<1>(&mut sums, &signed, weights);
            add_quad::<2>(&mut sums, &signed, weights);
            add_quad::<3>(&mut sums, &signed, weights);
        }
        tile.iter_mut().zip(sums).for_each(|(row, sums)| row[p] = cast(sums));
    }
}

#[target_feature(enable = "dotprod")]
#[inline]
fn add_quad<const QUAD: usize>(sums: &mut Sums, tokens: &[uint8x16_t; ROWS], weights: &WeightStep) {
    let columns: [uint8x16_t; PANEL / 4] = cast(weights.levels[QUAD]);
    for (sums, &token) in sums.iter_mut().zip(tokens) {
        for (sum, columns) in sums.iter_mut().zip(columns) {
            // SAFETY: it touches only these registers. Its intrinsic is not in stable Rust.
            unsafe {
                asm!(
                    "sdot {sum:v}.4s, {columns:v}.16b, {token:v}.4b[{quad}]",
                    sum = inout(vreg) *sum,
                    columns = in(vreg) columns,
                    token = in(vreg) token,
                    quad = const QUAD,
                    options(pure, nomem, nostack),
                );
            }
        }
    }
}
