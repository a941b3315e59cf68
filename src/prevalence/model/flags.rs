//! What a group's flagged rows are taken to be.
//!
//! A row that is just past the flag is genuine. So are those far past it, as far as the nearer ones account
//! for them: text that is merely unfamiliar straddles the threshold, where foreign text leaves a gap.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::prevalence::math::{check_range, logit, sigmoid};

/// The probability that a group holds rows of another kind, before its flags are counted. It is set by
/// judgement, and matters only in groups of a few rows.
const OTHER_KIND: f64 = 0.05;

/// The expected numbers of genuine rows in the near and the far tier, for each row that is not flagged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlagOdds(pub f64, pub f64);

#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// The part of the far tier that is foreign, and is left out of a share.
    pub foreign: f64,
    /// The part of the other flagged rows that is more than labeled rows showed, so that no fit speaks for it.
    pub unfamiliar: f64,
}

impl FlagOdds {
    /// Updates the odds with the number of labeled rows in each tier, all of which are genuine.
    pub fn after(self, [kept, near, far]: [f64; 3]) -> Self {
        const PRIOR_ROWS: f64 = 20.0;
        let odds = |prior: f64, seen: f64| (seen + PRIOR_ROWS * prior) / (kept + PRIOR_ROWS);
        let [near, far] = [odds(self.0, near), odds(self.1, far)].map(|it| it.clamp(1e-6, 1e6));
        Self(near, far)
    }

    /// Judges a group by its number of rows in each tier.
    pub fn judge(self, [kept, near, far]: [f64; 3]) -> Verdict {
        const PRIOR_FLAGS: f64 = 2.0;
        let (rows, [usual_near, usual_far]) =
            (kept + near + far, [self.0, self.1].map(|odds| odds * (kept + 1.0)));
        // When the whole distribution moves, its far tail grows faster than its near one.
        let growth = ((near + PRIOR_FLAGS) / (usual_near + PRIOR_FLAGS)).max(1.0).powi(2);
        let foreign = excess(far, growth * usual_far, rows);
        let unfamiliar = excess(near + (1.0 - foreign) * far, usual_near + usual_far, rows);
        Verdict { foreign, unfamiliar }
    }

    pub fn validate(self) -> Result<()> {
        [self.0, self.1]
            .iter()
            .try_for_each(|&it| check_range("the odds of a flag", it, 1e-12..=1e6))
    }
}

/// Gives the part of `count` that is of another kind, by Bayes' rule. False alarms vary widely between groups,
/// so their number is geometric. With rows of another kind, any number up to `rows` is as likely.
fn excess(count: f64, expected: f64, rows: f64) -> f64 {
    if count <= expected {
        return 0.0;
    }
    let by_chance = count * (expected / (1.0 + expected)).ln() - expected.ln_1p();
    sigmoid(logit(OTHER_KIND) - rows.ln_1p() - by_chance) * (1.0 - expected / count)
}
