//! The difference between two groups, from which the errors that they share cancel.

use statrs::function::erf::erfc;

use super::estimate::{Estimator, Target};
use super::math::{check_range, dot, normalise, proportion_variance};
use super::model::Share;
use super::posterior::{Component, Level, Mixture};
use super::sketch::{Summary, Tier};
use super::versions::{Part, Sketch};
use crate::support::error::listed;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// What is left of a shared error mostly stretches or shrinks a difference, which cannot change its sign. Up to
/// this part of the difference, it is taken to be of that kind. It is set by judgement.
const MAX_STRETCH: f64 = 0.35;

/// The rate in one sketch, less the rate in another. It is `None` if either has only flagged rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub difference: Option<f64>,
    pub lower: f64,
    pub upper: f64,
    /// The probability that the first rate is the greater.
    pub prob_greater: f64,
}

/// How one measure of a group has moved.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub measure: String,
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub comparison: Comparison,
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
    /// as two months of a business.
    pub fn compare(
        &self,
        other: &Self,
        target: &Target,
        level: Level,
        same_group: bool,
        watch: &dyn Watch,
    ) -> Result<Comparison> {
        let [own, others] = self.both_shares(other, target, watch)?;
        Ok(Comparison::of(own.first().zip(others.first()), self.overlap(other), same_group, level))
    }

    /// The probability that `label` has a greater share among the rows here than among those of
    /// `other`. By default it is this sketch's positive label.
    pub fn probability_greater(
        &self,
        other: &Self,
        label: Option<&str>,
        watch: &dyn Watch,
    ) -> Result<f64> {
        let (label, overlap) =
            (Some(self.labels()[self.class_of(label)?].as_str()), self.overlap(other));
        if overlap > 0.0
            && !self.is_read_at_face_value()
            && let [own, others] =
                self.both_shares(other, &Target::Label(label.map(str::to_owned)), watch)?
            && let Some((a, b)) = own.first().zip(others.first())
        {
            return Ok(Difference::of(a, b, a.of_rows + b.of_rows, overlap, false)
                .probability_above_zero());
        }
        let own = self.posterior(label, Estimator::Auto, watch)?;
        own.probability_greater(&other.posterior(label, Estimator::Auto, watch)?, watch)
    }

    /// Compares these rows with `later` ones of the same group: the flagged share, and then each label's rate.
    pub fn drift(&self, later: &Self, level: Level, watch: &dyn Watch) -> Result<Vec<Change>> {
        if self.labels() != later.labels() {
            let [before, after] = [self, later].map(|it| listed(it.labels()));
            let problem =
                format!("the earlier sketch has the labels {before}, and the later one {after}");
            return Err(Error::unsuitable(problem, "Score both sets of rows with one model."));
        }
        let change =
            |measure: &str, before: Option<&Share>, after: Option<&Share>, overlap| Change {
                measure: measure.to_owned(),
                before: before.map(|it| it.estimate),
                after: after.map(|it| it.estimate),
                comparison: Comparison::of(after.zip(before), overlap, true, level),
            };
        let [before, after] = [self, later].map(Self::flagged_share);
        let mut changes = vec![change("flagged", before.as_ref(), after.as_ref(), 0.0)];
        let (labels, overlap) = (self.each_label(), self.overlap(later));
        let (before, after) = (self.rates(&labels, watch)?, later.rates(&labels, watch)?);
        let each = self.labels().iter().enumerate();
        changes.extend(
            each.map(|(class, label)| change(label, before.get(class), after.get(class), overlap)),
        );
        Ok(changes)
    }

    fn flagged_share(&self) -> Option<Share> {
        let all = self.totals(&Tier::ALL);
        let share = self.totals(&[Tier::Near, Tier::Far]).weight / all.weight;
        (all.rows > 0)
            .then(|| Share::of_sample(share, proportion_variance(share, all.effective_rows())))
    }

    /// The labels are those that `target` names here, and `other` may have them in another order.
    fn both_shares(
        &self,
        other: &Self,
        target: &Target,
        watch: &dyn Watch,
    ) -> Result<[Vec<Share>; 2]> {
        let values = self.values_of(target)?;
        let named =
            self.labels().iter().zip(&values).filter(|it| *it.1 > 0.0).map(|it| it.0.clone());
        let others = other.values_of(&Target::AnyOf(named.collect()))?;
        Ok([self.rates(&[values], watch)?, other.rates(&[others], watch)?])
    }

    /// It gives none if every row is flagged.
    fn rates(&self, wanted: &[Vec<f64>], watch: &dyn Watch) -> Result<Vec<Share>> {
        if self.rows() > 0 && !self.is_read_at_face_value() {
            return self.shares(wanted, watch);
        }
        let posteriors = self.posteriors(wanted, Estimator::Implicit, watch)?;
        Ok(posteriors
            .iter()
            .filter_map(|it| Some(Share::of_sample(it.estimate()?, it.variance())))
            .collect())
    }

    /// The share of the rows that the same versions scored, or the same audit adjusted, in both.
    fn overlap(&self, other: &Self) -> f64 {
        match (&self.adjustment, &other.adjustment) {
            (Some(own), Some(others)) => return own.is_of_the_audit_of(others).into(),
            (None, None) if self.labels() == other.labels() => {}
            _ => return 0.0,
        }
        let [own, others] =
            [self, other].map(|it| it.totals(&[Tier::Kept]).weight.max(f64::MIN_POSITIVE));
        let weight =
            |part: &Part| Summary::totals([&part.rows], &[Tier::Kept], self.labels().len()).weight;
        let common = self.parts().iter().filter_map(|part| {
            let twin = &other.parts()[other.place_of(part.origin.as_ref()).ok()?];
            Some(f64::min(weight(part) / own, weight(twin) / others))
        });
        common.sum::<f64>().min(1.0)
    }
}

