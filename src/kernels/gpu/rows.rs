//! Launching the kernels of `rows.cuh`, and the one of `half.cuh` that works on rows.

use candle_core::{DType, Result, Tensor};

use super::Argument::{self, Count, Real};
use super::{WARP, launch, unfilled, with_backward};

/// Gives a warp to each row of `output`, whose shape follows the other arguments.
fn on_rows(name: &str, output: &Tensor, others: Vec<Argument>) -> Result<()> {
    let (rows, width) = output.dims2()?;
    let arguments = [output.into()].into_iter().chain(others).chain([Count(rows), Count(width)]);
    launch(name, rows * WARP, &Vec::from_iter(arguments))
}

/// Gives a mask like `x`. A row's seed is that of its dropout plus the place of its first element.
pub fn dropout_mask(x: &Tensor, seeds: impl Iterator<Item = u32>, rate: f32) -> Result<Tensor> {
    let seeds = &Tensor::from_iter(seeds, x.device())?.reshape(x.dim(0)?)?;
    let mask = Tensor::zeros(x.shape(), DType::F32, x.device())?;
    on_rows("dropout_mask", &mask, vec![seeds.into(), Real(rate)])?;
    mask.to_dtype(x.dtype())
}

pub fn repeat(row: &Tensor, times: usize) -> Result<Tensor> {
    let y = unfilled((times, row.elem_count()), row)?;
    on_rows("repeat_row", &y, vec![row.into()]).map(|()| y)
}

/// Adds the bias to each row of `x` in place, and gives the GELU of that.
pub fn add_gelu(x: &Tensor, bias: &Tensor) -> Result<Tensor> {
    let y = unfilled(x.shape(), x)?;
    on_rows("add_gelu", &y, vec![x.into(), bias.into()]).map(|()| y)
}

/// Multiplies `grad` in place by the derivative at `x`.
pub fn gelu_backward(grad: &Tensor, x: &Tensor) -> Result<()> {
    launch("gelu_backward", x.elem_count(), &[grad.into(), x.into(), Count(x.elem_count())])
}

/// Adds a bias to each row of an f16 matrix, and perhaps applies GELU.
pub fn add_half_bias(x: Tensor, bias: &Tensor, has_gelu: bool) -> Result<Tensor> {
    on_rows("add_half_bias", &x, vec![bias.into(), Count(has_gelu.into())]).map(|()| x)
}

/// What the backward pass needs of dropout, a residual connection and a layer norm.
pub struct AddNorm {
    pub standardised: Tensor,
    factors: Tensor,
    scale: Tensor,
    seed: u32,
    rate: f32,
}

impl AddNorm {
    /// Gives norm(x + dropout(change + bias)).
    pub fn forward(
        x: &Tensor,
        (change, bias): (Tensor, &Tensor),
        [scale, shift]: [&Tensor; 2],
        epsilon: f32,
        (seed, rate): (u32, f32),
    ) -> Result<(Tensor, Self)> {
        let (y, factors) = (unfilled(x.shape(), x)?, unfilled(x.dim(0)?, x)?);
        let mut arguments =
            Vec::from([&change, &factors, x, bias, scale, shift].map(Argument::from));
        arguments.extend([Real(epsilon), Count(seed as usize), Real(rate)]);
        on_rows("add_norm", &y, arguments)?;
        Ok((y, Self { standardised: change, factors, scale: scale.clone(), seed, rate }))
    }

    /// Gives the gradients of `x` and of `change`.
    pub fn backward(&self, grad: &Tensor) -> Result<(Tensor, Tensor)> {
        let (d_x, d_change) = (unfilled(grad.shape(), grad)?, unfilled(grad.shape(), grad)?);
        let tensors = [&d_change, grad, &self.standardised, &self.factors, &self.scale];
        let mut arguments = Vec::from(tensors.map(Argument::from));
        arguments.extend([Count(self.seed as usize), Real(self.rate)]);
        on_rows("add_norm_backward", &d_x, arguments)?;
        Ok((d_x, d_change))
    }
}

/// Picks rows of a table, on any device. On a GPU candle's own backward pass would add up their
/// gradients one row after another.
pub fn select(table: &Tensor, rows: &[u32]) -> Result<Tensor> {
    let places = Tensor::new(rows, table.device())?;
    if table.device().is_cpu() || !table.is_variable() {
        return table.index_select(&places, 0);
    }
    let mut uses = Vec::from_iter(rows.iter().zip(0..).map(|(&row, place)| [row, place]));
    uses.sort_unstable();
    let (uses, values) = (Tensor::new(uses.as_flattened(), table.device())?, table.detach());
    with_backward(values.index_select(&places, 0)?, [table, &places], move |grad| {
        let (d_table, (rows, width)) = (values.zeros_like()?, grad.dims2()?);
        let arguments = [(&d_table).into(), grad.into(), (&uses).into(), Count(rows), Count(width)];
        launch("select_rows_backward", rows * width, &arguments)?;
        Ok((Some(d_table), None))
    })
}
