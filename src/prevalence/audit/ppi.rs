//! Prediction-powered inference, PPI++ (Angelopoulos, Duchi and Zrnic 2023).
//!
//! The share is the mean of λ·p over the table, plus the mean of y − λ·p over the checked rows. That is
//! unbiased whatever the model, and λ is chosen for the least variance.

use serde::{Deserialize, Serialize};

use super::Adjustment;
use crate::prevalence::mixture::Mixture;
use crate::prevalence::summary::{MAX_ROWS, Tally};
use crate::prevalence::{Posterior, Sketch};
use crate::{Error, Result};

/// The tallies of one class over all the checked rows, and over those that truly are of that class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckedSums {
    pub all: Tally,
    members: Tally,
    /// The number of rows that truly are of the class.
    pub rows: u64,
}

impl CheckedSums {
    pub fn add(sums: &mut [Self], alpha: &[f32], class: usize) {
        let mut tallies = vec![Tally::default(); sums.len()];
        Tally::count(&mut tallies, alpha);
        sums.iter_mut().zip(&tallies).for_each(|(sums, tally)| sums.all.merge(tally));
        sums[class].members.merge(&tallies[class]);
        sums[class].rows += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.all.merge(&other.all);
        self.members.merge(&other.members);
        self.rows += other.rows;
    }

    /// Checks sums that came from outside, and gives the number of checked rows.
    pub fn validate(sums: &[Self], classes: usize) -> Result<u64> {
        let rows = sums.iter().fold(0, |rows: u64, it| rows.saturating_add(it.rows));
        let possible = |it: &Self| it.all.can_be_of(rows) && it.members.can_be_of(it.rows);
        if sums.len() == classes && rows <= MAX_ROWS && sums.iter().all(possible) {
            return Ok(rows);
        }
        Err(Error::malformed("list of sums", format!("it cannot come from {rows} checked rows")))
    }
}

/// The number of some values, their sum, and the sum of their squares.
#[derive(Clone, Copy)]
struct Moments(f64, f64, f64);

impl Moments {
    fn of(tally: &Tally, rows: f64) -> Self {
        Self(rows, tally.expected(), tally.expected() - tally.variance())
    }

    fn mean(self) -> f64 {
        self.1 / self.0
    }

    fn variance(self) -> f64 {
        (self.2 / self.0 - self.mean().powi(2)).max(0.0)
    }
}

impl Adjustment {
    pub(in crate::prevalence) fn ppi(&self, sketch: &Sketch) -> Result<Vec<Posterior>> {
        let tallies = sketch.tallies_of_all_rows().ok_or_else(|| {
            Error::unsuitable(
                "method \"ppi\" needs the flagged rows, which a sketch of format 1 only counted",
                "Make the sketch again from the opinions.",
            )
        })?;
        let (rows, checked) = (Tally::rows(&tallies) as f64, self.checked_rows() as f64);
        let moments = tallies.iter().zip(&self.sums);
        let moments =
            moments.map(|(all, sums)| (Moments::of(all, rows), Moments::of(&sums.all, checked)));
        if !self.could_be_of(&tallies, moments.clone()) {
            return Err(Error::unsuitable(
                format!(
                    "method \"ppi\" is valid only for the table that the audit was drawn from, and this \
                     sketch of {rows} rows is of another"
                ),
                "Use method \"auto\" for a part of the table, or audit that part by itself.",
            ));
        }
        let posterior = |((table, sample), sums): ((Moments, Moments), &CheckedSums)| {
            let truth = sums.rows as f64 / checked;
            let covariance = sums.members.expected() / checked - truth * sample.mean();
            let both = Moments(rows + checked, table.1 + sample.1, table.2 + sample.2);
            let variance = both.variance() * both.0 / (both.0 - 1.0);
            let lambda =
                (covariance / ((1.0 + checked / rows) * variance).max(1e-12)).clamp(0.0, 1.0);
            let share = truth + lambda * (table.mean() - sample.mean());
            let residual = truth * (1.0 - truth) - 2.0 * lambda * covariance
                + lambda * lambda * sample.variance();
            let variance = lambda * lambda * table.variance() / rows + residual.max(0.0) / checked;
            Posterior::mixed(share.clamp(0.0, 1.0), Mixture::normal(share, variance))
        };
        Ok(moments.zip(&self.sums).map(posterior).collect())
    }

    /// The audited table is all of the audit's rows, or those that were not checked. An audit of only
    /// checked rows can just tell whether they might be a random sample of the sketch's.
    fn could_be_of(
        &self,
        tallies: &[Tally],
        mut moments: impl Iterator<Item = (Moments, Moments)>,
    ) -> bool {
        /// A sample's mean is this many standard errors from its table's once in a million.
        const MAX_STANDARD_ERRORS: f64 = 5.0;
        if self.table.rows() == self.checked_rows() {
            return Tally::rows(tallies) >= self.checked_rows()
                && moments.all(|(table, sample)| {
                    let error = (table.variance() / sample.0).sqrt() + 1.0 / sample.0;
                    (table.mean() - sample.mean()).abs() <= MAX_STANDARD_ERRORS * error
                });
        }
        let with_checked = tallies.iter().zip(&self.sums).map(|(&(mut tally), sums)| {
            tally.merge(&sums.all);
            tally
        });
        tallies == self.table.tallies || with_checked.eq(self.table.tallies.iter().copied())
    }
}
