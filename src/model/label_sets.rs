//! The labels that cannot be ruled out, by split conformal prediction.
//!
//! A held-out row's score is −ln of the probability that the model gave its true label. A new row's true
//! label is as likely to have any rank among those scores, whatever the model.

use serde::{Deserialize, Deserializer, Serialize};

use super::RiskCoverage;
use crate::opinion::Dirichlet;
use crate::prevalence::{LabeledRow, Level};
use crate::support::bounded;
use crate::{Error, Result};

/// Of more scores than this, only evenly spaced ones are kept.
const MAX_SCORES: usize = 500;

/// This many new rows replace the earlier scores. Fewer count for their share of this number.
const ROWS_TO_REPLACE: usize = 100;

/// Fewer new rows than this cannot show that the earlier ones were of another kind.
pub(super) const ROWS_TO_CONTRADICT: usize = 30;

/// Above this vacuity, a model knows so little of a text that it rules no label out.
const HOPELESS_VACUITY: f64 = 0.99;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelScores {
    rows: u32,
    /// Score i of m, counting from 1, is the one of rank ⌈i·rows/m⌉.
    #[serde(deserialize_with = "scores")]
    scores: Vec<f32>,
    /// What `enn_accept` needs. Release 0.2.0 did not keep it.
    #[serde(default, skip_serializing_if = "RiskCoverage::is_empty")]
    pub risk: RiskCoverage,
    /// If a few rows only nudged the scores, these are the ones that they started from. A nightly
    /// calibration sees mostly the same rows again, and must not count them twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before_update: Option<Box<Self>>,
}

fn scores<'de, D: Deserializer<'de>>(scores: D) -> Result<Vec<f32>, D::Error> {
    bounded::list(scores, "the number of label scores", MAX_SCORES)
}

fn scores_of(opinion: &Dirichlet) -> impl Iterator<Item = f32> {
    let (winner, is_hopeless) = (opinion.winner(), opinion.vacuity() > HOPELESS_VACUITY);
    let score = move |(class, p): (usize, f64)| {
        if is_hopeless || class == winner { 0.0 } else { -p.ln() as f32 }
    };
    opinion.probabilities().into_iter().enumerate().map(score)
}

impl LabelScores {
    pub(crate) fn of(rows: &[LabeledRow]) -> Option<Self> {
        let mut all =
            Vec::from_iter(rows.iter().filter_map(|row| scores_of(&row.dirichlet).nth(row.class)));
        all.sort_unstable_by(f32::total_cmp);
        let kept = all.len().min(MAX_SCORES);
        let scores = Vec::from_iter((1..=kept).map(|i| all[(i * all.len()).div_ceil(kept) - 1]));
        (kept > 0).then_some(Self {
            rows: all.len() as u32,
            scores,
            risk: RiskCoverage::of(rows),
            before_update: None,
        })
    }

    /// Gives the scores after a calibration on `rows`.
    pub(crate) fn updated(earlier: Option<&Self>, rows: &[LabeledRow]) -> Option<Self> {
        let mut new = Self::of(rows)?;
        // A small bound needs many rows, so fewer replace more only if they are of another kind.
        let is_better = |it: &&RiskCoverage| {
            let [more_errors, fewer_errors] = it.chances_of(&new.risk).map(|chance| chance < 0.01);
            let is_contradicted = more_errors && rows.len() >= ROWS_TO_CONTRADICT
                || fewer_errors && rows.len() >= ROWS_TO_REPLACE;
            it.rows() > new.risk.rows() && !is_contradicted
        };
        if let Some(risk) = earlier.map(|it| &it.risk).filter(is_better) {
            new.risk = risk.clone();
        }
        let earlier = earlier.map(|it| it.before_update.as_deref().unwrap_or(it));
        let Some(earlier) = earlier.filter(|it| rows.len() < ROWS_TO_REPLACE && new.rows < it.rows)
        else {
            return Some(new);
        };
        let earlier_weight = (ROWS_TO_REPLACE - rows.len()).min(earlier.rows as usize) as f64;
        let each = earlier_weight / earlier.scores.len() as f64;
        let mut pooled = Vec::from_iter(earlier.scores.iter().map(|&score| (score, each)));
        pooled.extend(new.scores.iter().map(|&score| (score, 1.0)));
        pooled.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut total = 0.0;
        for (_, weight) in &mut pooled {
            total += *weight;
            *weight = total;
        }
        let count = earlier.rows.saturating_add(new.rows);
        let kept = (count as usize).min(MAX_SCORES);
        let quantile = |i: usize| {
            let place = pooled.partition_point(|it| it.1 < total * i as f64 / kept as f64 - 1e-9);
            pooled[place.min(pooled.len() - 1)].0
        };
        let scores = (1..=kept).map(quantile).collect();
        let before_update =
            Some(Box::new(Self { risk: RiskCoverage::default(), ..earlier.clone() }));
        Some(Self { rows: count, scores, risk: new.risk, before_update })
    }

    /// The number of held-out rows that `level` needs.
    pub fn rows_needed(level: Level) -> u64 {
        ((level.get() - 1e-9) / (1.0 - level.get())).ceil().max(1.0) as u64
    }

    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// Gives the classes that cannot be ruled out, the likeliest first. The winner is always one. It
    /// gives `None` if the held-out rows are too few for `level`.
    pub fn set(&self, opinion: &Dirichlet, level: Level) -> Option<Vec<usize>> {
        let rank = ((f64::from(self.rows) + 1.0) * level.get() - 1e-9).ceil().max(1.0) as usize;
        let place = (rank - 1) * self.scores.len() / self.rows.max(1) as usize;
        let threshold = *self.scores.get(place)?;
        let scores = scores_of(opinion).enumerate();
        let mut classes = Vec::from_iter(scores.filter(|it| it.1 <= threshold).map(|it| it.0));
        classes.sort_by(|&a, &b| opinion.alpha()[b].total_cmp(&opinion.alpha()[a]));
        Some(classes)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.before_update.iter().try_for_each(|earlier| earlier.validate())?;
        let is_possible = (1..=self.rows as usize).contains(&self.scores.len())
            && self.scores[0] >= 0.0
            && self.scores.is_sorted();
        is_possible
            .then_some(())
            .ok_or_else(|| Error::malformed("list of label scores", "it is not in order"))
    }
}
