//! From logits to evidence.

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::VacuityScale;
use crate::opinion::{Basis, Dirichlet};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Exp,
    Softplus,
    /// A softmax gives probabilities, and no evidence.
    Softmax,
}

impl Activation {
    /// Larger logits add no evidence, so that sums stay far from overflow.
    pub const EXP_CAP: f64 = 20.0;

    pub fn basis(self) -> Basis {
        if self == Self::Softmax { Basis::Softmax } else { Basis::Evidence }
    }
}

/// What a network says of one text, before it is weighed against the validation rows.
#[derive(Clone, Debug)]
pub struct Signals {
    pub logits: Vec<f32>,
    /// The log of the Mahalanobis distance to the nearest class, or what the nearest prototype makes
    /// of it; 0 without a density.
    pub distance: f64,
}

impl Signals {
    pub fn of_logits(logits: Vec<f32>) -> Self {
        Self { logits, distance: 0.0 }
    }

    /// The logarithm of the sum of the exponentials of the logits.
    fn normaliser(&self) -> f64 {
        let logits = self.logits.iter().copied().map(f64::from);
        let top = logits.clone().fold(f64::NEG_INFINITY, f64::max);
        top + logits.map(|logit| (logit - top).exp()).sum::<f64>().ln()
    }

    /// The logarithm of each class's probability under a softmax.
    pub fn log_probabilities(&self) -> impl Iterator<Item = f64> {
        let normaliser = self.normaliser();
        self.logits.iter().map(move |&logit| f64::from(logit) - normaliser)
    }

    fn evidence(&self, activation: Activation) -> impl Iterator<Item = f64> + Clone {
        let normaliser = if activation == Activation::Softmax { self.normaliser() } else { 0.0 };
        let evidence = move |logit: f64| match activation {
            // `min` would turn a NaN into the cap.
            Activation::Exp => logit.clamp(f64::NEG_INFINITY, Activation::EXP_CAP).exp(),
            Activation::Softplus => logit.max(0.0) + (-logit.abs()).exp().ln_1p(),
            Activation::Softmax => Basis::SOFTMAX_SCALE * (logit - normaliser).exp(),
        };
        self.logits.iter().map(move |&logit| evidence(logit.into()) + 1e-100)
    }

    /// Between two classes, a text that supports both has a smaller total than a clear one, though
    /// it is no stranger; the mean of the logs does not hold that against it. Among many classes,
    /// most of that mean is about classes that do not matter, so the total takes over.
    pub(super) fn lack_of_evidence(&self, activation: Activation) -> f64 {
        let evidence = self.evidence(activation);
        let weight = 1.0 / (self.logits.len() - 1) as f64;
        let (mean, total) = (evidence.clone().map(f64::ln).mean(), evidence.sum::<f64>().ln());
        -(weight * mean + (1.0 - weight) * total)
    }

    /// Adds the same number to every logit, which changes no odds, so that the lack of evidence
    /// under the activation `exp` becomes `lack`.
    pub(crate) fn with_lack_of_evidence(mut self, lack: f64) -> Self {
        let shift = (self.lack_of_evidence(Activation::Exp) - lack) as f32;
        self.logits.iter_mut().for_each(|logit| *logit += shift);
        self
    }

    /// Gives each class the summed evidence, or probability, of its outputs. `classes` has the class
    /// of each output.
    pub(crate) fn merged(&self, classes: &[usize], activation: Activation) -> Self {
        let mut sums = vec![0.0; classes.iter().max().map_or(0, |last| last + 1)];
        self.evidence(activation)
            .zip(classes)
            .for_each(|(evidence, &class)| sums[class] += evidence);
        let logit = |evidence: f64| match activation {
            Activation::Exp | Activation::Softmax => evidence.ln(),
            Activation::Softplus => evidence + (-(-evidence).exp_m1()).ln(),
        };
        Self { logits: sums.into_iter().map(|sum| logit(sum) as f32).collect(), ..*self }
    }

    /// A scale of vacuity multiplies all the evidence by one factor, so the winner and the odds are unchanged.
    pub fn dirichlet(
        &self,
        activation: Activation,
        scale: Option<&VacuityScale>,
    ) -> Result<Dirichlet> {
        if !(self.distance.is_finite() && self.logits.iter().all(|logit| logit.is_finite())) {
            return Err(Error::malformed("model", "its logits or distances are not finite"));
        }
        let evidence = self.evidence(activation);
        let factor = scale.map_or(1.0, |scale| {
            let total = self.logits.len() as f64 * scale.evidence_per_class(self, activation);
            total / evidence.clone().sum::<f64>()
        });
        Dirichlet::new(evidence.map(|e| (1.0 + factor * e) as f32).collect())
    }
}
