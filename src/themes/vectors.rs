//! The arithmetic of directions and of log-odds that matching needs.

use crate::kernels::rows;

/// Scales a vector to a length of 1. Zeros stay zeros.
#[inline(always)]
pub fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = rows::dot(&vector, &vector).sqrt();
    rows::scale(&mut vector, length.max(1e-9).recip());
    vector
}

#[inline(always)]
pub fn add_scaled(total: &mut [f32], factor: f32, vector: &[f32]) {
    total.iter_mut().zip(vector).for_each(|(total, value)| *total += factor * value);
}

/// Turns logits into probabilities, and gives the logarithm of the sum of their exponentials.
#[inline(always)]
pub fn softmax(logits: &mut [f32]) -> f32 {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - top).exp());
    let total: f32 = logits.iter().sum();
    logits.iter_mut().for_each(|odds| *odds /= total);
    top + total.ln()
}

pub fn logistic(log_odds: f32) -> f32 {
    (1.0 + (-log_odds).exp()).recip()
}
