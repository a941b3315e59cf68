//! One linear map of a layer, forward and backward.

use std::convert::identity;

use crate::Result;
use crate::arch::Precision;
use crate::arch::bert::{LORA_RANK, LORA_SCALE};
use crate::kernels::sections::{SectionReader, SectionWriter, values};
use crate::kernels::{Kernel, Matrix, PackedLinear, Quantised, rows, sized};
use crate::model::{Affine, AffineView};

#[derive(Clone, Copy)]
pub enum LinearWeights<'a> {
    F32(AffineView<'a>),
    /// Gradients pass through the transpose in int8 too. Its rounding adds far less noise than
    /// the choice of the batch does.
    Int8 {
        forward: PackedLinear<'a>,
        backward: PackedLinear<'a>,
    },
}

impl<'a> LinearWeights<'a> {
    pub fn write(linear: &Affine, precision: Precision, writer: &mut SectionWriter) -> Result<()> {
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

    pub fn read(precision: Precision, reader: &mut SectionReader<'a>) -> Self {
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
    pub weights: LinearWeights<'a>,
    /// The LoRA matrices `down` and `up`. With them the weights are frozen, and without them the
    /// weights themselves are trained.
    pub adapter: Option<[&'a [f32]; 2]>,
}

/// What a map's backward pass needs of its forward pass.
#[derive(Default)]
pub struct Record {
    pub input: Vec<f32>,
    /// The input after LoRA's `down` matrix and its scale.
    low: Vec<f32>,
}

#[derive(Default)]
pub struct Buffers {
    quantised: Quantised,
    low_grad: Vec<f32>,
}

impl Linear<'_> {
    /// Maps `record.input`, of which there are as many rows as `y` has.
    pub fn forward(&self, record: &mut Record, y: &mut [f32], buffers: &mut Buffers) {
        let (kernel, tokens) = (Kernel::best(), y.len() / self.outputs);
        let x = &record.input[..tokens * self.inputs];
        let matrix = Matrix::new(x, self.inputs);
        match self.weights {
            LinearWeights::F32(AffineView { weight, bias }) => {
                y.chunks_exact_mut(self.outputs).for_each(|row| row.copy_from_slice(bias));
                matrix.times(Matrix::new(weight, self.inputs).t()).add_to(y);
            }
            LinearWeights::Int8 { forward, .. } => {
                forward.apply(kernel, buffers.quantised.load(kernel, x, &forward), y, identity);
            }
        }
        if let Some([down, up]) = self.adapter {
            let low = sized(&mut record.low, tokens * LORA_RANK);
            matrix.times(Matrix::new(down, self.inputs).t()).scaled(LORA_SCALE).write(low);
            Matrix::new(low, LORA_RANK).times(Matrix::new(up, LORA_RANK).t()).add_to(y);
        }
    }

    /// Takes the gradient `dy` of the output, and writes the gradient `dx` of the input and the
    /// gradients of the map's two trained tensors.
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
        let grad = Matrix::new(dy, self.outputs);
        match self.weights {
            LinearWeights::F32(linear) => {
                grad.times(Matrix::new(linear.weight, self.inputs)).write(dx)
            }
            LinearWeights::Int8 { backward, .. } => {
                backward.apply(kernel, buffers.quantised.load(kernel, dy, &backward), dx, identity);
            }
        }
        if let Some([down, up]) = self.adapter {
            let low = Matrix::new(&record.low[..tokens * LORA_RANK], LORA_RANK);
            let low_grad = sized(&mut buffers.low_grad, tokens * LORA_RANK);
            grad.times(Matrix::new(up, LORA_RANK)).scaled(LORA_SCALE).write(low_grad);
            let low_grad = Matrix::new(low_grad, LORA_RANK);
            low_grad.times(Matrix::new(down, self.inputs)).add_to(dx);
            low_grad.t().times(x).write(first);
            grad.t().times(low).write(second);
        } else {
            grad.t().times(x).write(first);
            second.fill(0.0);
            dy.chunks_exact(self.outputs).for_each(|row| rows::add(second, row));
        }
    }
}
