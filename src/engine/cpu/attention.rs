//! Attention within one text. Each vector lane is one query, so softmax needs no sum across
//! lanes, and keys and values are read where they lie.

use std::ops::Range;

use super::Kernel;
use super::rows::{self, LANES, Lanes};
use crate::model::Config;

/// Keys, or columns of the values, that are worked on together.
const TOGETHER: usize = 4;

#[derive(Default)]
pub struct Attention {
    queries: Vec<Lanes>,
    weights: Vec<Lanes>,
}

impl Attention {
    /// `qkv` holds the whole text. `context` gets one row for each of `queries`.
    pub fn attend(
        &mut self,
        kernel: Kernel,
        config: &Config,
        qkv: &[f32],
        queries: Range<usize>,
        context: &mut [f32],
    ) {
        let (hidden, size) = (config.hidden, config.head_size());
        let stride = 3 * hidden;
        self.queries.resize(size, [0.0; LANES]);
        self.weights.resize((qkv.len() / stride).next_multiple_of(TOGETHER), [0.0; LANES]);
        let asking = &qkv[queries.start * stride..queries.end * stride];
        kernel.vectorised(
            #[inline(always)]
            || {
                for head in (0..hidden).step_by(size) {
                    let groups = asking.chunks(LANES * stride);
                    for (asking, context) in groups.zip(context.chunks_mut(LANES * hidden)) {
                        self.load_queries(asking, stride, head);
                        let shares = self.weigh(qkv, stride, hidden + head);
                        self.mix(qkv, hidden, head, shares, context);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn load_queries(&mut self, rows: &[f32], stride: usize, column: usize) {
        let scale = 1.0 / (self.queries.len() as f32).sqrt();
        for (lane, row) in (0..LANES).zip(rows.chunks_exact(stride)) {
            for (lanes, value) in self.queries.iter_mut().zip(&row[column..]) {
                lanes[lane] = value * scale;
            }
        }
    }

    /// Leaves softmax's numerators in `weights`, and returns one over their sums.
    #[inline(always)]
    fn weigh(&mut self, qkv: &[f32], stride: usize, column: usize) -> Lanes {
        let (keys, size) = (qkv.len() / stride, self.queries.len());
        for (group, scores) in self.weights.as_chunks_mut::<TOGETHER>().0.iter_mut().enumerate() {
            let key =
                |i: usize| &qkv[(group * TOGETHER + i).min(keys - 1) * stride + column..][..size];
            let (k0, k1, k2, k3) = (key(0), key(1), key(2), key(3));
            let mut sums = [[0.0; LANES]; TOGETHER];
            for (d, queries) in self.queries.iter().enumerate() {
                accumulate(&mut sums, [k0[d], k1[d], k2[d], k3[d]], queries);
            }
            *scores = sums;
        }

        let scores = &mut self.weights[..keys];
        let mut top = [f32::NEG_INFINITY; LANES];
        for scores in scores.iter() {
            top = each(top, scores, rows::larger);
        }
        for scores in scores.iter_mut() {
            *scores = each(*scores, &top, |score, top| score - top);
        }
        for score in scores.as_flattened_mut() {
            *score = rows::exp(*score);
        }
        let mut total = [0.0; LANES];
        for weights in scores.iter() {
            total = each(total, weights, |a, b| a + b);
        }
        each([1.0; LANES], &std::hint::black_box(total), |one, total| one / total)
    }

    #[inline(always)]
    fn mix(&mut self, qkv: &[f32], hidden: usize, head: usize, shares: Lanes, context: &mut [f32]) {
        let size = self.queries.len();
        for first in (0..size).step_by(TOGETHER) {
            // An odd head size ends on a group that overlaps the one before.
            let column = head + first.min(size - TOGETHER);
            let values = 2 * hidden + column;
            let mut sums = [[0.0; LANES]; TOGETHER];
            for (row, weights) in qkv.chunks_exact(3 * hidden).zip(&self.weights) {
                let row = &row[values..values + TOGETHER];
                accumulate(&mut sums, [row[0], row[1], row[2], row[3]], weights);
            }
            let sums = std::hint::black_box(sums);
            for (lane, row) in (0..LANES).zip(context.chunks_exact_mut(hidden)) {
                for (out, sums) in row[column..column + TOGETHER].iter_mut().zip(&sums) {
                    *out = sums[lane] * shares[lane];
                }
            }
        }
    }
}

#[inline(always)]
fn each(mut a: Lanes, b: &Lanes, merge: impl Fn(f32, f32) -> f32) -> Lanes {
    for lane in 0..LANES {
        a[lane] = merge(a[lane], b[lane]);
    }
    a
}

#[inline(always)]
fn accumulate(sums: &mut [Lanes; TOGETHER], factors: [f32; TOGETHER], lanes: &Lanes) {
    for i in 0..TOGETHER {
        sums[i] = each(sums[i], lanes, |sum, lane| factors[i].mul_add(lane, sum));
    }
}
