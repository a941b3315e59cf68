//! Attention within one text, forward and backward.

use crate::arch::bert::Config;
use crate::kernels::{Matrix, rows};

/// The queries, keys and values of the head whose columns start at `column`.
fn head<'a>(config: &Config, qkv: &'a [f32], column: usize) -> [Matrix<'a>; 3] {
    let (hidden, tokens) = (config.hidden, qkv.len() / config.hidden / 3);
    [0, 1, 2].map(|i| {
        Matrix::strided(&qkv[i * hidden + column..], tokens, config.head_size(), 3 * hidden)
    })
}

fn score_scale(config: &Config) -> f32 {
    1.0 / (config.head_size() as f32).sqrt()
}

/// Computes the context of each token, and saves each head's square of attention weights in
/// `weights`.
#[inline(always)]
pub fn forward(config: &Config, qkv: &[f32], weights: &mut [f32], context: &mut [f32]) {
    let tokens = context.len() / config.hidden;
    for (i, weights) in weights.chunks_exact_mut(tokens * tokens).enumerate() {
        let column = i * config.head_size();
        let [queries, keys, values] = head(config, qkv, column);
        queries.times(keys.t()).scaled(score_scale(config)).write(weights);
        for row in weights.chunks_exact_mut(tokens) {
            let top = rows::largest(row);
            for score in row {
                *score -= top;
            }
        }
        for score in weights.iter_mut() {
            *score = rows::exp(*score);
        }
        for row in weights.chunks_exact_mut(tokens) {
            rows::scale(row, 1.0 / rows::sum(row));
        }
        Matrix::new(weights, tokens)
            .times(values)
            .write_strided(&mut context[column..], config.hidden);
    }
}

/// Computes the gradients of the queries, keys and values. `square` is scratch space for the
/// gradients of one head's attention scores.
#[inline(always)]
pub fn backward(
    config: &Config,
    qkv: &[f32],
    weights: &[f32],
    d_context: &[f32],
    d_qkv: &mut [f32],
    square: &mut [f32],
) {
    let (hidden, size, scale) = (config.hidden, config.head_size(), score_scale(config));
    let tokens = d_context.len() / hidden;
    for (i, weights) in weights.chunks_exact(tokens * tokens).enumerate() {
        let column = i * size;
        let [queries, keys, values] = head(config, qkv, column);
        let grad = Matrix::strided(&d_context[column..], tokens, size, hidden);
        grad.times(values.t()).write(square);
        for (grads, weights) in square.chunks_exact_mut(tokens).zip(weights.chunks_exact(tokens)) {
            let mean = rows::dot(grads, weights);
            for (grad, weight) in grads.iter_mut().zip(weights) {
                *grad = (*grad - mean) * weight * scale;
            }
        }
        let (d_scores, weights) = (Matrix::new(square, tokens), Matrix::new(weights, tokens));
        let products = [d_scores.times(keys), d_scores.t().times(queries), weights.t().times(grad)];
        for (part, product) in products.into_iter().enumerate() {
            product.write_strided(&mut d_qkv[part * hidden + column..], 3 * hidden);
        }
    }
}
