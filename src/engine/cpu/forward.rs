//! A batch through the packed encoder. The threads share out its tokens, so one text keeps them
//! all busy, and they meet once a layer, when attention needs the others' keys and values.

use std::convert::identity;
use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::attention::Attention;
use super::kernel::ROWS;

use super::{Kernel, PackedEncoder, Quantised, rows, sized};
use crate::Result;
use crate::engine::AffineView;
use crate::engine::Stop;
use crate::model::{Batch, States};

/// Tokens that pass through a layer together: few enough that their rows stay in the cache.
const TOKENS_TOGETHER: usize = 64;

/// Buffers that are kept from one batch to the next.
#[derive(Default)]
pub struct Workspace {
    x: Vec<f32>,
    /// `x`, summed over the layers so far.
    total: Vec<f32>,
    /// This layer's, which all threads read, and the next layer's, which they write.
    qkv: [Vec<f32>; 2],
    threads: Vec<Scratch>,
}

#[derive(Default)]
struct Scratch {
    quantised: Quantised,
    attention: Attention,
    narrow: Vec<f32>,
    wide: Vec<f32>,
}

impl PackedEncoder<'_> {
    pub fn states(
        &self,
        kernel: Kernel,
        batch: &Batch,
        workspace: &mut Workspace,
        stop: &Stop,
    ) -> Result<Vec<States>> {
        let (tokens, hidden) = (batch.ids().len(), self.config.hidden);
        let threads = rayon::current_num_threads();
        let share = tokens.div_ceil(threads).next_multiple_of(ROWS);
        let together = share.div_ceil(share.div_ceil(TOKENS_TOGETHER)).next_multiple_of(ROWS);
        workspace.threads.resize_with(threads, Scratch::default);
        let x = sized(&mut workspace.x, tokens * hidden);
        let total = sized(&mut workspace.total, tokens * hidden);
        let [mut qkv, mut next_qkv] =
            workspace.qkv.each_mut().map(|b| sized(b, tokens * 3 * hidden));

        for stage in 0..=self.layers.len() {
            stop.check()?;
            let pass = Pass { encoder: self, kernel, batch, qkv };
            let shares = (
                x.par_chunks_mut(share * hidden),
                total.par_chunks_mut(share * hidden),
                next_qkv.par_chunks_mut(share * 3 * hidden),
                &mut workspace.threads,
            );
            shares.into_par_iter().enumerate().for_each(|(i, (x, total, next_qkv, scratch))| {
                let pieces = (x.chunks_mut(together * hidden))
                    .zip(total.chunks_mut(together * hidden))
                    .zip(next_qkv.chunks_mut(together * 3 * hidden));
                for (first, ((x, total), next_qkv)) in (i * share..).step_by(together).zip(pieces) {
                    pass.advance(stage, first..first + x.len() / hidden, x, next_qkv, scratch);
                    if stage == 0 { total.copy_from_slice(x) } else { rows::add(total, x) }
                }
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

struct Pass<'a> {
    encoder: &'a PackedEncoder<'a>,
    kernel: Kernel,
    batch: &'a Batch,
    qkv: &'a [f32],
}

impl Pass<'_> {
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
        let looked_up = sized(&mut scratch.narrow, x.len());
        let places = self.texts(tokens.clone()).flat_map(|(_, positions)| positions);
        let targets = x.chunks_exact_mut(hidden).zip(looked_up.chunks_exact_mut(hidden));
        for ((&id, position), (x, word)) in self.batch.ids()[tokens].iter().zip(places).zip(targets)
        {
            words[id as usize * hidden..][..hidden].convert_to_f32_slice(word);
            x.copy_from_slice(&offsets[position * hidden..][..hidden]);
        }
        self.add_and_normalise(x, looked_up, norm);
    }

    fn layer(&self, number: usize, tokens: Range<usize>, x: &mut [f32], scratch: &mut Scratch) {
        let (kernel, config, layer) =
            (self.kernel, &self.encoder.config, &self.encoder.layers[number]);
        let (hidden, intermediate) = (config.hidden, config.intermediate);
        let [_, output, up, down] = &layer.linears;
        let Scratch { quantised, attention, narrow, wide } = scratch;
        let (narrow, wide) = (sized(narrow, x.len()), sized(wide, tokens.len() * intermediate));

        let mut done = 0;
        for (text, queries) in self.texts(tokens.clone()) {
            let qkv = &self.qkv[text.start * 3 * hidden..text.end * 3 * hidden];
            let context = &mut narrow[done * hidden..][..queries.len() * hidden];
            done += queries.len();
            attention.attend(kernel, config, qkv, queries, context);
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
