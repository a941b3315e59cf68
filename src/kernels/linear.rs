//! Applying a linear map in int8, with activations scaled per token.

use super::aligned;
use super::instructions::{Kernel, PANEL, PANELS, ROWS, STEP, Tile, TokenStep, WeightStep};
use super::rows::{self, ROUNDER};
use super::sections::SectionReader;

pub(super) const BLOCK: usize = PANEL * PANELS;

/// Rows of activations as bytes, in the order in which the kernels read them.
#[derive(Default)]
pub struct Quantised {
    steps: Vec<TokenStep>,
    /// Each token's quantisation scale and zero point.
    levels: Vec<(f32, i32)>,
    balanced: Vec<f32>,
    row: Vec<u8>,
}

impl Quantised {
    /// Quantises the rows of `x` as the inputs of `linear`.
    pub fn load(&mut self, kernel: Kernel, x: &[f32], linear: &PackedLinear) -> &Self {
        let width = linear.balance.len();
        let balanced = aligned(&mut self.balanced, width);
        let steps = width.div_ceil(STEP);
        // Stale bytes past a row's end meet zero weights, and rows past the last are not written out.
        let needed = (x.len() / width).div_ceil(ROWS) * steps;
        self.steps.resize(needed.max(self.steps.len()), Default::default());
        self.row.resize(steps * STEP, 0);
        self.levels.clear();
        kernel.vectorised(
            #[inline(always)]
            || {
                for (token, x) in x.chunks_exact(width).enumerate() {
                    for ((balanced, x), factor) in balanced.iter_mut().zip(x).zip(linear.balance) {
                        *balanced = x * factor;
                    }
                    self.levels.push(quantise(balanced, &mut self.row));
                    let tile = &mut self.steps[token / ROWS * steps..][..steps];
                    for (step, bytes) in tile.iter_mut().zip(self.row.as_chunks::<STEP>().0) {
                        step[token % ROWS] = bytemuck::cast(*bytes);
                    }
                }
            },
        );
        self
    }
}

#[inline(always)]
fn quantise(x: &[f32], bytes: &mut [u8]) -> (f32, i32) {
    let (low, high) = (rows::smallest(x).min(0.0), rows::largest(x).max(0.0));
    // One level is spare, so that zero can fall exactly on a level.
    let level = ((high - low) / 254.0).max(1e-30);
    let per_level = 1.0 / level;
    let zero = (-low * per_level).ceil();
    for (byte, x) in bytes.iter_mut().zip(x) {
        *byte = x.mul_add(per_level, zero + ROUNDER).to_bits() as u8;
    }
    (level, zero as i32)
}

/// A view of packed weights. Outputs are padded to whole blocks, and inputs to whole steps.
#[derive(Clone, Copy)]
pub struct PackedLinear<'a> {
    /// Each input is multiplied by its factor here, and its weights were divided by the same.
    balance: &'a [f32],
    weights: &'a [WeightStep],
    scales: &'a [[f32; BLOCK]],
    /// The sum of each output's weights. It cancels the zero point of the activations.
    sums: &'a [[i32; BLOCK]],
    bias: &'a [[f32; BLOCK]],
}

impl<'a> PackedLinear<'a> {
    /// Reads the sections that `write` wrote.
    pub(crate) fn read(reader: &mut SectionReader<'a>) -> Self {
        Self {
            balance: reader.take(),
            weights: reader.take(),
            scales: reader.take().as_chunks().0,
            sums: reader.take().as_chunks().0,
            bias: reader.take().as_chunks().0,
        }
    }

    /// Writes `finish(x·Wᵀ + bias)` to `y`, which has one row for each token of `x`.
    pub fn apply(&self, kernel: Kernel, x: &Quantised, y: &mut [f32], finish: impl Fn(f32) -> f32) {
        let outputs = y.len() / x.levels.len();
        let steps = self.weights.len() / self.bias.len() / PANELS;
        let mut tile = Tile::default();
        kernel.vectorised(
            #[inline(always)]
            || {
                // A block of weights stays in the cache while all the tokens pass it.
                for (block, weights) in self.weights.chunks_exact(PANELS * steps).enumerate() {
                    let (scales, sums) = (self.scales[block], self.sums[block]);
                    let bias = self.bias[block];
                    let tiles = x.steps.chunks_exact(steps).zip(x.levels.chunks(ROWS));
                    for ((tokens, levels), y) in tiles.zip(y.chunks_mut(ROWS * outputs)) {
                        kernel.multiply(tokens, weights, &mut tile);
                        for (row, &(level, zero)) in levels.iter().enumerate() {
                            let products = tile[row].as_flattened();
                            let zero = zero - kernel.activation_offset();
                            // A loop of fixed length has no scalar tail.
                            let mut whole = [0.0; BLOCK];
                            for (j, y) in whole.iter_mut().enumerate() {
                                // This cannot overflow, and a check would keep the loop scalar.
                                let exact = products[j].wrapping_sub(zero.wrapping_mul(sums[j]));
                                *y = finish((exact as f32).mul_add(level * scales[j], bias[j]));
                            }
                            let y = &mut y[row * outputs..][..outputs][block * BLOCK..];
                            match y.first_chunk_mut() {
                                Some(y) => *y = whole,
                                None => y.copy_from_slice(&whole[..y.len()]),
                            }
                        }
                    }
                }
            },
        );
    }
}
