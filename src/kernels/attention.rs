//! Attention within one text. Each vector lane is one query, so softmax needs no sum across
//! lanes, and keys and values are read where they lie.

use std::hint::black_box;
use std::ops::Range;

use super::rows::{self, LANES};
use super::{Kernel, aligned};

/// Keys, or columns of the values, that are worked on together.
const TOGETHER: usize = 4;

#[derive(Clone, Copy)]
pub struct AttentionShape {
    /// The width of a token's query, key or value over all heads.
    pub hidden: usize,
    pub heads: usize,
}

#[derive(Default)]
pub struct Attention {
    queries: Vec<f32>,
    weights: Vec<f32>,
}

impl Attention {
    /// Writes one row of `context` for each of `queries`. `qkv` holds the queries, keys and values
    /// of the whole text.
    pub fn attend(
        &mut self,
        kernel: Kernel,
        shape: AttentionShape,
        qkv: &[f32],
        queries: Range<usize>,
        mut context: &mut [f32],
    ) {
        let mut asking = &qkv[queries.start * 3 * shape.hidden..queries.end * 3 * shape.hidden];
        while !context.is_empty() {
            // More lanes use each key more often, so take as many as the queries fill.
            let left = context.len() / shape.hidden;
            let done = match (kernel.has_many_registers(), left.div_ceil(LANES)) {
                (false, _) | (_, 1) => self.group::<LANES>(kernel, shape, qkv, asking, context),
                (_, 2) => self.group::<{ 2 * LANES }>(kernel, shape, qkv, asking, context),
                (_, 3) => self.group::<{ 3 * LANES }>(kernel, shape, qkv, asking, context),
                _ => self.group::<{ 4 * LANES }>(kernel, shape, qkv, asking, context),
            };
            (asking, context) = (&asking[3 * done..], &mut context[done..]);
        }
    }

    /// Answers the first `N` rows of `asking`, and returns how much of `context` that filled.
    fn group<const N: usize>(
        &mut self,
        kernel: Kernel,
        shape: AttentionShape,
        qkv: &[f32],
        asking: &[f32],
        context: &mut [f32],
    ) -> usize {
        let (hidden, size) = (shape.hidden, shape.hidden / shape.heads);
        let keys = (qkv.len() / (3 * hidden)).next_multiple_of(TOGETHER);
        let mut group = Group::<N> {
            queries: aligned(&mut self.queries, size * N).as_chunks_mut().0,
            weights: aligned(&mut self.weights, keys * N).as_chunks_mut().0,
        };
        kernel.vectorised(
            #[inline(always)]
            || {
                for head in (0..hidden).step_by(size) {
                    group.load_queries(asking, 3 * hidden, head);
                    group.score(qkv, 3 * hidden, hidden + head);
                    let shares = softmax(&mut group.weights[..qkv.len() / (3 * hidden)]);
                    group.mix(qkv, hidden, head, shares, context);
                }
            },
        );
        context.len().min(N * hidden)
    }
}

/// A group of `N` queries of one head. Lanes past the last query hold stale numbers, and are not
/// written out.
struct Group<'a, const N: usize> {
    queries: &'a mut [[f32; N]],
    weights: &'a mut [[f32; N]],
}

impl<const N: usize> Group<'_, N> {
    #[inline(always)]
    fn load_queries(&mut self, rows: &[f32], stride: usize, column: usize) {
        let scale = 1.0 / (self.queries.len() as f32).sqrt();
        for (lane, row) in (0..N).zip(rows.chunks_exact(stride)) {
            for (lanes, value) in self.queries.iter_mut().zip(&row[column..]) {
                lanes[lane] = value * scale;
                stay_scalar();
            }
        }
    }

    #[inline(always)]
    fn score(&mut self, qkv: &[f32], stride: usize, column: usize) {
        let (keys, size) = (qkv.len() / stride, self.queries.len());
        for (group, scores) in self.weights.as_chunks_mut::<TOGETHER>().0.iter_mut().enumerate() {
            let key =
                |i: usize| &qkv[(group * TOGETHER + i).min(keys - 1) * stride + column..][..size];
            let (k0, k1, k2, k3) = (key(0), key(1), key(2), key(3));
            let mut sums = [[0.0; N]; TOGETHER];
            for (d, queries) in self.queries.iter().enumerate() {
                accumulate(&mut sums, [k0[d], k1[d], k2[d], k3[d]], queries);
            }
            *scores = sums;
        }
    }

    #[inline(always)]
    fn mix(&self, qkv: &[f32], hidden: usize, head: usize, shares: [f32; N], context: &mut [f32]) {
        let size = self.queries.len();
        for first in (0..size).step_by(TOGETHER) {
            // An odd head size ends on a group that overlaps the one before.
            let column = head + first.min(size - TOGETHER);
            let values = 2 * hidden + column;
            let mut sums = [[0.0; N]; TOGETHER];
            for (row, weights) in qkv.chunks_exact(3 * hidden).zip(&*self.weights) {
                let row = &row[values..values + TOGETHER];
                accumulate(&mut sums, [row[0], row[1], row[2], row[3]], weights);
            }
            let sums = black_box(sums);
            for (lane, row) in (0..N).zip(context.chunks_exact_mut(hidden)) {
                for (out, sums) in row[column..column + TOGETHER].iter_mut().zip(&sums) {
                    *out = sums[lane] * shares[lane];
                }
            }
        }
    }
}

/// Leaves the numerators in `scores`, and returns one over their sums.
#[inline(always)]
fn softmax<const N: usize>(scores: &mut [[f32; N]]) -> [f32; N] {
    let mut top = [f32::NEG_INFINITY; N];
    for scores in scores.iter() {
        top = each(top, scores, rows::larger);
    }
    for scores in scores.iter_mut() {
        *scores = each(*scores, &top, |score, top| score - top);
        stay_scalar();
    }
    for score in scores.as_flattened_mut() {
        *score = rows::exp(*score);
    }
    let mut total = [0.0; N];
    for weights in scores.iter() {
        total = each(total, weights, |a, b| a + b);
    }
    each([1.0; N], &black_box(total), |one, total| one / total)
}

/// Keeps the optimiser from vectorising across the turns of a loop, with gathers and scatters.
#[inline(always)]
fn stay_scalar() {
    black_box(());
}

#[inline(always)]
fn each<const N: usize>(
    mut a: [f32; N],
    b: &[f32; N],
    merge: impl Fn(f32, f32) -> f32,
) -> [f32; N] {
    for lane in 0..N {
        a[lane] = merge(a[lane], b[lane]);
    }
    a
}

#[inline(always)]
fn accumulate<const N: usize>(
    sums: &mut [[f32; N]; TOGETHER],
    factors: [f32; TOGETHER],
    lanes: &[f32; N],
) {
    for i in 0..TOGETHER {
        sums[i] = each(sums[i], lanes, |sum, lane| factors[i].mul_add(lane, sum));
    }
}
