//! From an encoder's states to one logit per class.

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};

use super::{Affine, Batch, Tensors, standardise};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    Mean,
    Pooled,
    PooledRelu,
    State,
}

#[derive(Clone)]
pub enum Head {
    /// The head reads the standardised mean of the tokens. One more encoder layer can compute
    /// exactly that, so such a model can be written as a stock sequence classifier.
    Mean { output: Affine },
    /// The first token through a dense layer and tanh, as in BERT and RoBERTa.
    Pooled { dense: Affine, output: Affine },
    /// The first token goes through a dense layer and a ReLU, as in DistilBERT.
    PooledRelu { dense: Affine, output: Affine },
    /// The head reads the first token as it is. A GRU puts its last state there, and a bag of words
    /// its sum.
    State { output: Affine },
}

const DENSE: &str = "head.dense";
const OUTPUT: &str = "head.output";

impl Head {
    /// Added to the variance when the mean token is standardised.
    pub const EPSILON: f32 = 1e-12;

    pub fn new(
        pooling: Pooling,
        output: Affine,
        dense: impl FnOnce() -> Result<Affine>,
    ) -> Result<Self> {
        Ok(match pooling {
            Pooling::Mean => Self::Mean { output },
            Pooling::State => Self::State { output },
            Pooling::Pooled => Self::Pooled { dense: dense()?, output },
            Pooling::PooledRelu => Self::PooledRelu { dense: dense()?, output },
        })
    }

    /// Makes the head of a linear model, whose states are its logits but for this bias.
    pub(crate) fn identity(bias: Vec<f32>) -> Result<Self> {
        let weight = Tensor::eye(bias.len(), DType::F32, &Device::Cpu)?;
        Ok(Self::State { output: Affine { weight, bias: Tensor::new(bias, &Device::Cpu)? } })
    }

    pub fn from_tensors(
        pooling: Pooling,
        classes: usize,
        hidden: usize,
        tensors: &Tensors,
    ) -> Result<Self> {
        let output = tensors.affine(OUTPUT, &[classes, hidden])?;
        Self::new(pooling, output, || tensors.affine(DENSE, &[hidden, hidden]))
    }

    pub fn to_tensors(&self) -> Tensors {
        let mut tensors = Tensors::default();
        tensors.put_affine(OUTPUT, self.output());
        if let Some(dense) = self.dense() {
            tensors.put_affine(DENSE, dense);
        }
        tensors
    }

    /// Divides the logits of the head in a `trained.safetensors`.
    pub fn with_temperature(file: &[u8], temperature: f64) -> Result<Vec<u8>> {
        let mut tensors = Tensors::parse("the head", file, &Device::Cpu)?;
        for (_, tensor) in tensors.0.iter_mut().filter(|(name, _)| name.starts_with(OUTPUT)) {
            *tensor = (&*tensor / temperature)?;
        }
        tensors.to_bytes()
    }

    /// Leaves only the head in a `trained.safetensors`.
    pub(crate) fn without_adapters(file: &[u8]) -> Result<Vec<u8>> {
        let mut tensors = Tensors::parse("the head", file, &Device::Cpu)?;
        tensors.0.retain(|name, _| name.starts_with("head."));
        tensors.to_bytes()
    }

    pub fn dense(&self) -> Option<&Affine> {
        match self {
            Self::Mean { .. } | Self::State { .. } => None,
            Self::Pooled { dense, .. } | Self::PooledRelu { dense, .. } => Some(dense),
        }
    }

    pub fn output(&self) -> &Affine {
        match self {
            Self::Mean { output }
            | Self::State { output }
            | Self::Pooled { output, .. }
            | Self::PooledRelu { output, .. } => output,
        }
    }

    /// The input of the output layer, one row per text, from the last layer's tokens.
    pub fn features(&self, x: &Tensor, batch: &Batch) -> Result<Tensor> {
        let pooled = if let Self::Mean { .. } = self { batch.means(x) } else { batch.firsts(x) };
        let pooled = pooled?.to_device(self.output().weight.device())?;
        Ok(match self {
            Self::Mean { .. } => standardise(&pooled, Self::EPSILON)?,
            Self::State { .. } => pooled,
            Self::Pooled { dense, .. } => dense.linear(&pooled)?.tanh()?,
            Self::PooledRelu { dense, .. } => dense.linear(&pooled)?.relu()?,
        })
    }
}
