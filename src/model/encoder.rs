//! The plain forward pass on candle: the oracle for every fast path, and what a GPU trains.
//!
//! Every operation here has a backward pass, which candle's fused softmax and layer norm lack.

use candle_core::{D, DType, Device, Module, Result, Tensor};
use candle_nn::{Linear, ops};

use super::{Affine, Batch, Config, Embeddings, Encoder, Layer};

/// What the encoder made of one text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct States {
    /// The first token after the last layer.
    pub first: Vec<f32>,
    /// The mean token after the last layer.
    pub mean: Vec<f32>,
    /// The mean token, averaged over the embeddings and all layers.
    pub summary: Vec<f32>,
}

/// Attention alone needs a rectangle. This moves a batch's tokens into one and back.
pub struct Padding {
    to_padded: Tensor,
    to_ragged: Tensor,
    /// Minus infinity at padded keys, so that they weigh exactly nothing.
    mask: Tensor,
}

impl Padding {
    pub fn new(batch: &Batch, device: &Device) -> Result<Self> {
        let texts = batch.spans().len();
        let width = batch.spans().iter().map(|span| span.len()).max().unwrap_or(0);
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

/// Each row to mean 0 and variance 1.
pub fn standardise(x: &Tensor, epsilon: f32) -> Result<Tensor> {
    let centred = x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)?;
    let variance = centred.sqr()?.mean_keepdim(D::Minus1)?;
    centred.broadcast_div(&(variance + f64::from(epsilon))?.sqrt()?)
}

impl Affine {
    pub fn linear(&self, x: &Tensor) -> Result<Tensor> {
        Linear::new(self.weight.clone(), Some(self.bias.clone())).forward(x)
    }

    /// With only the product in `products`, for mixed precision.
    fn linear_in(&self, products: DType, x: &Tensor) -> Result<Tensor> {
        let product = x.to_dtype(products)?.matmul(&self.weight.to_dtype(products)?.t()?)?;
        product.to_dtype(x.dtype())?.broadcast_add(&self.bias)
    }

    fn normalise(&self, x: &Tensor, epsilon: f32) -> Result<Tensor> {
        standardise(x, epsilon)?.broadcast_mul(&self.weight)?.broadcast_add(&self.bias)
    }
}

impl Embeddings {
    /// Apart from `place`, because off-manifold samples are made between the two.
    pub fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.words.index_select(&Tensor::new(batch.ids(), self.words.device())?, 0)
    }

    /// What is added to the word at each of `positions`.
    pub fn offsets(
        &self,
        positions: impl Iterator<Item = usize>,
        config: &Config,
    ) -> Result<Tensor> {
        let rows = positions.map(|position| (config.first_position + position) as u32);
        let offsets =
            self.positions.index_select(&Tensor::from_iter(rows, self.words.device())?, 0)?;
        match &self.segments {
            Some(segments) => offsets.broadcast_add(&segments.get(0)?),
            None => Ok(offsets),
        }
    }

    /// The first layer's input.
    pub fn place(&self, words: &Tensor, batch: &Batch, config: &Config) -> Result<Tensor> {
        self.norm.normalise(&(words + self.offsets(batch.positions(), config)?)?, config.epsilon)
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

impl Batch {
    /// The mean of each text's rows of `x`.
    pub fn means(&self, x: &Tensor) -> Result<Tensor> {
        // The matrix of weights is made on the device: it is far larger than these vectors.
        let (texts, device) = (self.spans().len(), x.device());
        let owners =
            (0u32..).zip(self.spans()).flat_map(|(text, span)| span.clone().map(move |_| text));
        let owned = Tensor::arange(0, texts as u32, device)?
            .unsqueeze(1)?
            .broadcast_eq(&Tensor::from_iter(owners, device)?)?;
        let shares =
            Tensor::from_iter(self.spans().iter().map(|span| 1.0 / span.len() as f32), device)?;
        owned
            .to_dtype(x.dtype())?
            .broadcast_mul(&shares.to_dtype(x.dtype())?.unsqueeze(1)?)?
            .matmul(x)
    }

    /// From the tokens after the last layer, and their sum over `terms` layers.
    pub fn states(&self, last: &Tensor, total: &Tensor, terms: usize) -> Result<Vec<States>> {
        let rows = |x: Tensor| x.to_dtype(DType::F32)?.to_vec2();
        let summaries = rows((self.means(total)? / terms as f64)?)?;
        let ends = rows(self.firsts(last)?)?.into_iter().zip(rows(self.means(last)?)?);
        Ok((ends.zip(summaries))
            .map(|((first, mean), summary)| States { first, mean, summary })
            .collect())
    }

    /// The first of each text's rows of `x`.
    pub fn firsts(&self, x: &Tensor) -> Result<Tensor> {
        let starts = self.spans().iter().map(|span| span.start as u32);
        x.index_select(&Tensor::from_iter(starts, x.device())?, 0)
    }
}

impl Encoder {
    /// `check` runs before each layer, and may stop the pass.
    pub fn states(
        &self,
        batch: &Batch,
        check: impl Fn() -> crate::Result<()>,
    ) -> crate::Result<Vec<States>> {
        let words = self.embeddings.look_up(batch)?;
        let padding = Padding::new(batch, words.device())?;
        let mut x = self.embeddings.place(&words, batch, &self.config)?;
        let mut total = x.clone();
        let mut sites = 0..;
        let mut dropout = |x| batch.dropped(sites.next().unwrap_or_default(), x);
        for layer in &self.layers {
            check()?;
            x = layer.forward(&x, &padding, &self.config, DType::F32, &mut dropout)?.0;
            total = (total + &x)?;
        }
        Ok(batch.states(&x, &total, self.layers.len() + 1)?)
    }
}
