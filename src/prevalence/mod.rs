//! The share of each label in a group of rows.
//!
//! Opinions are added to a [`Sketch`], which merges exactly and carries the [`Calibration`] of each
//! model that it has met. An [`Estimator`] turns the sketch into one [`Posterior`] for each label.
//! An [`Audit`] of checked rows corrects a sketch for the errors of the user's own site.

mod accumulator;
mod audit;
mod belief;
mod calibrated;
mod calibration;
mod compare;
mod confusion;
mod counting;
mod estimate;
mod evaluate;
mod fit;
mod flagged;
mod histogram;
mod implicit;
mod lattice;
mod mixture;
mod multiclass;
mod natural;
mod posterior;
mod priors;
mod readme;
mod regimes;
mod site;
mod sketch;
mod stored;
mod summary;
mod table;

use std::ops::RangeInclusive;

pub use accumulator::{Accumulator, Row};
pub use audit::{Adjustment, Audit, FinishedAudit};
pub use calibration::Calibration;
pub use compare::Comparison;
pub use estimate::{Estimate, Estimator, Level};
pub use evaluate::{Score, evaluate};
pub use fit::LabeledRow;
pub use implicit::likelihoods;
pub use posterior::Posterior;
pub use priors::NewSite;
pub use readme::Profiles;
pub(crate) use readme::ReadMe;
pub use sketch::Sketch;

use crate::{Error, Result};

/// Smaller probabilities are lost in the rounding of a stored strength.
const MIN_PROBABILITY: f64 = 1.0 / (1u64 << 30) as f64;

/// Refuses a value that is outside `range`, or is NaN.
fn check_range(name: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(name, format!("from {} to {}", range.start(), range.end()), value))
}

fn sigmoid(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

fn logit(probability: f64) -> f64 {
    (probability / (1.0 - probability)).ln()
}

/// Scales weights, at least one of them positive, to sum to 1.
fn normalise(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
}

/// Turns logarithms of weights into weights that sum to 1.
fn softmax(logs: &mut [f64]) {
    let largest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    logs.iter_mut().for_each(|log| *log = (*log - largest).exp());
    normalise(logs);
}

/// Finds the position of the largest value. Of equal values, the first wins.
fn winner<T: PartialOrd>(values: &[T]) -> usize {
    (1..values.len()).fold(0, |best, k| if values[k] > values[best] { k } else { best })
}
