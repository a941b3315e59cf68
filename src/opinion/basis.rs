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
    /// Large enough that the added 1 moves no probability by more than a millionth a class.
    pub const SOFTMAX_SCALE: f64 = 1e6;

    pub fn is_evidence(&self) -> bool {
        *self == Self::Evidence
    }

    /// `None` for bare probabilities. Blank text has none, and is wholly vacuous under any model.
    pub fn evidence(self, strengths: &Dirichlet) -> Option<&Dirichlet> {
        (self.is_evidence() || strengths.vacuity() == 1.0).then_some(strengths)
    }

    /// Higher on stranger text: vacuity, or else one less the largest probability.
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
