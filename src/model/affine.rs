//! Linear maps and layer norms: as candle tensors, and as views of packed sections.

use candle_core::{D, DType, Module, Result, Tensor};
use candle_nn::Linear;

use crate::kernels::rows;
use crate::kernels::sections::{SectionReader, SectionWriter};

/// A linear map (outputs by inputs), or the scale and shift of a layer norm.
#[derive(Clone)]
pub struct Affine {
    pub weight: Tensor,
    pub bias: Tensor,
}

/// Shifts and scales each row to mean 0 and variance 1.
pub fn standardise(x: &Tensor, epsilon: f32) -> Result<Tensor> {
    let centred = x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)?;
    let variance = centred.sqr()?.mean_keepdim(D::Minus1)?;
    centred.broadcast_div(&(variance + f64::from(epsilon))?.sqrt()?)
}

impl Affine {
    pub fn linear(&self, x: &Tensor) -> Result<Tensor> {
        Linear::new(self.weight.clone(), Some(self.bias.clone())).forward(x)
    }

    /// Applies the map in mixed precision: only the matrix product is computed in the type
    /// `products`.
    pub(crate) fn linear_in(&self, products: DType, x: &Tensor) -> Result<Tensor> {
        let product = x.to_dtype(products)?.matmul(&self.weight.to_dtype(products)?.t()?)?;
        product.to_dtype(x.dtype())?.broadcast_add(&self.bias)
    }

    pub(crate) fn normalise(&self, x: &Tensor, epsilon: f32) -> Result<Tensor> {
        standardise(x, epsilon)?.broadcast_mul(&self.weight)?.broadcast_add(&self.bias)
    }
}

/// The weight and bias of a linear map or a layer norm.
#[derive(Clone, Copy)]
pub struct AffineView<'a> {
    pub weight: &'a [f32],
    pub bias: &'a [f32],
}

impl<'a> AffineView<'a> {
    pub fn write(affine: &Affine, writer: &mut SectionWriter) -> crate::Result<()> {
        writer.push_tensor(&affine.weight)?;
        writer.push_tensor(&affine.bias)
    }

    pub fn read(reader: &mut SectionReader<'a>) -> Self {
        Self { weight: reader.take(), bias: reader.take() }
    }

    #[inline(always)]
    pub fn apply(&self, x: &[f32]) -> Vec<f32> {
        let mut y = self.bias.to_vec();
        for (y, row) in y.iter_mut().zip(self.weight.chunks_exact(x.len())) {
            *y += rows::dot(row, x);
        }
        y
    }
}
