//! A whole encoder layer as one candle operation on a GPU, as `fused/` is on the CPU.
//!
//! Through candle's own operations a layer takes hundreds of launches, and the GPU waits for each.

use candle_core::{DType, Result, Tensor};

use super::{Config, Embeddings, LORA_SCALE, Layer};
use crate::arch::Precision;
use crate::kernels::gpu::attention::{Attended, Attention};
use crate::kernels::gpu::rows::{self, AddNorm};
use crate::kernels::gpu::{Product, unfilled, with_backward};
use crate::model::options::Tuning;
use crate::model::{Affine, Batch, Dropout};

/// What the layers share while one batch goes through them.
#[derive(Clone)]
pub(super) struct GpuPass {
    config: Config,
    tuning: Tuning,
    precision: Precision,
    attention: Attention,
    /// A row with a 1 for each token, by which a product sums over the tokens.
    ones: Tensor,
}

/// What a linear map's backward pass needs of its forward pass.
struct Mapped {
    input: Tensor,
    weight: Tensor,
    /// LoRA's `down` and `up`, and the input after `down` and its scale.
    adapter: Option<[Tensor; 3]>,
}

struct Tape {
    linears: [Mapped; 4],
    attended: Attended,
    before_gelu: Tensor,
    norms: [AddNorm; 2],
}

impl Embeddings {
    /// Does what [`Self::place`] does in one kernel, for embeddings that are not trained.
    pub(super) fn place_on_gpu(
        &self,
        words: &Tensor,
        batch: &Batch,
        config: &Config,
    ) -> Result<Tensor> {
        let (offsets, Affine { weight, bias }) = (self.offsets_in(batch, config)?, &self.norm);
        let change = (offsets, &bias.zeros_like()?);
        let (x, norm) =
            AddNorm::forward(&words.detach(), change, [weight, bias], config.epsilon, (0, 0.0))?;
        with_backward(x, [words, weight], move |grad| Ok((Some(norm.backward(grad)?.0), None)))
    }
}

impl GpuPass {
    pub fn new(
        config: Config,
        tuning: Tuning,
        precision: Precision,
        batch: &Batch,
        x: &Tensor,
    ) -> Result<Self> {
        let attention = Attention::new(batch.spans(), config.attention_shape(), x.device())?;
        let ones = Tensor::ones((1, batch.ids().len()), DType::F32, x.device())?;
        Ok(Self { config, tuning, precision, attention, ones })
    }

    /// `trained` is the layer's trained vector. In full tuning `frozen` is not read.
    pub fn layer(
        &self,
        x: &Tensor,
        frozen: &Layer,
        trained: &Tensor,
        dropouts: [Dropout; 2],
    ) -> Result<Tensor> {
        let values = trained.detach();
        let pairs = self.tuning.pairs(&self.config, &values)?;
        let (y, tape) = self.forward(x.detach().contiguous()?, frozen, &pairs, dropouts)?;
        let pass = self.clone();
        with_backward(y, [x, trained], move |grad| {
            let gradient = unfilled(values.shape(), &values)?;
            let d_x = pass.backward(&tape, grad, &pass.tuning.pairs(&pass.config, &gradient)?)?;
            Ok((Some(d_x), Some(gradient)))
        })
    }

