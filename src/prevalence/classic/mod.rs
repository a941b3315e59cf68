//! The estimators of the papers, as those give them. All but PPI++ leave the flagged rows out.

pub mod counting;
pub mod implicit;
pub mod multiclass;
pub mod ppi;
mod readme;

pub use implicit::likelihoods;
pub use readme::{Profiles, ReadMe};

use super::math::moments;
use super::posterior::Posterior;

/// Gives the posterior of the mean of `values`, from that of each class's share. The shares' errors are taken to
/// be tied as those of a multinomial sample are.
pub fn combined(classes: &[Posterior], values: &[f64]) -> Posterior {
    let mut members = values.iter().enumerate().filter(|it| *it.1 != 0.0);
    if let (Some((class, &1.0)), None) = (members.next(), members.next()) {
        return classes[class].clone();
    }
    let shares = Vec::from_iter(classes.iter().map(|it| it.estimate().unwrap_or(0.0)));
    let mean = moments(&shares, values).0;
    let term = |((own, share), value): ((&Posterior, &f64), &f64)| {
        (value - mean).powi(2) * own.variance() / (1.0 - share).max(own.variance().sqrt())
    };
    Posterior::normal(mean, classes.iter().zip(&shares).zip(values).map(term).sum())
}
