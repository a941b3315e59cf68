//! One linear map of a layer, forward and backward.

use std::convert::identity;

use super::matrix::Matrix;
use crate::Result;
use crate::engine::cpu::{Kernel, PackedLinear, Quantised, rows, sized};
use crate::engine::sections::{Reader, Writer, values};
use crate::engine::{AffineView, Precision};
use crate::model::{ADAPTER_RANK, ADAPTER_SCALE, Affine};

#[derive(Clone, Copy)]
pub enum Weights<'a> {
    F32(AffineView<'a>),
    /// Gradients pass through the transpose in int8 too. Its rounding adds far less noise than
    /// the choice of the batch does.
    Int8 {
        forward: PackedLinear<'a>,
        backward: PackedLinear<'a>,
    },
}

impl<'a> Weights<'a> {
    pub fn write(linear: &Affine, precision: Precision, writer: &mut Writer) -> Result<()> {
        if precision == Precision::F32 {
            return AffineView::write(linear, writer);
        }
        let (outputs, inputs) = linear.weight.dims2()?;
        let (weight, transposed) = (values(&linear.weight)?, values(&linear.weight.t()?)?);
        PackedLinear::write(
            Kernel::best(),
            &weight,
            &values(&linear.bias)?,
            &vec![1.0; inputs],
            writer,
        );
        PackedLinear::write(
            Kernel::best(),
            &transposed,
            &vec![0.0; inputs],
            &vec![1.0; outputs],
            writer,
        );
        Ok(())
    }

    pub fn read(precision: Precision, reader: &mut Reader<'a>) -> Self {
        match precision {
            Precision::F32 => Self::F32(AffineView::read(reader)),
            Precision::Int8 => Self::Int8 {
                forward: PackedLinear::read(reader),
                backward: PackedLinear::read(reader),
            },
        }
    }
}

pub struct Linear<'a> {
    pub outputs: usize,
    pub inputs: usize,
    pub weights: Weights<'a>,
    /// Down and up. With an adapter the weights are frozen; without one they are trained.
    pub adapter: Option<[&'a [f32]; 2]>,
}

/// What a map's backward pass needs of its forward pass.
#[derive(Default)]
pub struct Record {
    pub input: Vec<f32>,
    /// The input through the adapter's `down`, scaled.
    low: Vec<f32>,
}

#[derive(Default)]
pub struct Buffers {
    quantised: Quantised,
    low_slope: Vec<f32>,
}

impl Linear<'_> {
    /// Maps `record.input`, of which there are as many rows as `y` has.
    pub fn forward(&self, record: &mut Record, y: &mut [f32], buffers: &mut Buffers) {
        let (kernel, tokens) = (Kernel::best(), y.len() / self.outputs);
        let x = &record.input[..tokens * self.inputs];
        let matrix = Matrix::new(x, self.inputs);
        match self.weights {
            Weights::F32(AffineView { weight, bias }) => {
                y.chunks_exact_mut(self.outputs).for_each(|row| row.copy_from_slice(bias));
                matrix.times(Matrix::new(weight, self.inputs).t()).add_to(y);
            }
            Weights::Int8 { forward, .. } => {
                forward.apply(kernel, buffers.quantised.load(kernel, x, &forward), y, identity);
            }
        }
        if let Some([down, up]) = self.adapter {
            let low = sized(&mut record.low, tokens * ADAPTER_RANK);
            matrix.times(Matrix::new(down, self.inputs).t()).scaled(ADAPTER_SCALE).write(low);
            Matrix::new(low, ADAPTER_RANK).times(Matrix::new(up, ADAPTER_RANK).t()).add_to(y);
        }
    }

    /// From the slope `dy` at the output, writes the slope `dx` at the input and the gradients
    /// of the map's two trained tensors.
    pub fn backward(
        &self,
        record: &Record,
        dy: &[f32],
        dx: &mut [f32],
        [first, second]: &mut [&mut [f32]; 2],
        buffers: &mut Buffers,
    ) {
        let (kernel, tokens) = (Kernel::best(), dy.len() / self.outputs);
        let x = Matrix::new(&record.input[..dx.len()], self.inputs);
        let slope = Matrix::new(dy, self.outputs);
        match self.weights {
            Weights::F32(linear) => slope.times(Matrix::new(linear.weight, self.inputs)).write(dx),
            Weights::Int8 { backward, .. } => {
                backward.apply(kernel, buffers.quantised.load(kernel, dy, &backward), dx, identity);
            }
        }
        if let Some([down, up]) = self.adapter {
            let low = Matrix::new(&record.low[..tokens * ADAPTER_RANK], ADAPTER_RANK);
            let low_slope = sized(&mut buffers.low_slope, tokens * ADAPTER_RANK);
            slope.times(Matrix::new(up, ADAPTER_RANK)).scaled(ADAPTER_SCALE).write(low_slope);
            let low_slope = Matrix::new(low_slope, ADAPTER_RANK);
            low_slope.times(Matrix::new(down, self.inputs)).add_to(dx);
            low_slope.t().times(x).write(first);
            slope.t().times(low).write(second);
        } else {
            slope.t().times(x).write(first);
            second.fill(0.0);
            dy.chunks_exact(self.outputs).for_each(|row| rows::add(second, row));
        }
    }
}
