//! Batches through the packed encoder. Each thread takes a batch through all the layers. A thread
//! with none left takes pieces of another's, so one text keeps them all busy too; they then meet once
//! a layer, when attention needs the others' keys and values.
//!
//! Activations are quantised token by token, after each input has been scaled to the size of its weights. The
//! bias and GELU are applied as each tile of a product is written.

use std::convert::identity;
use std::ops::Range;
use std::sync::Mutex;

use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::PackedEncoder;
use crate::kernels::{Attention, Kernel, Quantised, ROWS, aligned, rows};
use crate::model::{AffineView, Batch, States};
use crate::support::sync::lock;
use crate::support::watch::Stop;
use crate::{Error, Result};

/// This many tokens pass through a layer together. They are few enough to stay in the CPU's cache.
const TOKENS_TOGETHER: usize = 64;

/// Buffers that are kept from one call to the next: one of each kind for each thread.
#[derive(Default)]
pub struct Workspace {
    batches: Vec<Activations>,
    pieces: Vec<Mutex<Scratch>>,
}

#[derive(Default)]
struct Activations {
    x: Vec<f32>,
    /// The sum of `x` over the layers so far.
    total: Vec<f32>,
    /// This layer's, which all pieces read, and the next layer's, which they write.
    qkv: [Vec<f32>; 2],
}

#[derive(Default)]
struct Scratch {
    quantised: Quantised,
    attention: Attention,
    narrow: Vec<f32>,
    wide: Vec<f32>,
}

impl PackedEncoder<'_> {
    /// Computes the states of every text of every batch, in order.
    pub fn states(
        &self,
        kernel: Kernel,
        batches: &[Batch],
        workspace: &mut Workspace,
        stop: &Stop,
    ) -> Result<Vec<States>> {
        let threads = rayon::current_num_threads();
        workspace.batches.resize_with(threads, Activations::default);
        workspace.pieces.resize_with(threads, Mutex::default);
        let mut states: Vec<_> = batches.iter().map(|_| Vec::new()).collect();
        let queue = Mutex::new(batches.iter().zip(&mut states));
        let next = || lock(&queue).next();
        let scratch = &workspace.pieces;
        workspace.batches.par_iter_mut().take(batches.len()).try_for_each(|activations| {
            while let Some((batch, states)) = next() {
                let sharers = threads.div_ceil(batches.len());
                *states = self.encode(kernel, batch, sharers, activations, scratch, stop)?;
            }
            Ok::<_, Error>(())
        })?;
        Ok(states.into_iter().flatten().collect())
    }

    /// Takes one batch through all the layers, in pieces that divide evenly among `sharers`
    /// threads.
    fn encode(
        &self,
        kernel: Kernel,
        batch: &Batch,
        sharers: usize,
        activations: &mut Activations,
        scratch: &[Mutex<Scratch>],
        stop: &Stop,
    ) -> Result<Vec<States>> {
        let (tokens, hidden) = (batch.ids().len(), self.config.hidden);
        let pieces = tokens.div_ceil(TOKENS_TOGETHER).next_multiple_of(sharers);
        let together = tokens.div_ceil(pieces).next_multiple_of(ROWS);
        let x = aligned(&mut activations.x, tokens * hidden);
        let total = aligned(&mut activations.total, tokens * hidden);
        let [mut qkv, mut next_qkv] =
            activations.qkv.each_mut().map(|b| aligned(b, tokens * 3 * hidden));

        for stage in 0..=self.layers.len() {
            stop.check()?;
            let step = LayerStep { encoder: self, kernel, batch, qkv };
            let pieces = (
                x.par_chunks_mut(together * hidden),
                total.par_chunks_mut(together * hidden),
                next_qkv.par_chunks_mut(together * 3 * hidden),
            );
            pieces.into_par_iter().enumerate().for_each(|(i, (x, total, next_qkv))| {
                let scratch = &mut lock(&scratch[rayon::current_thread_index().unwrap_or(0)]);
                let first = i * together;
                step.advance(stage, first..first + x.len() / hidden, x, next_qkv, scratch);
                if stage == 0 { total.copy_from_slice(x) } else { rows::add(total, x) }
            });
            std::mem::swap(&mut qkv, &mut next_qkv);
        }

        let states = |span: &Range<usize>| {
            let mean = |values: &[f32], terms: usize| {
                let mut mean = vec![0.0; hidden];
                let text = &values[span.start * hidden..span.end * hidden];
                text.chunks_exact(hidden).for_each(|row| rows::add(&mut mean, row));
                rows::scale(&mut mean, 1.0 / (span.len() * terms) as f32);
                mean
            };
            States {
                first: x[span.start * hidden..][..hidden].to_vec(),
                mean: mean(x, 1),
                summary: mean(total, self.layers.len() + 1),
            }
        };
        Ok(batch.spans().iter().map(states).collect())
    }
}

