//! Attention within each text of a batch, with no padding.

use candle_core::{D, Result, Tensor};
use candle_nn::ops::softmax;

use crate::model::Batch;

/// Mixes each text's values by the softmax of its scores. The three tensors have a row for each token.
/// `scores` is given one text's queries and keys, as (heads, tokens, head size), and gives
/// (heads, queries, keys).
pub(in crate::arch) fn attend(
    [queries, keys, values]: [Tensor; 3],
    heads: usize,
    batch: &Batch,
    scores: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let contexts = batch.spans().iter().map(|text| {
        let by_head = |x: &Tensor| {
            let x = x.narrow(0, text.start, text.len())?.reshape((text.len(), heads, ()))?;
            x.transpose(0, 1)?.contiguous()
        };
        let weights = softmax(&scores(&by_head(&queries)?, &by_head(&keys)?)?, D::Minus1)?;
        weights.matmul(&by_head(&values)?)?.transpose(0, 1)?.reshape((text.len(), ()))
    });
    Tensor::cat(&contexts.collect::<Result<Vec<_>>>()?, 0)
}
