//! The plain forward pass on candle: the oracle for every fast path.
//!
//! Every operation here has a backward pass, which candle's fused softmax and layer norm lack.

use candle_core::{D, DType, Device, Result, Tensor};
use candle_nn::ops;

use super::{Config, Embeddings, Encoder, Layer};
use crate::arch::{Network, Weights};
use crate::kernels::gpu::rows;
use crate::model::{Batch, Dropout, States};
use crate::support::watch::Stop;

/// Attention is the one step that needs texts of equal length. This pads a batch for it, and takes
/// the padding off again.
pub struct Padding {
    to_padded: Tensor,
    to_ragged: Tensor,
    /// Minus infinity at padded keys, so that they weigh exactly nothing.
    mask: Tensor,
}

impl Padding {
    pub fn new(batch: &Batch, device: &Device) -> Result<Self> {
        let texts = batch.spans().len();
        let width = batch.longest();
        let (mut to_padded, mut to_ragged, mut mask) = (Vec::new(), Vec::new(), Vec::new());
        for (text, span) in batch.spans().iter().enumerate() {
            to_padded.extend((0..width).map(|i| (span.start + i).min(span.end - 1) as u32));
            to_ragged.extend((0..span.len()).map(|i| (text * width + i) as u32));
            mask.extend((0..width).map(|i| if i < span.len() { 0.0 } else { f32::NEG_INFINITY }));
        }
        Ok(Self {
            to_padded: Tensor::new(to_padded, device)?,
            to_ragged: Tensor::new(to_ragged, device)?,
            mask: Tensor::from_vec(mask, (texts, 1, 1, width), device)?,
        })
    }

    pub fn attend(&self, qkv: &Tensor, config: &Config) -> Result<Tensor> {
        let (texts, _, _, width) = self.mask.dims4()?;
        let shape = (texts, width, 3, config.heads, config.head_size());
        let qkv = qkv.index_select(&self.to_padded, 0)?.reshape(shape)?;
        let part = |i| qkv.get_on_dim(2, i)?.transpose(1, 2)?.contiguous();
        let scores = (part(0)?.matmul(&part(1)?.t()?)? / (config.head_size() as f64).sqrt())?;
        let weights =
            ops::softmax(&scores.broadcast_add(&self.mask.to_dtype(qkv.dtype())?)?, D::Minus1)?;
        let context = weights.matmul(&part(2)?)?.transpose(1, 2)?;
        context.reshape((texts * width, config.hidden))?.index_select(&self.to_ragged, 0)
    }
}

impl Embeddings {
    /// Apart from `place`, because off-manifold samples are made between the two.
    pub fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        rows::select(&self.words, batch.ids())
    }

    /// What is added to the word at each of `positions`.
    pub fn offsets(
        &self,
        positions: impl Iterator<Item = usize>,
        config: &Config,
    ) -> Result<Tensor> {
        let places = positions.map(|position| (config.first_position + position) as u32);
        let offsets = rows::select(&self.positions, &Vec::from_iter(places))?;
        match &self.segments {
            Some(segments) => offsets.broadcast_add(&segments.get(0)?),
            None => Ok(offsets),
        }
    }

    /// What is added to the offsets in the second text of a pair, if the encoder tells the two apart.
    pub fn second_text_offset(&self) -> Result<Option<Tensor>> {
        let segments = self.segments.as_ref().filter(|segments| segments.dims()[0] > 1);
        segments.map(|segments| segments.get(1)? - segments.get(0)?).transpose()
    }

    /// What is added to each word of a batch.
    pub fn offsets_in(&self, batch: &Batch, config: &Config) -> Result<Tensor> {
        let offsets = self.offsets(batch.positions(), config)?;
        let Some(is_second) = batch.second_texts() else { return Ok(offsets) };
        let Some(offset) = self.second_text_offset()? else { return Ok(offsets) };
        let is_second =
            Tensor::from_iter(is_second.iter().map(|&it| f32::from(it)), offsets.device())?;
        is_second.to_dtype(offset.dtype())?.unsqueeze(1)?.broadcast_mul(&offset)? + offsets
    }

    /// Adds the position embeddings and normalises, which gives the first layer's input.
    pub fn place(&self, words: &Tensor, batch: &Batch, config: &Config) -> Result<Tensor> {
        self.norm.normalise(&(words + self.offsets_in(batch, config)?)?, config.epsilon)
    }
}

impl Layer {
    /// The layer's output, and the input of each linear map.
    pub fn forward(
        &self,
        x: &Tensor,
        padding: &Padding,
        config: &Config,
        products: DType,
        mut dropout: impl FnMut(Tensor) -> Result<Tensor>,
    ) -> Result<(Tensor, [Tensor; 4])> {
        let [qkv, output, up, down] = &self.linears;
        let context = padding.attend(&qkv.linear_in(products, x)?, config)?;
        let middle = (dropout(output.linear_in(products, &context)?)? + x)?;
        let middle = self.norms[0].normalise(&middle, config.epsilon)?;
        let wide = up.linear_in(products, &middle)?.gelu_erf()?;
        let end = (dropout(down.linear_in(products, &wide)?)? + &middle)?;
        Ok((self.norms[1].normalise(&end, config.epsilon)?, [x.clone(), context, middle, wide]))
    }
}

/// Takes `x` through `layers`, with the products of their linear maps in the type `products`.
pub(super) fn through_layers(
    mut x: Tensor,
    layers: impl Iterator<Item = crate::Result<Layer>>,
    (config, products): (&Config, DType),
    batch: &Batch,
    dropout: &mut dyn FnMut(f32) -> Dropout,
) -> crate::Result<Tensor> {
    let padding = Padding::new(batch, x.device())?;
    for layer in layers {
        let drop = |x| dropout(Dropout::LAYER_RATE).apply_to_tensor(x);
        x = layer?.forward(&x, &padding, config, products, drop)?.0;
    }
    Ok(x)
}

impl Network for Encoder {
    fn look_up(&self, batch: &Batch) -> crate::Result<Tensor> {
        Ok(self.embeddings.look_up(batch)?)
    }

    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        dropout: &mut dyn FnMut(f32) -> Dropout,
        stop: &Stop,
    ) -> crate::Result<Tensor> {
        let x = self.embeddings.place(embeddings, batch, &self.config)?;
        let layers = self.layers.iter().map(|layer| stop.check().map(|()| layer.clone()));
        through_layers(x, layers, (&self.config, DType::F32), batch, dropout)
    }

    fn states(&self, batch: &Batch, stop: &Stop) -> crate::Result<Vec<States>> {
        let words = self.embeddings.look_up(batch)?;
        let padding = Padding::new(batch, words.device())?;
        let mut x = self.embeddings.place(&words, batch, &self.config)?;
        let mut total = x.clone();
        let mut sites = 0..;
        let mut dropout = |x| batch.dropped(sites.next().unwrap_or_default(), x);
        for layer in &self.layers {
            stop.check()?;
            x = layer.forward(&x, &padding, &self.config, DType::F32, &mut dropout)?.0;
            total = (total + &x)?;
        }
        Ok(batch.states(&x, &total, self.layers.len() + 1)?)
    }

    fn weights(&self) -> crate::Result<Weights> {
        self.to_tensors().map(Weights::of_backbone)
    }
}
