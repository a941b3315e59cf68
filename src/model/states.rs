//! Pooling a network's tokens into the vectors that the head and the density read.

use candle_core::{DType, Result, Tensor};

use super::Batch;

/// The network's output for one text, pooled in the three ways that a head or a density can read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct States {
    /// The first token after the last layer.
    pub first: Vec<f32>,
    /// The mean token after the last layer.
    pub mean: Vec<f32>,
    /// The mean token, averaged over the embeddings and all layers.
    pub summary: Vec<f32>,
}

impl States {
    pub(crate) fn is_finite(&self) -> bool {
        // A fold has no early exit, so it compiles to vector instructions.
        let all_finite = |values: &[f32]| values.iter().fold(true, |all, it| all & it.is_finite());
        all_finite(&self.first) && all_finite(&self.mean) && all_finite(&self.summary)
    }
}

impl Batch {
    /// Averages the rows of `x` over each text's tokens.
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

    /// Pools each text. `last` is the last layer's output, and `total` is the sum of `terms`
    /// layers' outputs.
    pub fn states(&self, last: &Tensor, total: &Tensor, terms: usize) -> Result<Vec<States>> {
        let rows = |x: Tensor| x.to_dtype(DType::F32)?.to_vec2();
        let summaries = rows((self.means(total)? / terms as f64)?)?;
        let ends = rows(self.firsts(last)?)?.into_iter().zip(rows(self.means(last)?)?);
        Ok((ends.zip(summaries))
            .map(|((first, mean), summary)| States { first, mean, summary })
            .collect())
    }

    /// Picks the row of `x` for each text's first token.
    pub fn firsts(&self, x: &Tensor) -> Result<Tensor> {
        let starts = self.spans().iter().map(|span| span.start as u32);
        x.index_select(&Tensor::from_iter(starts, x.device())?, 0)
    }
}
