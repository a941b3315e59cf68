//! Launching the attention kernels: those of `attention.cuh` train, and that of `half.cuh` scores.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::Argument::{self, Count};
use super::{THREADS_PER_BLOCK, launch, unfilled};
use crate::kernels::AttentionShape;

/// The kernels that train hold a head of at most this size in registers.
pub const MAX_HEAD_SIZE: usize = 64;
/// The kernel that scores has these sizes, which are those of MiniLM and BERT.
pub const HALF_HEAD_SIZES: [usize; 2] = [32, 64];
const THREADS_PER_TOKEN: usize = 8;

/// Attention within each text of one batch.
#[derive(Clone)]
pub struct Attention {
    /// The start and the end of each token's text.
    spans: Tensor,
    tokens: usize,
    heads: usize,
    head_size: usize,
}

/// The result of a forward pass, with what its backward pass needs.
pub struct Attended {
    pub context: Tensor,
    normalisers: Tensor,
    qkv: Tensor,
}

impl Attention {
    pub fn new(texts: &[Range<usize>], shape: AttentionShape, device: &Device) -> Result<Self> {
        let ends = |text: &Range<usize>| [text.start as u32, text.end as u32].repeat(text.len());
        let spans = Tensor::from_iter(texts.iter().flat_map(ends), device)?;
        let (tokens, heads) = (spans.elem_count() / 2, shape.heads);
        Ok(Self { spans, tokens, heads, head_size: shape.hidden / heads })
    }

    /// Gives each token's context, in f16.
    pub fn in_half(&self, qkv: &Tensor) -> Result<Tensor> {
        let context = unfilled((self.tokens, self.heads * self.head_size), qkv)?;
        let threads = self.tokens.next_multiple_of(THREADS_PER_BLOCK);
        self.launch("attend_half", threads, &[&context], qkv).map(|()| context)
    }

    pub fn forward(&self, qkv: Tensor) -> Result<Attended> {
        let context = unfilled((self.tokens, self.heads * self.head_size), &qkv)?;
        let normalisers = unfilled((self.tokens, self.heads), &qkv)?;
        self.launch(
            "attend_forward",
            THREADS_PER_TOKEN * self.tokens,
            &[&context, &normalisers],
            &qkv,
        )?;
        Ok(Attended { context, normalisers, qkv })
    }

    /// Takes the gradient of the contexts to that of the queries, keys and values.
    pub fn backward(&self, attended: &Attended, grad: &Tensor) -> Result<Tensor> {
        let Attended { context, normalisers, qkv } = attended;
        let (d_qkv, means) = (unfilled(qkv.shape(), qkv)?, unfilled(normalisers.shape(), qkv)?);
        let tensors = [&d_qkv, &means, grad, context, normalisers];
        self.launch("attend_backward_queries", THREADS_PER_TOKEN * self.tokens, &tensors, qkv)?;
        let tensors = [&d_qkv, &means, grad, normalisers];
        self.launch("attend_backward_keys", THREADS_PER_TOKEN * self.tokens, &tensors, qkv)
            .map(|()| d_qkv)
    }

    fn launch(&self, name: &str, per_head: usize, first: &[&Tensor], qkv: &Tensor) -> Result<()> {
        let Self { ref spans, tokens, heads, head_size } = *self;
        let qkv = &qkv.reshape((tokens, 3 * heads * head_size))?;
        let tensors = first.iter().copied().chain([qkv, spans]).map(Argument::from);
        let arguments = Vec::from_iter(tensors.chain([tokens, heads, head_size].map(Count)));
        let name = format!("{name}_{}", head_size.next_multiple_of(32));
        launch(&name, heads * per_head, &arguments)
    }
}
