//! Multinomial logistic regression on dense features, by Nesterov's accelerated gradient descent.

use crate::Result;
use crate::kernels::{Matrix, rows};
use crate::model::ordinal::{self, Order};
use crate::support::watch::Stop;

const MAX_STEPS: usize = 300;

/// Descent stops when the gradient is this part of the first one.
const TOLERANCE: f32 = 1e-3;

/// Each row's bias is the weight of one more feature, of this value.
const BIAS_FEATURE: f32 = 0.25;

/// One row to fit.
pub(super) struct Example<'a> {
    pub features: &'a [f32],
    pub targets: &'a [f32],
    pub weight: f32,
}

pub(super) struct Linear {
    /// It has one row for each class.
    pub weights: Vec<f32>,
    pub biases: Vec<f32>,
}

impl Linear {
    /// Minimises the weighted cross-entropy plus `penalty` times half the squared norm of the weights.
    /// There must be at least one example.
    pub fn fit(
        examples: &[Example],
        order: Option<&Order>,
        penalty: f32,
        stop: &Stop,
    ) -> Result<Self> {
        let (width, classes) = (examples[0].features.len() + 1, examples[0].targets.len());
        // Centred features make the problem far better conditioned.
        let total: f32 = examples.iter().map(|it| it.weight).sum();
        let mean =
            Vec::from_iter((0..width - 1).map(|i| {
                examples.iter().map(|it| it.weight * it.features[i]).sum::<f32>() / total
            }));
        let centred = examples.iter().flat_map(|it| {
            it.features.iter().zip(&mean).map(|(x, mean)| x - mean).chain([BIAS_FEATURE])
        });
        let centred = Vec::from_iter(centred);
        let x = Matrix::new(&centred, width);

        // The ordinal loss at most doubles the curvature.
        let curvature = if order.is_some() { 1.0 } else { 0.5 };
        let smoothness = curvature * largest_eigenvalue(x, examples, width) + penalty;
        let ratio = (penalty / smoothness).sqrt();
        let momentum = (1.0 - ratio) / (1.0 + ratio);
        let [mut weights, mut ahead, mut gradient] = [(); 3].map(|()| vec![0.0; classes * width]);
        let (mut errors, mut first_norm) = (vec![0.0; examples.len() * classes], None);
        for _ in 0..MAX_STEPS {
            stop.check()?;
            x.times(Matrix::new(&ahead, width).t()).write(&mut errors);
            for (logits, example) in errors.chunks_exact_mut(classes).zip(examples) {
                let top = rows::largest(logits);
                logits.iter_mut().for_each(|logit| *logit = (*logit - top).exp());
                let total = rows::sum(logits);
                logits.iter_mut().for_each(|odds| *odds /= total);
                ordinal::into_gradient(logits, example.targets, order, example.weight);
            }
            gradient.iter_mut().zip(&ahead).for_each(|(sum, weight)| *sum = penalty * weight);
            Matrix::new(&errors, classes).t().times(x).add_to(&mut gradient);
            for ((weight, ahead), gradient) in weights.iter_mut().zip(&mut ahead).zip(&gradient) {
                let next = *ahead - gradient / smoothness;
                (*ahead, *weight) = (next + momentum * (next - *weight), next);
            }
            let norm = rows::dot(&gradient, &gradient).sqrt();
            if norm <= TOLERANCE * *first_norm.get_or_insert(norm) {
                break;
            }
        }
        let classes = weights.chunks_exact(width).map(|row| row.split_at(width - 1));
        Ok(Self {
            biases: classes
                .clone()
                .map(|(own, bias)| BIAS_FEATURE * bias[0] - rows::dot(own, &mean))
                .collect(),
            weights: classes.flat_map(|(own, _)| own).copied().collect(),
        })
    }

    pub fn logits(&self, features: &[f32]) -> Vec<f32> {
        let classes = self.weights.chunks_exact(features.len()).zip(&self.biases);
        classes.map(|(weights, bias)| rows::dot(weights, features) + bias).collect()
    }
}

/// Bounds the largest eigenvalue of the weighted XᵀX, by power iteration.
fn largest_eigenvalue(x: Matrix, examples: &[Example], width: usize) -> f32 {
    let (mut direction, mut products, mut length) =
        (vec![1.0; width], vec![0.0; examples.len()], 0.0);
    direction.iter_mut().step_by(3).for_each(|value| *value = -1.0);
    for _ in 0..30 {
        x.times(Matrix::new(&direction, 1)).write(&mut products);
        products.iter_mut().zip(examples).for_each(|(product, it)| *product *= it.weight);
        x.t().times(Matrix::new(&products, 1)).write(&mut direction);
        length = rows::dot(&direction, &direction).sqrt().max(1e-12);
        rows::scale(&mut direction, 1.0 / length);
    }
    1.1 * length
}
