//! Each metric with the number of rows behind it, and a 95% interval.
//!
//! The interval is Wilson's for a proportion. A metric that is no plain proportion gets the number of
//! rows at which one would vary as it does under the bootstrap, but never more than it has.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::statistics::Statistics;

use super::{Evaluation, Report};
use crate::Result;
use crate::support::watch::Watch;

const DEVIATIONS: f64 = 1.959_964;
const RESAMPLES: usize = 200;

/// A resample has at most this many rows of each kind, and its variance is scaled to them all.
const RESAMPLED_ROWS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    pub name: &'static str,
    pub value: f64,
    /// For a metric of detection, these are the labeled rows and the outliers together.
    pub rows: u64,
    pub lower: f64,
    pub upper: f64,
}

impl Measure {
    /// The interval is that of a proportion among `effective_rows`.
    pub(super) fn of_proportion(
        name: &'static str,
        value: f64,
        effective_rows: f64,
        rows: u64,
    ) -> Self {
        let (lower, upper) = wilson(value, effective_rows);
        Self { name, value, rows, lower, upper }
    }

    /// Gives every value under its name, and then the rows and the interval of each.
    pub fn named(measures: &[Self]) -> Vec<(String, f64)> {
        let more = |it: &Self| {
            [("n", it.rows as f64), ("lower", it.lower), ("upper", it.upper)]
                .map(|(suffix, value)| (format!("{}_{suffix}", it.name), value))
        };
        measures
            .iter()
            .map(|it| (it.name.to_owned(), it.value))
            .chain(measures.iter().flat_map(more))
            .collect()
    }
}

impl Evaluation {
    /// The share of the rows that a resample has.
    fn shrinkage(&self) -> f64 {
        let [labeled, outliers] = self.sizes();
        (RESAMPLED_ROWS as f64 / labeled.max(outliers) as f64).min(1.0)
    }

    /// Evaluations of the same rows get the same resamples.
    fn resamples(&self, watch: &dyn Watch) -> Result<Vec<Report>> {
        let random = &mut ChaCha8Rng::seed_from_u64(0);
        let resample = |_| {
            watch.check()?;
            let [labeled, outliers] = self.sizes().map(|rows| {
                let drawn = (rows as f64 * self.shrinkage()).ceil() as usize;
                Vec::from_iter((0..drawn).map(|_| random.random_range(0..rows)))
            });
            self.of_rows(&labeled, &outliers).report()
        };
        (0..RESAMPLES).map(resample).collect()
    }

    /// The paired bootstrap, for a figure of two models that were evaluated on the same rows.
    pub(crate) fn std_error_of_difference(
        &self,
        other: &Self,
        figure: fn(&Report) -> f64,
        watch: &dyn Watch,
    ) -> Result<f64> {
        let pairs = self.resamples(watch)?.into_iter().zip(other.resamples(watch)?);
        Ok((self.shrinkage() * pairs.map(|(own, other)| figure(&own) - figure(&other)).variance())
            .sqrt())
    }

    pub fn measures(&self, watch: &dyn Watch) -> Result<Vec<Measure>> {
        let (report, [labeled, outliers]) = (self.report()?, self.sizes());
        let (shrinkage, resamples) = (self.shrinkage(), self.resamples(watch)?);
        let measure = |(i, (name, value)): (usize, (&'static str, f64))| {
            let variance = shrinkage * resamples.iter().map(|it| it.rows()[i].1).variance();
            let (rows, most) = match name {
                "accuracy" | "macro_f1" | "ece" => (labeled, labeled),
                "fpr90" => (labeled + outliers, labeled),
                // A ranking with no mistake is only as sure as the smaller sample makes it.
                _ if variance < 1e-18 => (labeled + outliers, labeled.min(outliers)),
                _ => (labeled + outliers, labeled * outliers),
            };
            let is_plain = name == "accuracy" || variance < 1e-18 || value == 0.0 || value == 1.0;
            let effective = if is_plain {
                most as f64
            } else {
                (value * (1.0 - value) / variance).min(most as f64)
            };
            Measure::of_proportion(name, value, effective, rows as u64)
        };
        Ok(report.rows().into_iter().enumerate().map(measure).collect())
    }
}

fn wilson(share: f64, rows: f64) -> (f64, f64) {
    let added = DEVIATIONS * DEVIATIONS;
    let centre = (share * rows + added / 2.0) / (rows + added);
    let reach = DEVIATIONS * (share * (1.0 - share) * rows + added / 4.0).sqrt() / (rows + added);
    ((centre - reach).clamp(0.0, share), (centre + reach).clamp(share, 1.0))
}
