//! The tensors that training changes, and where they start.

use candle_core::{Device, Tensor, Var};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Result;
use crate::model::Affine;

pub struct Trainable {
    pub var: Var,
    /// A factor on the learning rate.
    pub pace: f64,
}

/// Makes variables, and keeps the list of them. candle's own CPU generator cannot be seeded.
pub(super) struct Initialiser {
    random: ChaCha8Rng,
    device: Device,
    pub trainables: Vec<Trainable>,
}

impl Initialiser {
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        if !device.is_cpu() {
            device.set_seed(seed)?;
        }
        Ok(Self {
            random: ChaCha8Rng::seed_from_u64(seed),
            device: device.clone(),
            trainables: Vec::new(),
        })
    }

    pub fn variable(&mut self, start: &Tensor, pace: f64) -> Result<Tensor> {
        let var = Var::from_tensor(start)?;
        let tensor = var.as_tensor().clone();
        self.trainables.push(Trainable { var, pace });
        Ok(tensor)
    }

    pub fn affine(&mut self, start: &Affine, pace: f64) -> Result<Affine> {
        Ok(Affine {
            weight: self.variable(&start.weight, pace)?,
            bias: self.variable(&start.bias, pace)?,
        })
    }

    pub fn uniform(&mut self, shape: &[usize], bound: f32) -> Result<Tensor> {
        let values = (0..shape.iter().product()).map(|_| self.random.random_range(-bound..=bound));
        Ok(Tensor::from_iter(values, &self.device)?.reshape(shape)?)
    }

    pub fn linear(&mut self, outputs: usize, inputs: usize, bound: f32) -> Result<Affine> {
        let weight = self.uniform(&[outputs, inputs], bound)?;
        Ok(Affine { weight, bias: self.uniform(&[outputs], 0.0)? })
    }
}