    fn forward(
        &self,
        x: Tensor,
        frozen: &Layer,
        trained: &[[Tensor; 2]],
        dropouts: [Dropout; 2],
    ) -> Result<(Tensor, Tape)> {
        let is_full = self.tuning == Tuning::Full;
        let affine = |i: usize, frozen: &Affine| match is_full {
            true => trained[i].clone(),
            false => [frozen.weight.clone(), frozen.bias.clone()],
        };
        let [weights, biases] =
            [0, 1].map(|part| [0, 1, 2, 3].map(|i| affine(i, &frozen.linears[i])[part].clone()));
        let linear = |i: usize, input: &Tensor, sum| {
            self.linear(input, &weights[i], (!is_full).then(|| &trained[i]), sum)
        };
        let add_norm = |i: usize, x: &Tensor, change| {
            let (norm, Dropout { seed, rate }) = (affine(4 + i, &frozen.norms[i]), dropouts[i]);
            AddNorm::forward(x, change, norm.each_ref(), self.config.epsilon, (seed, rate))
        };
        let (qkv, qkv_map) = linear(0, &x, Some(rows::repeat(&biases[0], x.dim(0)?)?))?;
        let attended = self.attention.forward(qkv)?;
        let (change, output) = linear(1, &attended.context, None)?;
        let (middle, first_norm) = add_norm(0, &x, (change, &biases[1]))?;
        let (before_gelu, up) = linear(2, &middle, None)?;
        let (change, down) = linear(3, &rows::add_gelu(&before_gelu, &biases[2])?, None)?;
        let (y, second_norm) = add_norm(1, &middle, (change, &biases[3]))?;
        let (linears, norms) = ([qkv_map, output, up, down], [first_norm, second_norm]);
        Ok((y, Tape { linears, attended, before_gelu, norms }))
    }

    /// Gives the gradient at the layer's input, and writes those of its trained tensors.
    fn backward(&self, tape: &Tape, grad: &Tensor, gradients: &[[Tensor; 2]]) -> Result<Tensor> {
        let norm = |i: usize, grad: &Tensor| {
            if let Some([d_scale, d_shift]) = gradients.get(4 + i) {
                self.product(&self.ones, &(grad * &tape.norms[i].standardised)?).write(d_scale)?;
                self.product(&self.ones, grad).write(d_shift)?;
            }
            tape.norms[i].backward(grad)
        };
        let linear = |i: usize, dy: &Tensor, sum| {
            self.linear_backward(&tape.linears[i], dy, sum, &gradients[i])
        };
        let (d_middle, d_change) = norm(1, grad)?;
        let d_wide = linear(3, &d_change, None)?;
        rows::gelu_backward(&d_wide, &tape.before_gelu)?;
        let (d_x, d_change) = norm(0, &linear(2, &d_wide, Some(d_middle))?)?;
        let d_qkv = self.attention.backward(&tape.attended, &linear(1, &d_change, None)?)?;
        linear(0, &d_qkv, Some(d_x))
    }

    /// Applies a map but for its bias, which the next kernel adds, unless it is given as `sum`.
    fn linear(
        &self,
        x: &Tensor,
        weight: &Tensor,
        adapter: Option<&[Tensor; 2]>,
        sum: Option<Tensor>,
    ) -> Result<(Tensor, Mapped)> {
        let y = self.product(x, &weight.t()?).plus(sum)?;
        let adapt = |[down, up]: &[Tensor; 2]| -> Result<_> {
            let low = self.product(x, &down.t()?).scaled(LORA_SCALE).compute()?;
            self.product(&low, &up.t()?).add_to(&y)?;
            Ok([down.clone(), up.clone(), low])
        };
        let adapter = adapter.map(adapt).transpose()?;
        Ok((y, Mapped { input: x.clone(), weight: weight.clone(), adapter }))
    }

    /// Gives the gradient of the map's input, added to `sum` if there is one. It writes the gradients of
    /// the map's two trained tensors.
    fn linear_backward(
        &self,
        Mapped { input, weight, adapter }: &Mapped,
        dy: &Tensor,
        sum: Option<Tensor>,
        [first, second]: &[Tensor; 2],
    ) -> Result<Tensor> {
        let dx = self.product(dy, weight).plus(sum)?;
        if let Some([down, up, low]) = adapter {
            let d_low = self.product(dy, up).scaled(LORA_SCALE).compute()?;
            self.product(&d_low, down).add_to(&dx)?;
            self.product(&d_low.t()?, input).write(first)?;
            self.product(&dy.t()?, low).write(second)?;
        } else {
            self.product(&dy.t()?, input).write(first)?;
            self.product(&self.ones, dy).write(second)?;
        }
        Ok(dx)
    }

    fn product<'a>(&self, left: &'a Tensor, right: &'a Tensor) -> Product<'a> {
        Product { left, right, scale: 1.0, is_exact: self.precision == Precision::F32 }
    }
}
