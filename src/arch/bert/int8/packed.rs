//! An encoder's weights as the kernels read them.

use candle_core::DType;
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::Result;
use crate::arch::bert::{Config, Encoder, Padding};
use crate::kernels::sections::{SectionReader, SectionWriter, values};
use crate::kernels::{Kernel, PackedLinear};
use crate::model::{AffineView, Batch};
use crate::support::watch::Stop;

pub struct PackedEncoder<'a> {
    pub(super) config: Config,
    /// Half precision halves the file, and errs far less than the int8 products do.
    pub(super) words: &'a [f16],
    /// The sum of the position embedding and the segment embedding, for each position.
    pub(super) offsets: &'a [f32],
    /// It is empty if the encoder does not tell the two texts of a pair apart.
    pub(super) second_text_offset: &'a [f32],
    pub(super) norm: AffineView<'a>,
    pub(super) layers: Vec<PackedLayer<'a>>,
}

pub(super) struct PackedLayer<'a> {
    pub linears: [PackedLinear<'a>; 4],
    pub norms: [AffineView<'a>; 2],
}

impl<'a> PackedEncoder<'a> {
    /// Quantises the encoder. It runs `sample` through it to measure how large each linear map's
    /// inputs are.
    pub(crate) fn write(
        encoder: &Encoder,
        sample: &Batch,
        writer: &mut SectionWriter,
        stop: &Stop,
    ) -> Result<()> {
        let Encoder { config, embeddings, .. } = encoder;
        let mut words = vec![f16::ZERO; embeddings.words.elem_count()];
        words.convert_from_f32_slice(&values(&embeddings.words)?);
        writer.push(&words);
        writer.push_tensor(&embeddings.offsets(0..config.max_tokens(), config)?)?;
        writer.push(&embeddings.second_text_offset()?.as_ref().map_or(Ok(Vec::new()), values)?);
        AffineView::write(&embeddings.norm, writer)?;

        let padding = Padding::new(sample, embeddings.words.device())?;
        let mut x = embeddings.place(&embeddings.look_up(sample)?, sample, config)?;
        for layer in &encoder.layers {
            stop.check()?;
            let inputs;
            (x, inputs) = layer.forward(&x, &padding, config, DType::F32, Ok)?;
            for (linear, input) in layer.linears.iter().zip(inputs) {
                let sizes = values(&input.sqr()?.mean(0)?.sqrt()?)?;
                PackedLinear::write(
                    Kernel::best(),
                    &values(&linear.weight)?,
                    &values(&linear.bias)?,
                    &sizes,
                    writer,
                );
            }
            layer.norms.iter().try_for_each(|norm| AffineView::write(norm, writer))?;
        }
        Ok(())
    }

    pub(crate) fn read(config: Config, reader: &mut SectionReader<'a>) -> Self {
        let (words, offsets, second_text_offset) = (reader.take(), reader.take(), reader.take());
        let norm = AffineView::read(reader);
        let layer = |_| PackedLayer {
            linears: std::array::from_fn(|_| PackedLinear::read(reader)),
            norms: std::array::from_fn(|_| AffineView::read(reader)),
        };
        Self {
            config,
            words,
            offsets,
            second_text_offset,
            norm,
            layers: (0..config.layers).map(layer).collect(),
        }
    }
}
