//! The terms that a user's rows add to the shared head: a logistic regression for each theme, whose prior
//! is the shared head itself. So a few rows can move it only a little.

use super::matcher::Shared;
use super::vectors::{logistic, softmax};
use super::weights::Term;
use crate::Result;
use crate::kernels::{Matrix, rows};
use crate::support::watch::Stop;

/// The prior deviations of a feature's weight, of a bias, and of the slope on the shared logit.
const WEIGHT: f32 = 1.0;
const BIAS: f32 = 0.7;
const SLOPE: f32 = 0.3;
/// Only the mentions teach tone, and they are few. So its weights and biases have this many times the precision.
const TONE_PRECISION: f32 = 8.0;

/// A missed mention counts this many times a false one. The labels then find about as many mentions as
/// there are, where the likeliest label alone finds too few.
const MENTION_WEIGHT: f32 = 5.0;

const MAX_STEPS: usize = 400;

/// Fits each theme's terms by Nesterov's method. A row has its centred features, and a class for each theme.
pub fn fit(
    examples: &[(&Shared, &[u8])],
    [themes, features]: [usize; 2],
    has_tones: bool,
    stop: &Stop,
) -> Result<Vec<[Term; 4]>> {
    let (outputs, width) = (4 * themes, features + 1);
    let inputs =
        examples.iter().flat_map(|it| it.0.features.iter().map(|it| WEIGHT * it).chain([BIAS]));
    let inputs = Vec::from_iter(inputs);
    let shared = Vec::from_iter(examples.iter().flat_map(|it| it.0.logits.as_flattened()).copied());
    let column = |output: usize| shared.iter().skip(output).step_by(outputs);
    let means = Vec::from_iter(
        (0..outputs).map(|it| column(it).sum::<f32>() / examples.len().max(1) as f32),
    );
    let spread =
        |it: usize| column(it).map(|logit| (SLOPE * (logit - means[it])).powi(2)).sum::<f32>();
    // The trace bounds the curvature, and the prior's is at least 1.
    let smoothness = TONE_PRECISION
        + 0.5 * (rows::dot(&inputs, &inputs) + (0..outputs).map(spread).fold(0.0, f32::max));
    let momentum = (smoothness.sqrt() - 1.0) / (smoothness.sqrt() + 1.0);
    let steps =
        if examples.is_empty() { 0 } else { ((6.0 * smoothness.sqrt()) as usize).min(MAX_STEPS) };

    // The slopes follow the matrix of weights.
    let slopes = outputs * width;
    let [mut point, mut ahead, mut gradient] = [(); 3].map(|()| vec![0.0; slopes + outputs]);
    let mut errors = vec![0.0; shared.len()];
    for _ in 0..steps {
        stop.check()?;
        let x = Matrix::new(&inputs, width);
        x.times(Matrix::new(&ahead[..slopes], width).t()).write(&mut errors);
        gradient.copy_from_slice(&ahead);
        for of_theme in gradient[..slopes].chunks_exact_mut(4 * width) {
            of_theme[width..].iter_mut().for_each(|it| *it *= TONE_PRECISION);
        }
        let each = errors.chunks_exact_mut(outputs).zip(shared.chunks_exact(outputs));
        for ((logits, shared), (_, classes)) in each.zip(examples) {
            let lever = |it: usize| SLOPE * (shared[it] - means[it]);
            (0..outputs).for_each(|it| logits[it] += shared[it] + ahead[slopes + it] * lever(it));
            for (logits, &class) in logits.as_chunks_mut().0.iter_mut().zip(*classes) {
                into_gradient(logits, class, has_tones);
            }
            (0..outputs).for_each(|it| gradient[slopes + it] += logits[it] * lever(it));
        }
        Matrix::new(&errors, outputs).t().times(x).add_to(&mut gradient[..slopes]);
        for ((value, ahead), gradient) in point.iter_mut().zip(&mut ahead).zip(&gradient) {
            let next = *ahead - gradient / smoothness;
            (*ahead, *value) = (next + momentum * (next - *value), next);
        }
    }
    let term = |output: usize| {
        let (own, slope) = (&point[output * width..][..width], SLOPE * point[slopes + output]);
        let weights = own[..features].iter().map(|it| WEIGHT * it).collect();
        Term { slope: 1.0 + slope, bias: BIAS * own[features] - slope * means[output], weights }
    };
    Ok((0..themes).map(|theme| std::array::from_fn(|it| term(4 * theme + it))).collect())
}

fn into_gradient([mention, tones @ ..]: &mut [f32; 4], class: u8, has_tones: bool) {
    *mention = if class > 0 { -MENTION_WEIGHT * logistic(-*mention) } else { logistic(*mention) };
    if class > 0 && has_tones {
        softmax(tones);
        tones[usize::from(class) - 1] -= 1.0;
    } else {
        tones.fill(0.0);
    }
}
