//! Which rows are sure enough to be accepted, with a bound on the share of those that are wrong.
//!
//! This is Learn then Test (Angelopoulos et al. 2021) with an exact binomial test of each threshold.

use serde::{Deserialize, Deserializer, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::opinion::Dirichlet;
use crate::prevalence::LabeledRow;
use crate::support::bounded;
use crate::{Error, Result};

/// Each threshold keeps a tenth more of the held-out rows than the one before, but no more than a
/// hundredth of them all. That makes fewer than this many, for any number of rows.
const MAX_THRESHOLDS: usize = 400;

/// A run of tests starts anew each time that the number of kept rows has grown by this factor.
const RESTART_FACTOR: f64 = 3.0;

/// At most `max_error` of the accepted labels are wrong, with this confidence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ErrorBound {
    max_error: f64,
    confidence: f64,
}

impl ErrorBound {
    pub fn new(max_error: f64, confidence: f64) -> Result<Self> {
        for (name, value) in [("max_error", max_error), ("confidence", confidence)] {
            if !(value > 0.0 && value < 1.0) {
                return Err(Error::invalid(name, "above 0 and below 1", value));
            }
        }
        Ok(Self { max_error, confidence })
    }

    /// The fewest rows that can show the bound, which they do if none of them is wrong.
    pub fn rows_needed(self) -> u64 {
        self.rows_needed_at(1.0 - self.confidence) as u64
    }

    fn rows_needed_at(self, significance: f64) -> f64 {
        (significance.ln() / (-self.max_error).ln_1p()).ceil().max(1.0)
    }
}

/// For thresholds from strict to lax: the least confidence, the held-out rows that reach it and are not
/// flagged, and the wrong ones of those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RiskCoverage(#[serde(deserialize_with = "thresholds")] Vec<(f64, u32, u32)>);

fn thresholds<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<(f64, u32, u32)>, D::Error> {
    bounded::list(list, "the number of thresholds", MAX_THRESHOLDS)
}

/// The rows that are accepted.
#[derive(Clone, Copy, Debug)]
pub struct Acceptance {
    least_confidence: f64,
}

impl Acceptance {
    pub fn covers(self, opinion: &Dirichlet, is_flagged: bool) -> bool {
        !is_flagged && confidence(opinion) >= self.least_confidence
    }
}

fn confidence(opinion: &Dirichlet) -> f64 {
    f64::from(opinion.alpha()[opinion.winner()]) / opinion.strength()
}

impl RiskCoverage {
    pub fn of(rows: &[LabeledRow]) -> Self {
        let outcome =
            |row: &LabeledRow| (confidence(&row.dirichlet), row.dirichlet.winner() != row.class);
        let mut outcomes = Vec::from_iter(rows.iter().filter(|row| !row.ood).map(outcome));
        outcomes.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let (mut thresholds, mut kept, mut wrong, mut next) = (Vec::new(), 0, 0, 1);
        for tied in outcomes.chunk_by(|a, b| a.0 == b.0) {
            kept += tied.len();
            wrong += tied.iter().filter(|it| it.1).count();
            if kept >= next.min(outcomes.len()) {
                thresholds.push((tied[0].0, kept as u32, wrong as u32));
                next = kept + kept.div_ceil(10).min(outcomes.len().div_ceil(100));
            }
        }
        Self(thresholds)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number of held-out rows that were not flagged.
    pub fn rows(&self) -> u32 {
        self.0.last().map_or(0, |it| it.1)
    }

    /// Gives the chance of as many errors as `later` has or more, and of as many or fewer, if its rows are
    /// like these.
    pub(super) fn chances_of(&self, later: &Self) -> [f64; 2] {
        let totals = |it: &Self| it.0.last().map_or((0, 0), |&(_, rows, wrong)| (rows, wrong));
        let ((rows, wrong), (later_rows, later_wrong)) = (totals(self), totals(later));
        let rate = (f64::from(wrong) + 1.0) / (f64::from(rows) + 2.0);
        [
            at_most(later_rows.saturating_sub(later_wrong), later_rows, 1.0 - rate),
            at_most(later_wrong, later_rows, rate),
        ]
    }

    /// Finds the laxest threshold that keeps the bound. It gives `None` if the rows are too few.
    ///
    /// A run of tests goes from strict to lax, and ends at its first failure. One sure mistake would end
    /// a single run at its start. So several runs start at different places and share the significance
    /// level, and a run that reaches the next start passes its share on (Wiens's fallback procedure).
    pub fn acceptance(&self, bound: ErrorBound) -> Option<Acceptance> {
        let (rows, significance) = (f64::from(self.rows()), 1.0 - bound.confidence);
        let spare = Some(rows / bound.rows_needed_at(significance)).filter(|&it| it >= 1.0)?;
        let runs = spare.log(RESTART_FACTOR) as i32 + 1;
        let share = significance / f64::from(runs);
        let start = |run| (bound.rows_needed_at(share) * RESTART_FACTOR.powi(run)).min(rows);
        let mut starts = (0..runs).map(start).peekable();
        let (mut level, mut least_confidence) = (0.0, f64::INFINITY);
        for &(confidence, kept, wrong) in &self.0 {
            while starts.next_if(|&start| start <= f64::from(kept)).is_some() {
                level += share;
            }
            if level > 0.0 && at_most(wrong, kept, bound.max_error) <= level {
                least_confidence = confidence;
            } else {
                level = 0.0;
            }
        }
        Some(Acceptance { least_confidence })
    }
}

/// The probability of no more than `events` in this many trials.
fn at_most(events: u32, trials: u32, rate: f64) -> f64 {
    Binomial::new(rate, trials.into()).map_or(1.0, |by_chance| by_chance.cdf(events.into()))
}
