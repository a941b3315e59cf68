//! The share of each label in a group of rows.
//!
//! Opinions are added to a [`Sketch`], which merges exactly and carries the [`Calibration`] of each
//! model that it has met. A [`Method`] turns the sketch into one [`Posterior`] for each label.

mod accumulator;
mod calibration;
mod counting;
mod estimate;
mod evaluate;
mod fit;
mod histogram;
mod implicit;
mod lattice;
mod mixture;
mod multiclass;
mod part;
mod posterior;
mod regimes;
mod sketch;
mod stored;
mod table;

pub use accumulator::{Accumulator, Row};
pub use calibration::Calibration;
pub use estimate::{Estimate, Level, Method};
pub use evaluate::{Score, evaluate};
pub use fit::LabeledRow;
pub use implicit::likelihoods;
pub use posterior::Posterior;
pub use sketch::Sketch;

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

/// The position of the largest value; the first of equals.
fn winner<T: PartialOrd>(values: &[T]) -> usize {
    (1..values.len()).fold(0, |best, k| if values[k] > values[best] { k } else { best })
}
