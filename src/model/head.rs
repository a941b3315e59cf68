//! From an encoder's states to one logit per class.

use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use super::{Affine, Batch, Tensors, standardise};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    Mean,
    Pooled,
    PooledRelu,
}

#[derive(Clone)]
pub enum Head {
    /// The mean token, standardised. One more encoder layer can compute exactly that, so such a
    /// model can be written as a stock sequence classifier.
    Mean { output: Affine },
    /// The first token through a dense layer and tanh, as in BERT and RoBERTa.
    Pooled { dense: Affine, output: Affine },
    /// The same with ReLU, as in DistilBERT.
    PooledRelu { dense: Affine, output: Affine },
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
            Pooling::Pooled => Self::Pooled { dense: dense()?, output },
            Pooling::PooledRelu => Self::PooledRelu { dense: dense()?, output },
        })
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

    pub fn dense(&self) -> Option<&Affine> {
        match self {
            Self::Mean { .. } => None,
            Self::Pooled { dense, .. } | Self::PooledRelu { dense, .. } => Some(dense),
        }
    }

    pub fn output(&self) -> &Affine {
        match self {
            Self::Mean { output }
            | Self::Pooled { output, .. }
            | Self::PooledRelu { output, .. } => output,
        }
    }

    /// The input of the output layer, one row per text, from the last layer's tokens.
    pub fn features(&self, x: &Tensor, batch: &Batch) -> Result<Tensor> {
        Ok(match self {
            Self::Mean { .. } => standardise(&batch.means(x)?, Self::EPSILON)?,
            Self::Pooled { dense, .. } => dense.linear(&batch.firsts(x)?)?.tanh()?,
            Self::PooledRelu { dense, .. } => dense.linear(&batch.firsts(x)?)?.relu()?,
        })
    }
}