impl Comparison {
    fn of(shares: Option<(&Share, &Share)>, overlap: f64, same_group: bool, level: Level) -> Self {
        let Some((a, b)) = shares else {
            return Self { difference: None, lower: -1.0, upper: 1.0, prob_greater: 0.5 };
        };
        let difference = Difference::of(a, b, a.of_sampling + b.of_sampling, overlap, same_group);
        let (lower, upper) = difference.interval(level);
        Self {
            difference: Some(difference.mean),
            lower,
            upper,
            prob_greater: difference.probability_above_zero(),
        }
    }
}

impl Difference {
    /// `noise` is the variance that the two sides have by themselves.
    fn of(a: &Share, b: &Share, noise: f64, overlap: f64, same_group: bool) -> Self {
        let mean = a.estimate - b.estimate;
        let site =
            dot(&a.site, &a.site) + dot(&b.site, &b.site) - 2.0 * overlap * dot(&a.site, &b.site);
        let groups = a.group.powi(2) + b.group.powi(2);
        let (shared, own) = match same_group {
            true => (site + groups - 2.0 * overlap * a.group * b.group, 0.0),
            false => (site, groups),
        };
        let stretching = shared.clamp(0.0, (overlap * MAX_STRETCH * mean).powi(2));
        let variance = noise + a.of_foreign + b.of_foreign + own + (shared - stretching).max(0.0);
        Self { mean, variance, stretch: stretching.sqrt() / mean.abs().max(1e-12) }
    }

    fn probability_above_zero(&self) -> f64 {
        erfc(-self.mean / (2.0 * self.variance).sqrt().max(1e-12)) / 2.0
    }

    fn interval(&self, level: Level) -> (f64, f64) {
        let places = Vec::from_iter((-12..=12).map(|step| f64::from(step) / 4.0));
        let mut weights = Vec::from_iter(places.iter().map(|place| (-place * place / 2.0).exp()));
        normalise(&mut weights);
        // A mixture is over shares, so the range from -1 to 1 is mapped onto them and back.
        let components = places.iter().zip(weights).map(|(place, weight)| {
            let factor = (place * self.stretch).exp();
            let variance =
                factor * factor * (self.variance + (self.mean * self.stretch / 8.0).powi(2));
            Component::new(weight, f64::midpoint(factor * self.mean, 1.0), variance / 4.0)
        });
        let (mixture, tail) = (Mixture(components.collect()), (1.0 - level.get()) / 2.0);
        let [lower, upper] = [tail, 1.0 - tail].map(|mass| 2.0 * mixture.quantile(mass) - 1.0);
        (lower.min(self.mean), upper.max(self.mean))
    }
}

/// Replaces each `prob_greater` by its two-sided q-value among them all (Benjamini and Hochberg 1995). A NaN
/// stands for a comparison that is missing, and stays.
pub fn q_values(values: &mut [f64]) -> Result<()> {
    for value in values.iter_mut().filter(|it| !it.is_nan()) {
        check_range("prob_greater", *value, 0.0..=1.0)?;
        *value = 2.0 * value.min(1.0 - *value);
    }
    let mut order = Vec::from_iter((0..values.len()).filter(|&i| !values[i].is_nan()));
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut least = 1.0_f64;
    for (rank, &i) in order.iter().enumerate().rev() {
        least = least.min(values[i] * order.len() as f64 / (rank + 1) as f64);
        values[i] = least;
    }
    Ok(())
}
