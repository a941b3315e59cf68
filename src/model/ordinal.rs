//! The ordinal loss, for labels that are numbers such as stars.
//!
//! Each place between two neighbouring labels splits them into low and high ones, and a row is also scored
//! by the mean log loss of these splits. A far miss then costs more than a near one. Like the plain log
//! loss the sum is a proper scoring rule, so the probabilities stay calibrated.

use candle_core::Tensor;

use crate::opinion::Labels;

/// More labels than a scale from 0 to 10 has are the numbers of categories, and have no order.
const MAX_LABELS: usize = 11;

/// This keeps the logarithm and its gradient finite.
const LEAST_PROBABILITY: f32 = 1e-12;

/// The classes, from the lowest number to the highest.
#[derive(Clone)]
pub struct Order(Vec<usize>);

impl Order {
    pub fn of(labels: &Labels) -> Option<Self> {
        let value = |label: &String| label.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let values = labels.iter().map(value).collect::<Option<Vec<_>>>()?;
        let mut classes = Vec::from_iter(0..values.len());
        classes.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
        (3..=MAX_LABELS).contains(&classes.len()).then_some(Self(classes))
    }

    fn weight_of_a_split(&self) -> f32 {
        1.0 / (self.0.len() - 1) as f32
    }

    /// Lists the low and the high side of every split.
    fn sides(&self) -> impl Iterator<Item = &[usize]> {
        (1..self.0.len()).flat_map(|place| <[_; 2]>::from(self.0.split_at(place)))
    }

    /// Gives the loss of the splits, summed over the rows of `probabilities`.
    pub fn loss(&self, probabilities: &Tensor, targets: &Tensor) -> candle_core::Result<Tensor> {
        let classes = self.0.len();
        let members =
            self.sides().flat_map(|side| (0..classes).map(|it| f32::from(side.contains(&it))));
        let members =
            Tensor::from_iter(members, probabilities.device())?.reshape(((), classes))?.t()?;
        let logs = (probabilities.matmul(&members)? + f64::from(LEAST_PROBABILITY))?.log()?;
        (logs * targets.matmul(&members)?)?.sum_all()? * -f64::from(self.weight_of_a_split())
    }
}

/// Turns a softmax's probabilities into the gradient of the loss for its logits, times `weight`.
pub fn into_gradient(
    probabilities: &mut [f32],
    targets: &[f32],
    order: Option<&Order>,
    weight: f32,
) {
    // The gradient of the splits is each class's probability times its factor.
    let mut factors = [0.0; MAX_LABELS];
    if let Some(order) = order {
        for side in order.sides() {
            let sum = |of: &[f32]| side.iter().map(|&class| of[class]).sum::<f32>();
            let ratio = sum(targets) / (sum(probabilities) + LEAST_PROBABILITY);
            side.iter()
                .for_each(|&class| factors[class] += order.weight_of_a_split() * (1.0 - ratio));
        }
    }
    let factors = factors.into_iter().chain(std::iter::repeat(0.0));
    for ((p, target), factor) in probabilities.iter_mut().zip(targets).zip(factors) {
        *p = weight * (*p - target + *p * factor);
    }
}
