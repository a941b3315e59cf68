//! A chunk of texts through one layer, and its gradient back again.

use std::ops::Range;

use memmap2::Mmap;

use super::attention;
use super::linear::{Buffers, Linear, LinearWeights, Record};
use crate::Result;
use crate::arch::Precision;
use crate::arch::bert::{Config, Layer};
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::kernels::slices::cut;
use crate::kernels::{Kernel, rows, sized};
use crate::model::options::Tuning;
use crate::model::{AffineView, Dropout};

pub struct Chunk {
    /// The range of the batch's tokens that the chunk holds.
    pub tokens: Range<usize>,
    /// The number of tokens in each of the chunk's texts.
    pub lengths: Vec<usize>,
    /// The first dropout follows attention, and the second follows the feed-forward block.
    pub dropouts: [Dropout; 2],
}

impl Chunk {
    /// Each text's place among the chunk's rows, and among its attention weights.
    fn texts(&self, heads: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.lengths.iter().scan((0..0, 0..0), move |(rows, weights), &length| {
            *rows = rows.end..rows.end + length;
            *weights = weights.end..weights.end + heads * length * length;
            Some((rows.clone(), weights.clone()))
        })
    }
}

/// The activations that the forward pass saves for the backward pass.
#[derive(Default)]
pub struct Tape {
    linears: [Record; 4],
    qkv: Vec<f32>,
    attention: Vec<f32>,
    before_gelu: Vec<f32>,
    norms: [NormRecord; 2],
}

#[derive(Default)]
struct NormRecord {
    standardised: Vec<f32>,
    /// The reciprocal of each token's standard deviation.
    factors: Vec<f32>,
}

#[derive(Default)]
pub struct Scratch {
    /// The gradient that the last backward pass left, laid out as the layer's trained vector is.
    pub gradient: Vec<f32>,
    buffers: Buffers,
    narrow: [Vec<f32>; 2],
    wide: Vec<f32>,
    square: Vec<f32>,
}

