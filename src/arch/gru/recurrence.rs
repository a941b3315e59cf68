//! The GRU, forward and backward, on the CPU.
//!
//! candle's own repeats the input product at every step, and walks back by recursion, which a long
//! text would overflow. Here the inputs are mapped all at once, and the steps are one operation.

use std::ops::Range;

use candle_core::{CpuStorage, CustomOp2, D, Layout, Result, Shape, Tensor};
use rayon::prelude::*;

use super::Gru;
use crate::kernels::slices::{contiguous, cut, with_slice};
use crate::kernels::{Kernel, rows};
use crate::model::{Affine, Batch};

const WIDTH: usize = Gru::WIDTH;
const GATES: usize = 3 * WIDTH;

impl Gru {
    pub fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.words.index_select(&Tensor::new(batch.ids(), self.words.device())?, 0)
    }

    /// The last layer's states, and the sum of all layers'. In the former each text's are in reverse
    /// order, so that a head finds the final one where a transformer has its first token.
    pub fn forward(&self, words: &Tensor, batch: &Batch) -> Result<(Tensor, Tensor)> {
        let mut x = words.clone();
        let mut total = Tensor::zeros((x.dim(0)?, WIDTH), x.dtype(), x.device())?;
        for [input, state] in &self.layers {
            let steps = Recurrence(batch.spans().to_vec());
            x = with_ones(&x)?.matmul(&stacked(input)?)?.apply_op2(&stacked(state)?, steps)?;
            total = (total + x.detach())?;
        }
        let reversed =
            batch.spans().iter().flat_map(|span| span.clone().rev()).map(|token| token as u32);
        Ok((x.index_select(&Tensor::from_iter(reversed, x.device())?, 0)?, total))
    }
}

/// Stacks the transposed weight above the bias, to be multiplied by inputs from [`with_ones`]. A
/// product then gives the bias its gradient too, which candle's sum over the tokens is slow to do.
fn stacked(map: &Affine) -> Result<Tensor> {
    Tensor::cat(&[map.weight.t()?.contiguous()?, map.bias.unsqueeze(0)?], 0)
}

fn with_ones(x: &Tensor) -> Result<Tensor> {
    Tensor::cat(&[x, &Tensor::ones((x.dim(0)?, 1), x.dtype(), x.device())?], D::Minus1)
}

/// The recurrent steps of one layer, as a custom operation. Its inputs are each token's mapped
/// input and the [`stacked`] map of the state, and its output is each token's state. The field says
/// where each text lies among the tokens.
struct Recurrence(Vec<Range<usize>>);

impl Recurrence {
    fn texts<'a>(&self, rows: &'a mut [f32], width: usize) -> Vec<&'a mut [f32]> {
        cut(rows, self.0.iter().map(|text| text.len() * width))
    }
}

