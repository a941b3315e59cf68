//! The difference between two groups, from which the errors that they share cancel.

use statrs::function::erf::erfc;

use super::belief::{Belief, Errors};
use super::mixture::{Component, Mixture};
use super::priors::format_2::MAX_STRETCH;
use super::site::dot;
use super::{Estimator, Level, Sketch};
use crate::Result;
use crate::support::watch::Watch;

/// The rate of a label in one sketch, less its rate in another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub difference: f64,
    pub lower: f64,
    pub upper: f64,
    /// The probability that the first rate is the greater.
    pub prob_greater: f64,
}

/// A difference is normal with this mean and variance, times a log-normal factor.
struct Difference {
    mean: f64,
    variance: f64,
    /// The standard deviation of the factor's logarithm.
    stretch: f64,
}

impl Sketch {
    /// Compares the rates behind two sketches. With `same_group` they are two samples of one group, such
    /// as two months of a business. It gives `None` if either has only flagged rows.
    pub fn compare(
        &self,
        other: &Self,
        label: Option<&str>,
        level: Level,
        same_group: bool,
        watch: &dyn Watch,
    ) -> Result<Option<Comparison>> {
        let Some([a, b]) = self.both_beliefs(other, label, watch)? else { return Ok(None) };
        let difference = self.difference(other, [&a, &b], |errors| errors.sampling, same_group);
        let (lower, upper) = difference.interval(level);
        let prob_greater = difference.probability_above_zero();
        Ok(Some(Comparison { difference: difference.mean, lower, upper, prob_greater }))
    }

    /// The probability that `label` has a greater share among the rows here than among those of
    /// `other`. By default it is this sketch's positive label.
    pub fn probability_greater(
        &self,
        other: &Self,
        label: Option<&str>,
        watch: &dyn Watch,
    ) -> Result<f64> {
        if self.overlap(other) > 0.0
            && !self.is_read_at_face_value()
            && let Some([a, b]) = self.both_beliefs(other, label, watch)?
        {
            let difference = self.difference(other, [&a, &b], |errors| errors.rows, false);
            return Ok(difference.probability_above_zero());
        }
        let label = Some(self.labels()[self.class_of(label)?].as_str());
        let own = self.posterior(label, Estimator::Auto, watch)?;
        own.probability_greater_watched(&other.posterior(label, Estimator::Auto, watch)?, watch)
    }

    fn both_beliefs(
        &self,
        other: &Self,
        label: Option<&str>,
        watch: &dyn Watch,
    ) -> Result<Option<[Belief; 2]>> {
        let label = Some(self.labels()[self.class_of(label)?].as_str());
        let (own, others) = (self.belief(label, watch)?, other.belief(label, watch)?);
        Ok(own.zip(others).map(Into::into))
    }

    fn belief(&self, label: Option<&str>, watch: &dyn Watch) -> Result<Option<Belief>> {
        let class = self.class_of(label)?;
        if self.is_read_at_face_value() {
            let posterior = self.posterior(label, Estimator::Auto, watch)?;
            return Ok(Belief::at_face_value(class, &posterior, self.rows() as f64));
        }
        Ok(self.beliefs(watch)?.into_iter().nth(class))
    }

    /// `noise` picks the variance that each side has by itself.
    fn difference(
        &self,
        other: &Self,
        [a, b]: [&Belief; 2],
        noise: fn(&Errors) -> f64,
        same_group: bool,
    ) -> Difference {
        let (mean, overlap, a, b) =
            (a.estimate - b.estimate, self.overlap(other), &a.errors, &b.errors);
        let site =
            dot(&a.site, &a.site) + dot(&b.site, &b.site) - 2.0 * overlap * dot(&a.site, &b.site);
        let groups = a.group.powi(2) + b.group.powi(2);
        let (shared, own) = match same_group {
            true => (site + groups - 2.0 * overlap * a.group * b.group, 0.0),
            false => (site, groups),
        };
        let stretching = shared.clamp(0.0, (overlap * MAX_STRETCH * mean).powi(2));
        let variance =
            noise(a) + noise(b) + a.unread + b.unread + own + (shared - stretching).max(0.0);
        Difference { mean, variance, stretch: stretching.sqrt() / mean.abs().max(1e-12) }
    }

    /// The share of the rows that the same versions scored, and the same audit adjusted, in both.
    fn overlap(&self, other: &Self) -> f64 {
        if self.adjustment() != other.adjustment() {
            return 0.0;
        }
        if self.adjustment().is_some() {
            return 1.0;
        }
        let (own, others) = (self.rows().max(1) as f64, other.rows().max(1) as f64);
        let versions = self.parts().chunk_by(|a, b| a.origin == b.origin);
        let common = versions.map(|parts| {
            let share = |parts: &[super::summary::VersionSummary], of: f64| {
                parts.iter().map(|part| part.rows() as f64).sum::<f64>() / of
            };
            share(parts, own).min(share(other.parts_of(parts[0].origin.as_ref()), others))
        });
        common.sum::<f64>().min(1.0)
    }
}

impl Difference {
    fn probability_above_zero(&self) -> f64 {
        erfc(-self.mean / (2.0 * self.variance).sqrt().max(1e-12)) / 2.0
    }

    fn interval(&self, level: Level) -> (f64, f64) {
        // A mixture is over shares, so the range from -1 to 1 is mapped onto them and back.
        let components = (-12..=12).map(|step| {
            let place = f64::from(step) / 4.0;
            let factor = (place * self.stretch).exp();
            let between_places = (self.mean * self.stretch / 8.0).powi(2);
            let variance = factor * factor * (self.variance + between_places);
            Component::new(
                (-place * place / 2.0).exp(),
                f64::midpoint(factor * self.mean, 1.0),
                variance / 4.0,
            )
        });
        let mut mixture = Mixture(components.collect());
        let total: f64 = mixture.0.iter().map(|it| it.weight).sum();
        mixture.0.iter_mut().for_each(|it| it.weight /= total);
        let tail = (1.0 - level.get()) / 2.0;
        let [lower, upper] = [tail, 1.0 - tail].map(|mass| 2.0 * mixture.quantile(mass) - 1.0);
        (lower.min(self.mean), upper.max(self.mean))
    }
}
