//! The rows of a group that one version of one model scored.

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::lattice::Lattice;
use super::{Calibration, normalise, winner};
use crate::opinion::{Origin, one_per_class};
use crate::{Error, Result};

/// Probabilities are summed in units of 1/`UNIT`, so that the order of the rows cannot matter.
const UNIT: u64 = 1 << 23;

/// Twice this many rows still overflow no sum.
pub(super) const MAX_ROWS: u64 = 1 << 39;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VersionSummary {
    pub origin: Option<Origin>,
    pub positive: Option<usize>,
    pub calibration: Calibration,
    pub ood: u64,
    #[serde(deserialize_with = "one_per_class")]
    pub tallies: Vec<Tally>,
    pub shape: Shape,
}

/// The number of rows that one class won, and the sums of its p and of its p(1 − p).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally(u64, u64, u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    /// Two classes keep the model's own likelihoods, and the calibration is applied to each bin
    /// when it is read.
    Histogram(Histogram),
    /// More classes keep corrected likelihoods, because a cell is too wide to be corrected
    /// afterwards.
    Lattice(Lattice),
}

impl Tally {
    pub fn wins(&self) -> f64 {
        self.0 as f64
    }

    pub fn expected(&self) -> f64 {
        self.1 as f64 / UNIT as f64
    }

    pub fn variance(&self) -> f64 {
        self.2 as f64 / UNIT as f64
    }
}

impl VersionSummary {
    pub fn new(origin: Option<Origin>, positive: Option<usize>, calibration: Calibration) -> Self {
        let tallies = vec![Tally::default(); calibration.classes()];
        let shape = match tallies.len() {
            2 => Shape::Histogram(Histogram::default()),
            _ => Shape::Lattice(Lattice::default()),
        };
        Self { origin, positive, calibration, ood: 0, tallies, shape }
    }

    /// Counts the rows that are in distribution.
    pub fn rows(&self) -> u64 {
        self.tallies.iter().map(|tally| tally.0).sum()
    }

    /// About how much memory its rows take.
    pub fn heap_bytes(&self) -> usize {
        match &self.shape {
            Shape::Histogram(histogram) => histogram.heap_bytes(),
            Shape::Lattice(lattice) => lattice.heap_bytes(),
        }
    }

    /// Adds a row by its strengths, one for each class, finite and positive.
    pub fn add(&mut self, alpha: &[f32], ood: bool) {
        if ood {
            self.ood += 1;
            return;
        }
        self.tallies[winner(alpha)].0 += 1;
        let strength: f64 = alpha.iter().copied().map(f64::from).sum();
        for (tally, &own) in self.tallies.iter_mut().zip(alpha) {
            let p = f64::from(own) / strength;
            tally.1 += (p * UNIT as f64 + 0.5) as u64;
            tally.2 += (p * (1.0 - p) * UNIT as f64 + 0.5) as u64;
        }
        // Without a model there is no classifier behind the evidence, only the Dirichlet's mean.
        match (&mut self.shape, &self.origin) {
            (Shape::Histogram(histogram), None) => histogram.add(alpha[0].into(), alpha[1].into()),
            (Shape::Histogram(histogram), Some(_)) => {
                let mut likelihoods = self.calibration.likelihoods(alpha);
                let [first, second] = std::array::from_fn(|_| likelihoods.next().unwrap_or(1.0));
                histogram.add(first, second);
            }
            (Shape::Lattice(lattice), None) => {
                let mut likelihoods: Vec<f64> = alpha.iter().copied().map(f64::from).collect();
                normalise(&mut likelihoods);
                lattice.add(&likelihoods);
            }
            (Shape::Lattice(lattice), Some(_)) => lattice.add(&self.calibration.corrected(alpha)),
        }
    }

    /// Adds the rows of a part with the same origin.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let alike = self.calibration == other.calibration && self.positive == other.positive;
        match (&mut self.shape, &other.shape) {
            (Shape::Histogram(own), Shape::Histogram(more)) if alike => own.merge(more),
            (Shape::Lattice(own), Shape::Lattice(more)) if alike => {
                own.merge(more, self.tallies.len());
            }
            _ => return Err(Error::malformed("sketch", "one version has two calibrations")),
        }
        self.ood += other.ood;
        for (own, more) in self.tallies.iter_mut().zip(&other.tallies) {
            *own = Tally(own.0 + more.0, own.1 + more.1, own.2 + more.2);
        }
        Ok(())
    }

    /// Checks a part that came from outside.
    pub fn validate(&self, classes: usize) -> Result<()> {
        let mismatch = || Error::malformed("part", format!("it does not have {classes} classes"));
        if self.calibration.classes() != classes
            || self.tallies.len() != classes
            || self.positive.is_some_and(|positive| positive >= classes)
        {
            return Err(mismatch());
        }
        let rows = self.tallies.iter().fold(0, |rows: u64, tally| rows.saturating_add(tally.0));
        if rows.saturating_add(self.ood) > MAX_ROWS
            || self.tallies.iter().any(|tally| tally.1.max(tally.2) > rows * UNIT)
        {
            return Err(Error::malformed("part", "its counts are too large"));
        }
        match &self.shape {
            Shape::Histogram(histogram) if classes == 2 => histogram.validate(rows),
            Shape::Lattice(lattice) if classes > 2 => lattice.validate(rows, classes),
            _ => Err(mismatch()),
        }
    }
}
