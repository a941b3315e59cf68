//! The rows of a group that one version of one model scored.

use serde::{Deserialize, Serialize};

use super::flagged::{TIERS, Tier, tier_of};
use super::histogram::Histogram;
use super::lattice::Lattice;
use super::priors::Priors;
use super::site::MAX_LOG_ODDS;
use super::{Calibration, NewSite, normalise, winner};
use crate::opinion::{Fingerprint, Origin, one_per_class};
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
    /// A part of format 1 has none. They are stored after all the parts.
    #[serde(skip)]
    pub details: Option<Box<Details>>,
}

/// What format 2 adds to a part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Details {
    /// This is the same for versions that differ only in their calibration and their flag.
    weights: Option<Fingerprint>,
    priors: Priors,
    flagged: [Tier; TIERS],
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
    /// Adds a row to the tallies of all the classes.
    pub fn count(tallies: &mut [Self], alpha: &[f32]) {
        tallies[winner(alpha)].0 += 1;
        let strength: f64 = alpha.iter().copied().map(f64::from).sum();
        for (tally, &own) in tallies.iter_mut().zip(alpha) {
            let p = f64::from(own) / strength;
            tally.1 += (p * UNIT as f64 + 0.5) as u64;
            tally.2 += (p * (1.0 - p) * UNIT as f64 + 0.5) as u64;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        *self = Self(self.0 + other.0, self.1 + other.1, self.2 + other.2);
    }

    pub fn merge_all(tallies: &mut [Self], others: &[Self]) {
        tallies.iter_mut().zip(others).for_each(|(own, other)| own.merge(other));
    }

    /// Counts the rows behind the tallies of all the classes.
    pub fn rows(tallies: &[Self]) -> u64 {
        tallies.iter().fold(0, |rows, tally| rows.saturating_add(tally.0))
    }

    pub fn can_be_of(&self, rows: u64) -> bool {
        rows <= MAX_ROWS && self.0 <= rows && self.1.max(self.2) <= rows * UNIT
    }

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
    pub fn new(
        origin: Option<Origin>,
        positive: Option<usize>,
        calibration: Calibration,
        weights: Option<Fingerprint>,
        site: Option<&NewSite>,
    ) -> Self {
        let tallies = vec![Tally::default(); calibration.classes()];
        let shape = match tallies.len() {
            2 => Shape::Histogram(Histogram::default()),
            _ => Shape::Lattice(Lattice::default()),
        };
        let flagged = std::array::from_fn(|_| Tier {
            tallies: tallies.clone(),
            histogram: Histogram::default(),
        });
        let details = Details { weights, priors: Priors::of(&calibration, weights, site), flagged };
        Self {
            origin,
            positive,
            calibration,
            ood: 0,
            tallies,
            shape,
            details: Some(Box::new(details)),
        }
    }

    /// Parts are ordered by this, and only parts that agree in it are merged. So rows of format 1, or of
    /// priors that a later release has retuned, keep a part of their own.
    pub fn key(&self) -> (Option<&Origin>, Option<&Priors>) {
        (self.origin.as_ref(), self.priors())
    }

    pub fn priors(&self) -> Option<&Priors> {
        Some(&self.details.as_ref()?.priors)
    }

    pub fn weights(&self) -> Option<Fingerprint> {
        self.details.as_ref()?.weights
    }

    pub fn has_the_weights_of(&self, other: &Self) -> bool {
        self.origin == other.origin || self.weights().is_some() && self.weights() == other.weights()
    }

    pub fn tier(&self, tier: usize) -> Option<&Tier> {
        Some(&self.details.as_ref()?.flagged[tier])
    }

    pub fn histogram(&self) -> Option<&Histogram> {
        if let Shape::Histogram(histogram) = &self.shape { Some(histogram) } else { None }
    }

    pub fn lattice(&self) -> Option<&Lattice> {
        if let Shape::Lattice(lattice) = &self.shape { Some(lattice) } else { None }
    }

    /// Counts the rows that are in distribution.
    pub fn rows(&self) -> u64 {
        Tally::rows(&self.tallies)
    }

    /// About how much memory its rows take.
    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self) -> usize {
        let flagged =
            (0..TIERS).filter_map(|tier| self.tier(tier)).map(|it| it.histogram.heap_bytes());
        flagged.sum::<usize>()
            + match &self.shape {
                Shape::Histogram(histogram) => histogram.heap_bytes(),
                Shape::Lattice(lattice) => lattice.heap_bytes(),
            }
    }

    /// Gives the likelihoods of a row's two classes. Without a model there is no classifier behind the
    /// evidence, only the Dirichlet's mean.
    pub fn two_likelihoods(&self, alpha: &[f32]) -> [f64; 2] {
        if self.origin.is_none() {
            return [alpha[0].into(), alpha[1].into()];
        }
        let mut likelihoods = self.calibration.likelihoods(alpha);
        std::array::from_fn(|_| likelihoods.next().unwrap_or(1.0))
    }

    /// Turns those back into the model's own log-odds, which no calibration has touched.
    pub fn log_odds(&self, [first, second]: [f64; 2]) -> f64 {
        let classes = &self.calibration.classes;
        (second * classes[1].prior / (first * classes[0].prior))
            .ln()
            .clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    }

    /// Gives a row's likelihoods after the calibration, scaled to sum to 1.
    pub fn corrected(&self, alpha: &[f32]) -> Vec<f64> {
        if self.origin.is_some() {
            return self.calibration.corrected(alpha);
        }
        let mut likelihoods: Vec<f64> = alpha.iter().copied().map(f64::from).collect();
        normalise(&mut likelihoods);
        likelihoods
    }

    /// Adds a row by its strengths, one for each class, finite and positive.
    pub fn add(&mut self, alpha: &[f32], ood: bool) {
        let likelihoods = (alpha.len() == 2).then(|| self.two_likelihoods(alpha));
        if ood {
            self.ood += 1;
            if let Some(details) = &mut self.details {
                let tier = &mut details.flagged[tier_of(alpha)];
                Tally::count(&mut tier.tallies, alpha);
                likelihoods.inspect(|&[first, second]| tier.histogram.add(first, second));
            }
            return;
        }
        Tally::count(&mut self.tallies, alpha);
        let corrected = if likelihoods.is_none() { self.corrected(alpha) } else { Vec::new() };
        match (&mut self.shape, likelihoods.unwrap_or_default()) {
            (Shape::Histogram(histogram), [first, second]) => histogram.add(first, second),
            (Shape::Lattice(lattice), _) => lattice.add(&corrected),
        }
    }

    /// Adds the rows of a part with the same key.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let alike = self.calibration == other.calibration
            && self.positive == other.positive
            && self.weights() == other.weights();
        match (&mut self.shape, &other.shape) {
            (Shape::Histogram(own), Shape::Histogram(more)) if alike => own.merge(more),
            (Shape::Lattice(own), Shape::Lattice(more)) if alike => {
                own.merge(more, self.tallies.len());
            }
            _ => return Err(Error::malformed("sketch", "one version has two calibrations")),
        }
        self.ood += other.ood;
        Tally::merge_all(&mut self.tallies, &other.tallies);
        if let Some((own, more)) = self.details.as_mut().zip(other.details.as_ref()) {
            for (own, more) in own.flagged.iter_mut().zip(&more.flagged) {
                Tally::merge_all(&mut own.tallies, &more.tallies);
                own.histogram.merge(&more.histogram);
            }
        }
        Ok(())
    }

    /// Checks a part that came from outside.
    pub fn validate(&self, classes: usize) -> Result<()> {
        let mismatch = || Error::malformed("part", format!("it does not have {classes} classes"));
        let too_large = || Error::malformed("part", "its counts are too large");
        let count = |tallies: &[Tally]| {
            let rows = Tally::rows(tallies);
            let is_possible = tallies.iter().all(|tally| tally.can_be_of(rows));
            (tallies.len() == classes).then_some(()).ok_or_else(mismatch)?;
            is_possible.then_some(rows).ok_or_else(too_large)
        };
        if self.calibration.classes() != classes || self.positive.is_some_and(|it| it >= classes) {
            return Err(mismatch());
        }
        let rows = count(&self.tallies)?;
        if rows.saturating_add(self.ood) > MAX_ROWS {
            return Err(too_large());
        }
        if let Some(Details { priors, flagged, .. }) = self.details.as_deref() {
            priors.validate(classes)?;
            for tier in flagged {
                let rows = count(&tier.tallies)?;
                tier.histogram.validate(if classes == 2 { rows } else { 0 })?;
            }
            if flagged.iter().map(Tier::rows).sum::<u64>() != self.ood {
                return Err(Error::malformed(
                    "part",
                    format!("it does not have {} flagged rows", self.ood),
                ));
            }
        }
        match &self.shape {
            Shape::Histogram(histogram) if classes == 2 => histogram.validate(rows),
            Shape::Lattice(lattice) if classes > 2 => lattice.validate(rows, classes),
            _ => Err(mismatch()),
        }
    }
}
