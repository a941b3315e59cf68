//! The encoder's forward pass in f16, on ragged batches, with candle's fused layer norm.

mod attention;
#[cfg(feature = "cuda")]
mod cuda;

use candle_core::{DType, Device, Tensor};

use super::{Embeddings, Encoder, Layer};
use crate::Result;
use crate::model::{Affine, Batch, States};
use crate::watch::Stop;

pub struct HalfEncoder(Encoder);

impl HalfEncoder {
    /// Rounds on the way, so that the device never holds the f32 weights.
    pub fn new(encoder: &Encoder, device: &Device) -> Result<Self> {
        let half = |tensor: &Tensor| tensor.to_dtype(DType::F16)?.to_device(device);
        let affine = |it: &Affine| -> Result<_> {
            Ok(Affine { weight: half(&it.weight)?, bias: half(&it.bias)? })
        };
        let layer = |Layer { linears: [qkv, output, up, down], norms: [first, second] }: &Layer| {
            Ok(Layer {
                linears: [affine(qkv)?, affine(output)?, affine(up)?, affine(down)?],
                norms: [affine(first)?, affine(second)?],
            })
        };
        let Embeddings { words, positions, segments, norm } = &encoder.embeddings;
        let embeddings = Embeddings {
            words: half(words)?,
            positions: half(positions)?,
            segments: segments.as_ref().map(half).transpose()?,
            norm: affine(norm)?,
        };
        let layers = encoder.layers.iter().map(layer).collect::<Result<_>>()?;
        Ok(Self(Encoder { config: encoder.config, embeddings, layers, pooler: None }))
    }

    pub fn states(&self, batch: &Batch, stop: &Stop) -> Result<Vec<States>> {
        let Encoder { config, embeddings, layers, .. } = &self.0;
        let add_norm = |x: &Tensor, change: Tensor, norm: &Affine| {
            candle_nn::ops::layer_norm(&(x + change)?, &norm.weight, &norm.bias, config.epsilon)
        };
        let attend = attention::of(batch, *config, embeddings.words.device())?;
        let offsets = embeddings.offsets(batch.positions(), config)?;
        let mut x = add_norm(&embeddings.look_up(batch)?, offsets, &embeddings.norm)?;
        let mut total = x.clone();
        for (i, Layer { linears: [qkv, output, up, down], norms }) in layers.iter().enumerate() {
            stop.check()?;
            let change = output.linear(&attend(&qkv.linear(&x)?)?)?;
            x = add_norm(&x, batch.dropped(2 * i, change)?, &norms[0])?;
            let change = down.linear(&up.linear(&x)?.gelu_erf()?)?;
            x = add_norm(&x, batch.dropped(2 * i + 1, change)?, &norms[1])?;
            total = (total + &x)?;
        }
        Ok(batch.states(&x, &total, layers.len() + 1)?)
    }
}