pub struct LayerView<'a> {
    config: &'a Config,
    /// The number of elements in each trained tensor.
    lengths: Vec<usize>,
    linears: [Linear<'a>; 4],
    norms: [AffineView<'a>; 2],
}

fn part(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

impl<'a> LayerView<'a> {
    pub fn freeze(layer: &Layer, precision: Precision) -> Result<Mmap> {
        let mut writer = SectionWriter::default();
        layer
            .linears
            .iter()
            .try_for_each(|linear| LinearWeights::write(linear, precision, &mut writer))?;
        layer.norms.iter().try_for_each(|norm| AffineView::write(norm, &mut writer))?;
        writer.finish()
    }

    pub fn new(
        config: &'a Config,
        tuning: Tuning,
        mut trained: &'a [f32],
        frozen: Option<(&'a [u8], Precision)>,
    ) -> Self {
        let lengths: Vec<usize> =
            tuning.shapes(config).iter().map(|s| s.iter().product()).collect();
        let mut pieces = lengths.iter().map_while(|&length| trained.split_off(..length));
        let mut pair = || [(); 2].map(|()| pieces.next().unwrap_or_default());
        let affine = |[weight, bias]: [&'a [f32]; 2]| AffineView { weight, bias };
        let mut frozen = frozen.map(|(sections, precision)| (SectionReader(sections), precision));
        let linears = config.linear_shapes().map(|(outputs, inputs)| {
            let (weights, adapter) = match &mut frozen {
                Some((reader, precision)) => {
                    (LinearWeights::read(*precision, reader), Some(pair()))
                }
                None => (LinearWeights::F32(affine(pair())), None),
            };
            Linear { outputs, inputs, weights, adapter }
        });
        let norms = [(); 2].map(|()| match &mut frozen {
            Some((reader, _)) => AffineView::read(reader),
            None => affine(pair()),
        });
        Self { config, lengths, linears, norms }
    }

    /// Replaces the chunk's rows `x` by the layer's output.
    pub fn forward(&self, chunk: &Chunk, x: &mut [f32], tape: &mut Tape, scratch: &mut Scratch) {
        let &Config { hidden, intermediate, heads, .. } = self.config;
        let [qkv_map, output, up, down] = &self.linears;
        let [qkv_record, output_record, up_record, down_record] = &mut tape.linears;
        let (buffers, change) = (&mut scratch.buffers, sized(&mut scratch.narrow[0], x.len()));
        let squares = chunk.texts(heads).last().map_or(0, |(_, weights)| weights.end);
        let (qkv, weights) =
            (sized(&mut tape.qkv, 3 * x.len()), sized(&mut tape.attention, squares));
        let wide = sized(&mut tape.before_gelu, chunk.tokens.len() * intermediate);
        Kernel::best().vectorised(
            #[inline(always)]
            || {
                sized(&mut qkv_record.input, x.len()).copy_from_slice(x);
                qkv_map.forward(qkv_record, qkv, buffers);
                let context = sized(&mut output_record.input, x.len());
                for (text, square) in chunk.texts(heads) {
                    let (qkv, context) =
                        (&qkv[part(&text, 3 * hidden)], &mut context[part(&text, hidden)]);
                    attention::forward(self.config, qkv, &mut weights[square], context);
                }
                output.forward(output_record, change, buffers);
                self.add_norm(0, chunk, x, change, &mut tape.norms[0]);

                sized(&mut up_record.input, x.len()).copy_from_slice(x);
                up.forward(up_record, wide, buffers);
                for (after, &before) in
                    sized(&mut down_record.input, wide.len()).iter_mut().zip(&*wide)
                {
                    *after = rows::gelu(before);
                }
                down.forward(down_record, change, buffers);
                self.add_norm(1, chunk, x, change, &mut tape.norms[1]);
            },
        );
    }

    /// Replaces the gradient at the chunk's output by the gradient at its input.
    pub fn backward(&self, chunk: &Chunk, grad: &mut [f32], tape: &Tape, scratch: &mut Scratch) {
        let &Config { hidden, intermediate, heads, .. } = self.config;
        let gradient = sized(&mut scratch.gradient, self.lengths.iter().sum());
        let mut gradients = cut(gradient, self.lengths.iter().copied());
        let (maps, norms) = gradients.as_chunks_mut::<2>().0.split_at_mut(4);
        let [d_change, d_input] = scratch.narrow.each_mut().map(|buffer| sized(buffer, grad.len()));
        let mut through = |i: usize, dy: &[f32], dx: &mut [f32]| {
            self.linears[i].backward(&tape.linears[i], dy, dx, &mut maps[i], &mut scratch.buffers);
        };
        Kernel::best().vectorised(
            #[inline(always)]
            || {
                self.add_norm_backward(1, chunk, grad, d_change, &tape.norms[1], norms.get_mut(1));
                let d_wide = sized(&mut scratch.wide, chunk.tokens.len() * intermediate);
                through(3, d_change, d_wide);
                for (grad, &before) in d_wide.iter_mut().zip(&tape.before_gelu) {
                    *grad *= rows::gelu_derivative(before);
                }
                through(2, d_wide, d_input);
                rows::add(grad, d_input);

                self.add_norm_backward(0, chunk, grad, d_change, &tape.norms[0], norms.get_mut(0));
                through(1, d_change, d_input);
                let d_qkv = sized(&mut scratch.wide, 3 * grad.len());
                for (text, square) in chunk.texts(heads) {
                    attention::backward(
                        self.config,
                        &tape.qkv[part(&text, 3 * hidden)],
                        &tape.attention[square],
                        &d_input[part(&text, hidden)],
                        &mut d_qkv[part(&text, 3 * hidden)],
                        sized(&mut scratch.square, text.len() * text.len()),
                    );
                }
                through(0, d_qkv, d_input);
                rows::add(grad, d_input);
            },
        );
    }

    /// Applies dropout, the residual connection and the layer norm: x ← norm(x + dropout(change)).
    #[inline(always)]
    fn add_norm(
        &self,
        i: usize,
        chunk: &Chunk,
        x: &mut [f32],
        change: &mut [f32],
        record: &mut NormRecord,
    ) {
        let &Config { hidden, epsilon, .. } = self.config;
        chunk.dropouts[i].apply(change, chunk.tokens.start * hidden);
        rows::add(x, change);
        record.factors.clear();
        let kept = sized(&mut record.standardised, x.len()).chunks_exact_mut(hidden);
        for (x, kept) in x.chunks_exact_mut(hidden).zip(kept) {
            record.factors.push(rows::standardise(x, epsilon));
            kept.copy_from_slice(x);
            rows::scale_and_shift(x, self.norms[i].weight, self.norms[i].bias);
        }
    }

    /// Runs `add_norm` backward. It replaces `grad` by the gradient of `x`, and writes the gradient
    /// of `change` to `d_change`.
    #[inline(always)]
    fn add_norm_backward(
        &self,
        i: usize,
        chunk: &Chunk,
        grad: &mut [f32],
        d_change: &mut [f32],
        record: &NormRecord,
        gradients: Option<&mut [&mut [f32]; 2]>,
    ) {
        let hidden = self.config.hidden;
        let standardised = || record.standardised.chunks_exact(hidden);
        if let Some([d_scale, d_shift]) = gradients {
            d_scale.fill(0.0);
            d_shift.fill(0.0);
            for (grad, x) in grad.chunks_exact(hidden).zip(standardised()) {
                rows::add(d_shift, grad);
                for ((d_scale, grad), x) in d_scale.iter_mut().zip(grad).zip(x) {
                    *d_scale += grad * x;
                }
            }
        }
        for ((grad, x), factor) in
            grad.chunks_exact_mut(hidden).zip(standardised()).zip(&record.factors)
        {
            for (grad, scale) in grad.iter_mut().zip(self.norms[i].weight) {
                *grad *= scale;
            }
            let (mean, along) =
                (rows::sum(grad) / hidden as f32, rows::dot(grad, x) / hidden as f32);
            for (grad, x) in grad.iter_mut().zip(x) {
                *grad = (*grad - mean - x * along) * factor;
            }
        }
        d_change.copy_from_slice(grad);
        chunk.dropouts[i].apply(d_change, chunk.tokens.start * hidden);
    }
}
