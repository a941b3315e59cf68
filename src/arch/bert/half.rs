//! The encoder's forward pass in f16, on ragged batches, with candle's fused layer norm.

use candle_core::{DType, Device, Tensor};

use super::{Config, Embeddings, Encoder, Layer, Padding};
use crate::Result;
use crate::kernels::gpu::attention::{Attention, HALF_HEAD_SIZES};
use crate::kernels::gpu::rows::add_half_bias;
use crate::model::{Affine, Batch, States};
use crate::support::watch::Stop;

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
        let attend = attention(batch, *config, embeddings.words.device())?;
        let offsets = embeddings.offsets_in(batch, config)?;
        let mut x = add_norm(&embeddings.look_up(batch)?, offsets, &embeddings.norm)?;
        let mut total = x.clone();
        for (i, Layer { linears: [qkv, output, up, down], norms }) in layers.iter().enumerate() {
            stop.check()?;
            let change = linear(output, &attend(&linear(qkv, &x, false)?)?, false)?;
            x = add_norm(&x, batch.dropped(2 * i, change)?, &norms[0])?;
            let change = linear(down, &linear(up, &x, true)?, false)?;
            x = add_norm(&x, batch.dropped(2 * i + 1, change)?, &norms[1])?;
            total = (total + &x)?;
        }
        Ok(batch.states(&x, &total, layers.len() + 1)?)
    }
}

/// On a GPU the bias and GELU take one pass over the product, where candle's would take two slow ones.
fn linear(map: &Affine, x: &Tensor, has_gelu: bool) -> candle_core::Result<Tensor> {
    match (x.device().is_cpu(), has_gelu) {
        (true, true) => map.linear(x)?.gelu_erf(),
        (true, false) => map.linear(x),
        (false, _) => add_half_bias(x.matmul(&map.weight.t()?)?, &map.bias, has_gelu),
    }
}

/// A function from the tokens' queries, keys and values to their contexts.
type Attend = Box<dyn Fn(&Tensor) -> candle_core::Result<Tensor>>;

/// Takes the kernel where there is one for the size of the heads, or else candle's own operations.
fn attention(batch: &Batch, config: Config, device: &Device) -> Result<Attend> {
    if device.is_cuda() && HALF_HEAD_SIZES.contains(&config.head_size()) {
        let attention = Attention::new(batch.spans(), config.attention_shape(), device)?;
        return Ok(Box::new(move |qkv| attention.in_half(qkv)));
    }
    let padding = Padding::new(batch, device)?;
    Ok(Box::new(move |qkv| padding.attend(qkv, &config)))
}