struct LayerStep<'a> {
    encoder: &'a PackedEncoder<'a>,
    kernel: Kernel,
    batch: &'a Batch,
    qkv: &'a [f32],
}

impl LayerStep<'_> {
    /// Stage 0 embeds `tokens`, and stage n applies layer n. Each also projects for the next.
    fn advance(
        &self,
        stage: usize,
        tokens: Range<usize>,
        x: &mut [f32],
        next_qkv: &mut [f32],
        scratch: &mut Scratch,
    ) {
        let PackedEncoder { layers, .. } = self.encoder;
        match stage.checked_sub(1) {
            None => self.embed(tokens, x, scratch),
            Some(layer) => self.layer(layer, tokens, x, scratch),
        }
        if let Some(next) = layers.get(stage) {
            let x = scratch.quantised.load(self.kernel, x, &next.linears[0]);
            next.linears[0].apply(self.kernel, x, next_qkv, identity);
        }
    }

    /// Each text that has some of `tokens`, with those tokens' positions in it.
    fn texts(&self, tokens: Range<usize>) -> impl Iterator<Item = (&Range<usize>, Range<usize>)> {
        self.batch.spans().iter().filter_map(move |text| {
            let (start, end) = (tokens.start.max(text.start), tokens.end.min(text.end));
            (start < end).then(|| (text, start - text.start..end - text.start))
        })
    }

    fn embed(&self, tokens: Range<usize>, x: &mut [f32], scratch: &mut Scratch) {
        let PackedEncoder { words, offsets, norm, config, .. } = self.encoder;
        let hidden = config.hidden;
        let looked_up = aligned(&mut scratch.narrow, x.len());
        let places = self.texts(tokens.clone()).flat_map(|(_, positions)| positions);
        let targets = x.chunks_exact_mut(hidden).zip(looked_up.chunks_exact_mut(hidden));
        for ((&id, position), (x, word)) in
            self.batch.ids()[tokens.clone()].iter().zip(places).zip(targets)
        {
            words[id as usize * hidden..][..hidden].convert_to_f32_slice(word);
            x.copy_from_slice(&offsets[position * hidden..][..hidden]);
        }
        if let Some(is_second) = self.batch.second_texts() {
            let second = x.chunks_exact_mut(hidden).zip(&is_second[tokens]).filter(|(_, it)| **it);
            second.for_each(|(x, _)| rows::add(x, self.encoder.second_text_offset));
        }
        self.add_and_normalise(x, looked_up, norm);
    }

    fn layer(&self, number: usize, tokens: Range<usize>, x: &mut [f32], scratch: &mut Scratch) {
        let (kernel, config, layer) =
            (self.kernel, &self.encoder.config, &self.encoder.layers[number]);
        let (hidden, intermediate) = (config.hidden, config.intermediate);
        let [_, output, up, down] = &layer.linears;
        let Scratch { quantised, attention, narrow, wide } = scratch;
        let (narrow, wide) = (aligned(narrow, x.len()), aligned(wide, tokens.len() * intermediate));

        let mut done = 0;
        for (text, queries) in self.texts(tokens.clone()) {
            let qkv = &self.qkv[text.start * 3 * hidden..text.end * 3 * hidden];
            let context = &mut narrow[done * hidden..][..queries.len() * hidden];
            done += queries.len();
            attention.attend(kernel, config.attention_shape(), qkv, queries, context);
        }
        output.apply(kernel, quantised.load(kernel, narrow, output), narrow, identity);
        self.batch.drop_out(2 * number, &tokens, narrow);
        self.add_and_normalise(x, narrow, &layer.norms[0]);

        up.apply(kernel, quantised.load(kernel, x, up), wide, rows::gelu);
        down.apply(kernel, quantised.load(kernel, wide, down), narrow, identity);
        self.batch.drop_out(2 * number + 1, &tokens, narrow);
        self.add_and_normalise(x, narrow, &layer.norms[1]);
    }

    fn add_and_normalise(&self, x: &mut [f32], change: &[f32], norm: &AffineView) {
        let (hidden, epsilon) = (self.encoder.config.hidden, self.encoder.config.epsilon);
        self.kernel.vectorised(
            #[inline(always)]
            || {
                for (x, change) in x.chunks_exact_mut(hidden).zip(change.chunks_exact(hidden)) {
                    rows::add(x, change);
                    rows::standardise(x, epsilon);
                    rows::scale_and_shift(x, norm.weight, norm.bias);
                }
            },
        );
    }
}
