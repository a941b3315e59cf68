//! A whole encoder layer as one candle operation, with its own backward pass.
//!
//! Through candle's own operations a step spends most of its time allocating and adding tensors,
//! and computes gradients of frozen weights. Here a batch's texts are cut into chunks, which the
//! threads take through the layer independently. The cut depends on the batch alone, so the
//! number of threads does not change the result.

mod attention;
mod layer;
mod linear;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use candle_core::{CpuStorage, CustomOp2, Layout, Shape, Tensor};
use memmap2::Mmap;
use rayon::prelude::*;

use self::layer::{Chunk, LayerView, Scratch, Tape};
use super::{Config, Encoder};
use crate::Result;
use crate::arch::Precision;
use crate::kernels::rows;
use crate::kernels::slices::{contiguous, cut, with_slice};
use crate::model::options::Tuning;
use crate::model::{Batch, Dropout};
use crate::support::sync::lock;
use crate::support::watch::Stop;

/// A chunk has about this many tokens, which is enough for its matrix products to run at full
/// speed.
const TOKENS_PER_CHUNK: usize = 192;

pub(super) struct FusedLayers(Arc<Shared>);

struct Shared {
    config: Config,
    tuning: Tuning,
    precision: Precision,
    /// Each layer's frozen weights, as `LayerView::freeze` wrote them. In full tuning there are
    /// none.
    frozen: Vec<Mmap>,
    /// Buffers are used again, because fresh pages cost as much as the arithmetic on them.
    spare_tapes: Mutex<Vec<Tape>>,
    spare_scratch: Mutex<Vec<Scratch>>,
}

impl FusedLayers {
    pub fn new(
        encoder: &Encoder,
        tuning: Tuning,
        precision: Precision,
        stop: &Stop,
    ) -> Result<Self> {
        let layers = if tuning == Tuning::Adapter { &encoder.layers[..] } else { &[] };
        let frozen = (layers.par_iter())
            .map(|layer| stop.check().and_then(|()| LayerView::freeze(layer, precision)))
            .collect::<Result<_>>()?;
        Ok(Self(Arc::new(Shared {
            config: encoder.config,
            tuning,
            precision,
            frozen,
            spare_tapes: Mutex::default(),
            spare_scratch: Mutex::default(),
        })))
    }

    pub fn forward(
        &self,
        layer: usize,
        x: &Tensor,
        trained: &Tensor,
        batch: &Batch,
        dropouts: [Dropout; 2],
        stop: &Stop,
    ) -> Result<Tensor> {
        stop.check()?;
        let spans = batch.spans();
        let count = (batch.ids().len() / TOKENS_PER_CHUNK / 2 * 2).max(2);
        let chunk = |run: Range<usize>| Chunk {
            tokens: spans[run.start].start..spans[run.end - 1].end,
            lengths: spans[run].iter().map(Range::len).collect(),
            dropouts,
        };
        let runs = Batch::even_runs(spans.iter().map(Range::len), count);
        let operation = Operation {
            shared: Arc::clone(&self.0),
            layer,
            chunks: runs.into_iter().map(chunk).collect(),
            tapes: Mutex::default(),
            stop: stop.clone(),
        };
        Ok(x.contiguous()?.apply_op2(trained, operation)?)
    }
}

struct Operation {
    shared: Arc<Shared>,
    layer: usize,
    chunks: Vec<Chunk>,
    /// The forward pass leaves one tape here for each chunk.
    tapes: Mutex<Vec<Tape>>,
    stop: Stop,
}

impl Operation {
    fn view<'a>(&'a self, trained: &'a [f32]) -> LayerView<'a> {
        let Shared { config, tuning, precision, frozen, .. } = &*self.shared;
        LayerView::new(
            config,
            *tuning,
            trained,
            frozen.get(self.layer).map(|f| (&f[..], *precision)),
        )
    }

    /// Each chunk's rows of `tokens`, to work on in place.
    fn rows<'a>(&self, tokens: &'a mut [f32]) -> Vec<&'a mut [f32]> {
        cut(tokens, self.chunks.iter().map(|chunk| chunk.tokens.len() * self.shared.config.hidden))
    }

    fn borrow<T: Default>(&self, spares: &Mutex<Vec<T>>) -> Vec<T> {
        let mut spares = lock(spares);
        self.chunks.iter().map(|_| spares.pop().unwrap_or_default()).collect()
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        lock(&self.shared.spare_tapes).append(&mut lock(&self.tapes));
    }
}

impl CustomOp2 for Operation {
    fn name(&self) -> &'static str {
        "encoder layer"
    }

    fn cpu_fwd(
        &self,
        x: &CpuStorage,
        x_layout: &Layout,
        trained: &CpuStorage,
        trained_layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        let view = self.view(contiguous(trained, trained_layout)?);
        let mut x = contiguous(x, x_layout)?.to_vec();
        let mut tapes = self.borrow(&self.shared.spare_tapes);
        let mut scratch = self.borrow(&self.shared.spare_scratch);
        (&self.chunks, self.rows(&mut x), &mut tapes, &mut scratch)
            .into_par_iter()
            .for_each(|(chunk, x, tape, scratch)| view.forward(chunk, x, tape, scratch));
        *lock(&self.tapes) = tapes;
        lock(&self.shared.spare_scratch).append(&mut scratch);
        Ok((CpuStorage::F32(x), x_layout.shape().clone()))
    }

    fn bwd(
        &self,
        x: &Tensor,
        trained: &Tensor,
        _: &Tensor,
        grad: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>)> {
        self.stop.check().map_err(candle_core::Error::msg)?;
        let mut grad = with_slice(grad, <[f32]>::to_vec)?;
        let mut scratch = self.borrow(&self.shared.spare_scratch);
        with_slice(trained, |trained| {
            let view = self.view(trained);
            (&self.chunks, self.rows(&mut grad), &lock(&self.tapes)[..], &mut scratch)
                .into_par_iter()
                .for_each(|(chunk, grad, tape, scratch)| view.backward(chunk, grad, tape, scratch));
        })?;

        const PIECE: usize = 1 << 14;
        let mut gradient = vec![0.0; trained.elem_count()];
        gradient.par_chunks_mut(PIECE).enumerate().for_each(|(i, sum)| {
            scratch.iter().for_each(|chunk| rows::add(sum, &chunk.gradient[i * PIECE..]));
        });
        lock(&self.shared.spare_scratch).append(&mut scratch);
        let like =
            |values, tensor: &Tensor| Tensor::from_vec(values, tensor.shape(), tensor.device());
        Ok((Some(like(grad, x)?), Some(like(gradient, trained)?)))
    }
}
