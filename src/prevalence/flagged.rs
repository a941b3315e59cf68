//! The rows that a model flagged. Some are genuine, and belong in a share. The rest are foreign.
//!
//! They are kept in two tiers, because most false alarms are just past the threshold, and most foreign
//! text is far past it. A group that has about as many in each as the model expects has no foreign
//! rows. Of a group that has far more, only the expected number count.

use serde::{Deserialize, Serialize};
use statrs::function::beta::ln_beta;
use statrs::function::gamma::ln_gamma;

use super::belief::Belief;
use super::histogram::Histogram;
use super::mixture::Component;
use super::priors::format_2::{FLAGGED_ERROR, SPLIT_ROWS};
use super::summary::{Tally, VersionSummary};
use super::{Calibration, check_range, logit, sigmoid};
use crate::Result;
use crate::opinion::one_per_class;

/// A flagged row whose vacuity is above this is in the second tier. It is part of the stored format.
const FAR_VACUITY: f64 = 0.95;

pub(super) const TIERS: usize = 2;

/// The flagged rows of one tier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tier {
    #[serde(deserialize_with = "one_per_class")]
    pub tallies: Vec<Tally>,
    /// It is empty unless there are two classes.
    pub histogram: Histogram,
}

pub(super) fn tier_of(alpha: &[f32]) -> usize {
    let strength: f64 = alpha.iter().copied().map(f64::from).sum();
    usize::from(alpha.len() as f64 > FAR_VACUITY * strength)
}

impl Tier {
    pub fn rows(&self) -> u64 {
        Tally::rows(&self.tallies)
    }
}

/// How many false alarms a group is expected to have.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FlagPrior {
    /// The mean number in each tier, for each row that is not flagged.
    pub odds: [f64; TIERS],
    /// Their sum varies between groups as a gamma distribution of this shape does.
    pub shape: f64,
    /// The probability that a group holds foreign rows.
    pub foreign: f64,
}

/// What a group's flagged rows are taken to be.
#[derive(Clone, Copy, Default)]
pub(super) struct Genuine {
    /// The probability that a row of each tier is genuine.
    pub weights: [f64; TIERS],
    /// The expected numbers of flagged rows that are genuine, and of those that are not.
    pub rows: f64,
    pub unexplained: f64,
}

impl FlagPrior {
    pub const MAX_ODDS: f64 = 1e6;

    /// Judges the flagged rows of `parts`. Those of format 1 left no trace but their number.
    pub fn genuine(&self, parts: &[&VersionSummary]) -> Genuine {
        let kept: f64 = parts.iter().map(|part| part.rows() as f64).sum();
        let count =
            |tier| parts.iter().filter_map(|part| part.tier(tier)).map(Tier::rows).sum::<u64>();
        let flagged: [f64; TIERS] = std::array::from_fn(|tier| count(tier) as f64);
        let expected = self.odds.map(|odds| odds * (kept + 1.0));
        let excess: [f64; TIERS] = std::array::from_fn(|i| (flagged[i] - expected[i]).max(0.0));
        let mut foreign = 0.0;
        if excess != [0.0; TIERS] {
            // Too few flags, or too few far ones, are no sign of foreign rows. With foreign rows, any
            // numbers are as likely.
            let mean: f64 = expected.iter().sum();
            let total = flagged.iter().sum::<f64>().max(mean);
            let far_part = expected[1] / mean;
            let far = flagged[1].max(far_part * total);
            let if_foreign = -((kept + total + 1.0) * (total + 1.0)).ln();
            let if_not = ln_negative_binomial(total, mean, self.shape)
                + ln_beta_binomial(far, total, far_part);
            foreign = sigmoid(logit(self.foreign) + if_foreign - if_not);
        }
        let unexplained = foreign * excess.iter().sum::<f64>();
        Genuine {
            weights: std::array::from_fn(|i| 1.0 - foreign * excess[i] / flagged[i].max(1.0)),
            rows: (flagged.iter().sum::<f64>() - unexplained).max(0.0),
            unexplained,
        }
    }

    /// Raises the odds to those among checked rows, all of which are genuine.
    pub fn after_checking(self, kept: f64, flagged: [f64; TIERS]) -> Self {
        let odds = |i: usize| self.odds[i].max(flagged[i] / (kept + 1.0)).min(Self::MAX_ODDS);
        Self { odds: std::array::from_fn(odds), ..self }
    }

