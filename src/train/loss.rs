//! The terms of the objective, each summed over the rows of a batch of logits.

use candle_core::{D, Result, Tensor};
use candle_nn::ops::{log_softmax, softmax};

use crate::model::Activation;
use crate::model::options::Loss;
use crate::model::ordinal::Order;

impl Loss {
    /// Gives the Dirichlet strengths. A softmax has no evidence, so it gives the probabilities
    /// themselves.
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

    /// Measures how badly the opinions fit the true classes.
    pub fn fit(self, logits: &Tensor, classes: &[u32]) -> Result<Tensor> {
        self.fit_targets(logits, &one_hot(classes, logits)?)
    }

    /// Measures how badly the opinions fit a distribution over the classes for each row.
    pub(super) fn fit_targets(self, logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
        let (p, strength) = self.probabilities(logits)?;
        match self {
            Self::Log => (p.log()? * targets)?.sum_all()?.neg(),
            Self::CrossEntropy => cross_entropy(logits, targets),
            // Hu and Khan 2021, eq. 9: the squared error of the mean, plus the variance.
            Self::Squared => {
                let variance = (&p * (1.0 - &p)?)?.broadcast_div(&(strength + 1.0)?)?;
                self.brier(logits, targets)? + variance.sum_all()?
            }
        }
    }

    /// Adds the ordinal loss to [`Self::fit_targets`]. The paper's loss stays as it was published.
    pub(super) fn fit_in_order(
        self,
        logits: &Tensor,
        targets: &Tensor,
        order: Option<&Order>,
    ) -> Result<Tensor> {
        let fit = self.fit_targets(logits, targets)?;
        match order.filter(|_| self != Self::Squared) {
            Some(order) => fit + order.loss(&self.probabilities(logits)?.0, targets)?,
            None => Ok(fit),
        }
    }

    /// Gives the Brier score, which is the squared error of the expected probabilities.
    pub(super) fn brier(self, logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
        (targets - self.probabilities(logits)?.0)?.sqr()?.sum_all()
    }

    /// Gives the expected probabilities, and each row's total strength.
    fn probabilities(self, logits: &Tensor) -> Result<(Tensor, Tensor)> {
        let alpha = self.alpha(logits)?;
        let strength = alpha.sum_keepdim(D::Minus1)?;
        Ok((alpha.broadcast_div(&strength)?, strength))
    }

    pub fn vacuity(self, logits: &Tensor) -> Result<Tensor> {
        self.alpha(logits)?.mean(D::Minus1)?.recip()?.sum_all()
    }

    /// Gives the term that training raises on outliers. It is the vacuity, or for a softmax the
    /// negative of the cross-entropy to the uniform distribution.
    pub fn outlier_uncertainty(self, logits: &Tensor) -> Result<Tensor> {
        match self {
            Self::CrossEntropy => log_softmax(logits, D::Minus1)?.mean(D::Minus1)?.sum_all(),
            Self::Log | Self::Squared => self.vacuity(logits),
        }
    }

    /// Gives the term that training raises on off-manifold samples. It is the vacuity, or for a
    /// softmax the entropy.
    pub fn off_manifold_uncertainty(self, logits: &Tensor) -> Result<Tensor> {
        match self {
            Self::CrossEntropy => cross_entropy(logits, &softmax(logits, D::Minus1)?),
            Self::Log | Self::Squared => self.vacuity(logits),
        }
    }
}

/// Gives the cross-entropy of the logits against a target distribution for each row.
pub(super) fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    log_softmax(logits, D::Minus1)?.mul(targets)?.sum_all()?.neg()
}

fn one_hot(classes: &[u32], logits: &Tensor) -> Result<Tensor> {
    let classes = Tensor::new(classes, logits.device())?;
    candle_nn::encoding::one_hot(classes, logits.dim(1)?, 1f32, 0f32)
}
