//! The tensors that training changes, and where they start.

use candle_core::{Device, Tensor, Var};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Result;
use crate::model::Affine;

pub struct Parameter {
    pub var: Var,
    /// This tensor's learning rate is the run's rate times this.
    pub lr_multiplier: f64,
}

/// Makes the variables that training will change, and keeps a list of them. It has its own random
/// generator, because candle's cannot be seeded on the CPU.
pub struct Initialiser {
    random: ChaCha8Rng,
    device: Device,
    pub(crate) parameters: Vec<Parameter>,
}

impl Initialiser {
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        if !device.is_cpu() {
            device.set_seed(seed)?;
        }
        Ok(Self {
            random: ChaCha8Rng::seed_from_u64(seed),
            device: device.clone(),
            parameters: Vec::new(),
        })
    }

    /// Makes all further variables on the CPU.
    pub(crate) fn on_cpu(self) -> Self {
        Self { device: Device::Cpu, ..self }
    }

    pub fn variable(&mut self, start: &Tensor, lr_multiplier: f64) -> Result<Tensor> {
        let var = Var::from_tensor(&start.to_device(&self.device)?)?;
        let tensor = var.as_tensor().clone();
        self.parameters.push(Parameter { var, lr_multiplier });
        Ok(tensor)
    }

    /// Makes a variable whose elements start evenly spread between `-bound` and `bound`.
    pub fn random_variable(&mut self, shape: &[usize], bound: f32) -> Result<Tensor> {
        let start = self.uniform(shape, bound)?;
        self.variable(&start, 1.0)
    }

    pub(crate) fn affine(&mut self, start: &Affine, lr_multiplier: f64) -> Result<Affine> {
        Ok(Affine {
            weight: self.variable(&start.weight, lr_multiplier)?,
            bias: self.variable(&start.bias, lr_multiplier)?,
        })
    }

    pub(crate) fn uniform(&mut self, shape: &[usize], bound: f32) -> Result<Tensor> {
        let values = (0..shape.iter().product()).map(|_| self.random.random_range(-bound..=bound));
        Ok(Tensor::from_iter(values, &self.device)?.reshape(shape)?)
    }

    pub(crate) fn linear(&mut self, outputs: usize, inputs: usize, bound: f32) -> Result<Affine> {
        let weight = self.uniform(&[outputs, inputs], bound)?;
        Ok(Affine { weight, bias: self.uniform(&[outputs], 0.0)? })
    }
}