    pub fn validate(&self) -> Result<()> {
        let check = |&odds| check_range("a prior's odds of a flag", odds, 1e-12..=Self::MAX_ODDS);
        self.odds.iter().try_for_each(check)?;
        check_range("a prior's shape", self.shape, 0.01..=1e4)?;
        check_range("a prior's probability of foreign rows", self.foreign, 1e-6..=0.999)
    }
}

fn ln_negative_binomial(count: f64, mean: f64, shape: f64) -> f64 {
    ln_gamma(count + shape) - ln_gamma(shape) - ln_gamma(count + 1.0)
        + shape * (shape / (shape + mean)).ln()
        + count * (mean / (shape + mean)).ln()
}

fn ln_beta_binomial(far: f64, total: f64, far_part: f64) -> f64 {
    let [a, b] = [far_part, 1.0 - far_part].map(|part| (SPLIT_ROWS * part).max(1e-6));
    let near = (total - far).max(0.0);
    ln_beta(far + a, near + b) - ln_beta(a, b) - (total + 1.0).ln() - ln_beta(far + 1.0, near + 1.0)
}

impl Genuine {
    /// Keeps the weights, and counts only the rows of `parts`.
    pub fn among(&self, parts: &[&VersionSummary]) -> Self {
        let of_part = |part: &&VersionSummary| -> f64 {
            (0..TIERS).filter_map(|i| Some(self.weights[i] * part.tier(i)?.rows() as f64)).sum()
        };
        Self { rows: parts.iter().map(of_part).sum(), ..*self }
    }

    /// Adds the genuine flagged rows to beliefs about the others. A flagged row's own label is half of
    /// the guess. The other half is the group's shares, by how often each class is flagged.
    pub fn include(
        &self,
        beliefs: &mut [Belief],
        parts: &[&VersionSummary],
        calibration: &Calibration,
    ) {
        if self.rows < 1e-9 {
            return;
        }
        let odds: Vec<f64> =
            calibration.false_alarms().map(|rate| (rate / (1.0 - rate)).max(1e-9)).collect();
        let total: f64 = match &*beliefs {
            [second] => (1.0 - second.estimate) * odds[0] + second.estimate * odds[1],
            all => all.iter().map(|belief| belief.estimate * odds[belief.class]).sum(),
        };
        for belief in beliefs {
            let wins = |tier: usize| -> f64 {
                let tiers = parts.iter().filter_map(|part| part.tier(tier));
                self.weights[tier] * tiers.map(|it| it.tallies[belief.class].wins()).sum::<f64>()
            };
            let by_label = (0..TIERS).map(wins).sum::<f64>() / self.rows;
            let share =
                by_label.midpoint(belief.estimate * odds[belief.class] / total).clamp(0.0, 1.0);
            let rows = belief.rows + self.rows;
            let (weight, binomial) = (self.rows / rows, share * (1.0 - share));
            let noise = weight * binomial / rows;
            let shared = 4.0 * binomial * (weight * FLAGGED_ERROR).powi(2);
            let shift = weight * (share - belief.estimate);
            belief.mixture.adjust(|mean, variance| (mean + shift, variance + noise + shared));
            (belief.estimate, belief.rows) = ((belief.estimate + shift).clamp(0.0, 1.0), rows);
            belief.errors.rows += noise;
            belief.attribute_the_rest_to_the_site();
        }
    }

    /// Lets the interval allow for the unexplained rows being genuine after all, and of any class. The
    /// more of a group they are, the likelier it is that the model is the stranger.
    pub fn allow_for_the_rest(&self, belief: &mut Belief, classes: usize) {
        let part = self.unexplained / (belief.rows + self.unexplained);
        if part < 1e-3 {
            return;
        }
        let (weight, variance) = (part / 2.0, part * part / 4.0);
        let mean = belief.estimate + part * (1.0 / classes as f64 - belief.estimate);
        let own = belief.mixture.mean_square_around(belief.estimate);
        belief.mixture.blend(weight, [Component::new(1.0, mean, own + variance)]);
        belief.errors.unread += weight * (variance + (mean - belief.estimate).powi(2));
    }
}
