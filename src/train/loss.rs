//! The terms of the objective, each summed over the rows of a batch of logits.

use candle_core::{D, Result, Tensor};
use candle_nn::ops::{log_softmax, softmax};

use super::Loss;
use crate::model::Activation;

impl Loss {
    /// Without evidence, the probabilities themselves.
    fn alpha(self, logits: &Tensor) -> Result<Tensor> {
        let evidence = match self.activation() {
            Activation::Softmax => return softmax(logits, D::Minus1),
            Activation::Exp => logits.minimum(Activation::EXP_CAP)?.exp()?,
            Activation::Softplus => {
                (logits.relu()? + (logits.abs()?.neg()?.exp()? + 1.0)?.log()?)?
            }
        };
        evidence + 1.0
    }

    /// How badly the opinions fit the true classes.
    pub fn fit(self, logits: &Tensor, classes: &[u32]) -> Result<Tensor> {
        let (p, strength) = self.probabilities(logits)?;
        match self {
            Self::Log => (p.log()? * one_hot(classes, logits)?)?.sum_all()?.neg(),
            Self::CrossEntropy => cross_entropy(logits, &one_hot(classes, logits)?),
            // Hu and Khan 2021, eq. 9: the squared error of the mean, plus the variance.
            Self::Squared => {
                let variance = (&p * (1.0 - &p)?)?.broadcast_div(&(strength + 1.0)?)?;
                self.brier(logits, classes)? + variance.sum_all()?
            }
        }
    }

    /// The squared error of the expected probabilities.
    pub(super) fn brier(self, logits: &Tensor, classes: &[u32]) -> Result<Tensor> {
        (one_hot(classes, logits)? - self.probabilities(logits)?.0)?.sqr()?.sum_all()
    }

    /// With each row's strength.
    fn probabilities(self, logits: &Tensor) -> Result<(Tensor, Tensor)> {
        let alpha = self.alpha(logits)?;
        let strength = alpha.sum_keepdim(D::Minus1)?;
        Ok((alpha.broadcast_div(&strength)?, strength))
    }

    pub fn vacuity(self, logits: &Tensor) -> Result<Tensor> {
        self.alpha(logits)?.mean(D::Minus1)?.recip()?.sum_all()
    }

    /// What training raises on outliers: vacuity, or else less the cross-entropy to uniform.
    pub fn doubt_of_outliers(self, logits: &Tensor) -> Result<Tensor> {
        match self {
            Self::CrossEntropy => log_softmax(logits, D::Minus1)?.mean(D::Minus1)?.sum_all(),
            Self::Log | Self::Squared => self.vacuity(logits),
        }
    }

    /// What training raises off the manifold: vacuity, or else entropy.
    pub fn doubt_off_manifold(self, logits: &Tensor) -> Result<Tensor> {
        match self {
            Self::CrossEntropy => cross_entropy(logits, &softmax(logits, D::Minus1)?),
            Self::Log | Self::Squared => self.vacuity(logits),
        }
    }
}

/// Against a distribution for each row.
pub(super) fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    log_softmax(logits, D::Minus1)?.mul(targets)?.sum_all()?.neg()
}

pub(super) fn one_hot(classes: &[u32], logits: &Tensor) -> Result<Tensor> {
    let classes = Tensor::new(classes, logits.device())?;
    candle_nn::encoding::one_hot(classes, logits.dim(1)?, 1f32, 0f32)
}