impl CustomOp2 for Recurrence {
    fn name(&self) -> &'static str {
        "gru"
    }

    fn cpu_fwd(
        &self,
        inputs: &CpuStorage,
        inputs_layout: &Layout,
        map: &CpuStorage,
        map_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let inputs = contiguous(inputs, inputs_layout)?;
        let (weight, bias) = contiguous(map, map_layout)?.split_at(WIDTH * GATES);
        let tokens = inputs.len() / GATES;
        let mut states = vec![0.0; tokens * WIDTH];
        (&self.0, self.texts(&mut states, WIDTH)).into_par_iter().for_each(|(text, states)| {
            let (mut state, mut mapped) = ([0.0; WIDTH], [0.0; GATES]);
            Kernel::best().vectorised(
                #[inline(always)]
                || {
                    let inputs = &inputs.as_chunks().0[text.clone()];
                    for (input, next) in inputs.iter().zip(states.chunks_exact_mut(WIDTH)) {
                        mapped.copy_from_slice(bias);
                        add_product(&state, weight, &mut mapped);
                        for (i, state) in state.iter_mut().enumerate() {
                            let [_, update, candidate] = gates(input, &mapped, i);
                            *state = candidate + update * (*state - candidate);
                        }
                        next.copy_from_slice(&state);
                    }
                },
            );
        });
        Ok((CpuStorage::F32(states), (tokens, WIDTH).into()))
    }

    fn bwd(
        &self,
        inputs: &Tensor,
        map: &Tensor,
        states: &Tensor,
        grads: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let values = |tensor: &Tensor| with_slice(tensor, <[f32]>::to_vec);
        let like =
            |values, tensor: &Tensor| Tensor::from_vec(values, tensor.shape(), tensor.device());
        let (mut before, grads) = (values(states)?, values(grads)?);
        for text in self.texts(&mut before, WIDTH) {
            text.rotate_right(WIDTH);
            text[..WIDTH].fill(0.0);
        }
        let (earlier, map) = (with_ones(&like(before.clone(), states)?)?, map.detach());
        // Each row of these two is replaced by its gradient once the walk has passed it.
        let (mut given, mut mapped) = (values(inputs)?, values(&earlier.matmul(&map)?)?);
        let back = values(&map.narrow(0, 0, WIDTH)?.t()?)?;
        let texts = (&self.0, self.texts(&mut given, GATES), self.texts(&mut mapped, GATES));
        texts.into_par_iter().for_each(|(text, given, mapped)| {
            let mut grad = [0.0; WIDTH];
            let tokens = given.as_chunks_mut().0.iter_mut().zip(mapped.as_chunks_mut().0);
            Kernel::best().vectorised(
                #[inline(always)]
                || {
                    for (token, (given, mapped)) in text.clone().zip(tokens).rev() {
                        rows::add(&mut grad, &grads[token * WIDTH..]);
                        step_back(&before.as_chunks().0[token], given, mapped, &mut grad);
                        add_product(mapped, &back, &mut grad);
                    }
                },
            );
        });
        let mapped = like(mapped, inputs)?;
        Ok((Some(like(given, inputs)?), Some(earlier.t()?.matmul(&mapped)?)))
    }
}

/// Turns `given` and `mapped` into their gradients, and `grad` into the part that reaches the state
/// `before` without passing through its map.
#[inline(always)]
fn step_back(
    before: &[f32; WIDTH],
    given: &mut [f32; GATES],
    mapped: &mut [f32; GATES],
    grad: &mut [f32; WIDTH],
) {
    for i in 0..WIDTH {
        let [reset, update, candidate] = gates(given, mapped, i);
        let of_candidate = grad[i] * (1.0 - update) * (1.0 - candidate * candidate);
        let of_update = grad[i] * (before[i] - candidate) * update * (1.0 - update);
        let of_reset = of_candidate * mapped[2 * WIDTH + i] * reset * (1.0 - reset);
        (given[i], given[WIDTH + i], given[2 * WIDTH + i]) = (of_reset, of_update, of_candidate);
        (mapped[i], mapped[WIDTH + i], mapped[2 * WIDTH + i]) =
            (of_reset, of_update, of_candidate * reset);
        // The offset keeps a gradient that dies away over a long text out of the slow subnormals.
        grad[i] = grad[i] * update + 1e-20;
    }
}

/// The reset gate, the update gate and the candidate of unit `i`.
#[inline(always)]
fn gates(input: &[f32; GATES], mapped: &[f32; GATES], i: usize) -> [f32; 3] {
    let reset = sigmoid(input[i] + mapped[i]);
    let update = sigmoid(input[WIDTH + i] + mapped[WIDTH + i]);
    [
        reset,
        update,
        2.0 * sigmoid(2.0 * (input[2 * WIDTH + i] + reset * mapped[2 * WIDTH + i])) - 1.0,
    ]
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    let small = rows::exp(-x.abs());
    (if x > 0.0 { 1.0 } else { small }) / (1.0 + small)
}

/// y += x · matrix, by blocks of y that stay in registers.
#[inline(always)]
fn add_product<const OUTPUTS: usize>(x: &[f32], matrix: &[f32], y: &mut [f32; OUTPUTS]) {
    const BLOCK: usize = 64;
    for (block, y) in y.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        let mut sums = *y;
        for (x, row) in x.iter().zip(matrix.as_chunks::<OUTPUTS>().0) {
            let row = &row.as_chunks::<BLOCK>().0[block];
            for i in 0..BLOCK {
                sums[i] = x.mul_add(row[i], sums[i]);
            }
        }
        *y = sums;
    }
}
