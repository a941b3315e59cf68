//! Arithmetic on probabilities.

use std::ops::RangeInclusive;

use crate::{Error, Result};

/// Smaller probabilities are lost in the rounding of a stored strength.
pub const MIN_PROBABILITY: f64 = 1.0 / (1u64 << 30) as f64;

/// Refuses a value that is outside `range`, or is NaN.
pub fn check_range(name: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(name, format!("from {} to {}", range.start(), range.end()), value))
}

pub fn sigmoid(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

pub fn logit(probability: f64) -> f64 {
    (probability / (1.0 - probability)).ln()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `factor` times each of `values` to `sums`.
pub fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Scales weights, at least one of them positive, to sum to 1.
pub fn normalise(weights: &mut [f64]) {
    let scale = 1.0 / weights.iter().sum::<f64>();
    weights.iter_mut().for_each(|weight| *weight *= scale);
}

/// Turns logarithms of weights into weights that sum to 1. None of them is zero.
pub fn softmax(logs: &mut [f64]) {
    let largest = logs[winner(logs)];
    logs.iter_mut().for_each(|log| *log = (*log - largest).max(-200.0).exp());
    normalise(logs);
}

/// Finds the position of the largest value. Of equal values, the first wins.
pub fn winner<T: PartialOrd>(values: &[T]) -> usize {
    (1..values.len()).fold(0, |best, k| if values[k] > values[best] { k } else { best })
}

/// The mean and the variance of a value that each class has, when the classes have these probabilities.
pub fn moments(probabilities: &[f64], values: &[f64]) -> (f64, f64) {
    let mean = dot(probabilities, values);
    (mean, probabilities.iter().zip(values).map(|(p, value)| p * (value - mean).powi(2)).sum())
}

/// Gives the variance of a proportion. Two successes and two failures are added (Agresti and
/// Coull), so that it is never 0.
pub fn proportion_variance(share: f64, rows: f64) -> f64 {
    let rate = (share * rows + 2.0) / (rows + 4.0);
    rate * (1.0 - rate) / (rows + 4.0)
}
