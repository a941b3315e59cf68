//! Whether an opinion's strengths are evidence, and so which measures it has.

use serde::{Deserialize, Serialize};

use super::Dirichlet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    #[default]
    Evidence,
    /// The strengths only carry probabilities p, as 1 + [`Basis::SOFTMAX_SCALE`] · p.
    Softmax,
}

impl Basis {
    /// The scale is so large that the added 1 moves no probability by more than a millionth for
    /// each class.
    pub const SOFTMAX_SCALE: f64 = 1e6;

    pub fn is_evidence(&self) -> bool {
        *self == Self::Evidence
    }

    /// Gives the strengths if they are evidence, and `None` if they only carry probabilities. Blank
    /// text has no probabilities, and is wholly vacuous under any model.
    pub fn evidence(self, strengths: &Dirichlet) -> Option<&Dirichlet> {
        (self.is_evidence() || strengths.vacuity() == 1.0).then_some(strengths)
    }

    /// Gives a score that is higher on stranger text. It is the vacuity, or else 1 minus the
    /// largest probability.
    pub fn ood_score(self, strengths: &Dirichlet) -> f64 {
        if let Some(evidence) = self.evidence(strengths) {
            return evidence.vacuity();
        }
        // Summed over the losers, whose small shares are stored far more finely than the winner's.
        let winner = strengths.winner();
        let losers = strengths.evidence().enumerate().filter(|&(class, _)| class != winner);
        losers.map(|(_, share)| share).sum::<f64>() / strengths.evidence().sum::<f64>()
    }
}
