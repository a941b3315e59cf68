//! An encoder's weights as the kernels read them.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::PackedLinear;
use crate::Result;
use crate::engine::Stop;
use crate::engine::readout::AffineView;
use crate::engine::sections::{Reader, Writer, values};
use crate::model::{Config, Encoder};

pub struct PackedEncoder<'a> {
    pub(super) config: Config,
    /// Half precision halves the file, and errs far less than the int8 products do.
    pub(super) words: &'a [f16],
    /// Position and segment together, by position.
    pub(super) offsets: &'a [f32],
    pub(super) norm: AffineView<'a>,
    pub(super) layers: Vec<PackedLayer<'a>>,
}

pub(super) struct PackedLayer<'a> {
    pub linears: [PackedLinear<'a>; 4],
    pub norms: [AffineView<'a>; 2],
}

impl<'a> PackedEncoder<'a> {
    pub(crate) fn write(encoder: &Encoder, writer: &mut Writer, stop: &Stop) -> Result<()> {
        let Encoder { config, embeddings, .. } = encoder;
        let mut words = vec![f16::ZERO; embeddings.words.elem_count()];
        words.convert_from_f32_slice(&values(&embeddings.words)?);
        writer.push(&words);
        writer.push_tensor(&embeddings.offsets(0..config.max_tokens(), config)?)?;
        AffineView::write(&embeddings.norm, writer)?;
        for layer in &encoder.layers {
            stop.check()?;
            for linear in &layer.linears {
                PackedLinear::write(&values(&linear.weight)?, &values(&linear.bias)?, writer);
            }
            layer.norms.iter().try_for_each(|norm| AffineView::write(norm, writer))?;
        }
        Ok(())
    }

    pub(crate) fn read(config: Config, reader: &mut Reader<'a>) -> Self {
        let (words, offsets, norm) = (reader.take(), reader.take(), AffineView::read(reader));
        let layer = |_| PackedLayer {
            linears: std::array::from_fn(|_| PackedLinear::read(reader)),
            norms: std::array::from_fn(|_| AffineView::read(reader)),
        };
        Self { config, words, offsets, norm, layers: (0..config.layers).map(layer).collect() }
    }
}
