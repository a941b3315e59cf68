//! The estimator for two classes on a site that the model was not validated on.
//!
//! A row is of the second class with probability σ(a + b·z + flagged·(c + e·z) + d·m + u). Here z is
//! the model's log-odds, m is how far the group's mean z lies from the usual one, and u is the group's
//! own error. The coefficients are the site's error, which all its groups share.

use serde::{Deserialize, Serialize};

use super::belief::{Belief, Errors};
use super::flagged::{Genuine, TIERS};
use super::mixture::{Component, Mixture};
use super::natural::Beta;
use super::regimes::Group;
use super::summary::VersionSummary;
use super::{Sketch, check_range, logit, sigmoid};
use crate::Result;

pub(super) const COEFFICIENTS: usize = 5;
pub(super) type Vector = [f64; COEFFICIENTS];

/// The places of a, b and d among the coefficients.
const OFFSET: usize = 0;
const SLOPE: usize = 1;
const CONTEXT: usize = 4;

/// No row's log-odds count for more than this. It is part of the stored formats.
pub(super) const MAX_LOG_ODDS: f64 = 7.0;

/// Two drifts stand for the log-normal prior of u's standard deviation. Each has its weight, and its
/// distance from the mean in standard deviations.
const DRIFT_NODES: [(f64, f64); 2] = [(0.8, -0.5), (0.2, 2.0)];

/// Three normal distributions of half its variance stand for a standard normal one. These are their
/// weights and means, by the Gauss-Hermite rule.
const ERROR_NODES: [(f64, f64); 3] =
    [(1.0 / 6.0, -1.224_744_871), (2.0 / 3.0, 0.0), (1.0 / 6.0, 1.224_744_871)];

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SitePrior {
    /// The means of a, b, c, e and d.
    pub mean: Vector,
    /// Their covariance is this matrix times its transpose.
    pub root: [Vector; COEFFICIENTS],
    /// The usual mean z of a group. A group's own mean is joined by `pseudo_rows` rows of this one.
    pub centre: f64,
    pub pseudo_rows: f64,
    /// The mean of d among the groups of one site, from which an audit starts. Without one, d is 0: a model
    /// that reads a site too kindly raises m just when the offset should fall.
    pub context_within_site: f64,
    /// Without an audit, a group's share is nearer to its count of labels than to its mean probability,
    /// since the doubtful rows of a good business are more often good. The best guess of u is the one that
    /// gives the share which the rows' log-odds would, if they were this many times as large.
    pub sharpening: f64,
    /// The mean and the standard deviation of the logarithm of u's standard deviation.
    pub log_drift: [f64; 2],
    /// The usual share of the second class, and the probability that a group differs from the usual
    /// one in that share alone.
    pub share: f64,
    pub shifted: f64,
}

/// Rows that have one log-odds and one flag. `rows` counts each by the probability that it is genuine.
struct Cell {
    rows: f64,
    log_odds: f64,
    is_flagged: bool,
}

pub(super) fn features(log_odds: f64, is_flagged: bool, context: f64) -> Vector {
    let flag = f64::from(is_flagged);
    [1.0, log_odds, flag, flag * log_odds, context]
}

pub(super) fn dot(a: &Vector, b: &Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl SitePrior {
    /// Moves the general prior to a model whose training rows had this share of the second class.
    pub fn around(mut self, share: f64) -> Self {
        let share = share.clamp(1e-3, 1.0 - 1e-3);
        self.mean[OFFSET] = (1.0 - self.mean[SLOPE]) * logit(share);
        Self { share, centre: logit(share), ..self }
    }

    /// Gives the prior for the groups of a table. `rows` of its rows are not flagged, and their z have this
    /// `sum`. The best guess of the table's own error becomes a part of the site's.
    pub fn within_table(&self, table: &Sketch, rows: f64, sum: f64) -> Self {
        let context = self.context(rows, sum);
        let cells = cells(&Vec::from_iter(table.parts()), &table.genuine());
        let mut mean = self.mean;
        mean[OFFSET] += mean[CONTEXT] * context
            + if rows > 0.0 { self.guessed(&cells, context).1 } else { 0.0 };
        mean[CONTEXT] = self.context_within_site;
        Self { mean, centre: self.centre + context, sharpening: 1.0, ..self.clone() }
    }

    /// Gives the rows as they are at the best guess of u, that guess, and their sharpened probabilities.
    fn guessed(&self, cells: &[Cell], context: f64) -> (Group, f64, Vec<f64>) {
        let log_odds =
            cells.iter().map(|it| dot(&self.mean, &features(it.log_odds, it.is_flagged, context)));
        let sharpened = Vec::from_iter(log_odds.clone().map(|it| sigmoid(self.sharpening * it)));
        let group = Group::of_log_ratios(cells.iter().map(|cell| cell.rows).zip(log_odds));
        let guess =
            group.offset_for(cells.iter().zip(&sharpened).map(|(cell, q)| cell.rows * q).sum());
        (group.with_offset(guess), guess, sharpened)
    }

    /// Gives m for a group of `rows` rows that are not flagged, whose z have this sum.
    pub fn context(&self, rows: f64, sum: f64) -> f64 {
        (sum - rows * self.centre) / (rows + self.pseudo_rows)
    }

    pub fn typical_drift(&self) -> f64 {
        let [mean, deviation] = self.log_drift;
        (mean + deviation * deviation).exp()
    }

    pub fn offset_deviation(&self) -> f64 {
        dot(&self.root[OFFSET], &self.root[OFFSET]).sqrt()
    }

    /// Gives how a quantity with this gradient moves with each of the site's independent errors.
    pub fn loadings(&self, gradient: &Vector) -> Vector {
        std::array::from_fn(|j| (0..COEFFICIENTS).map(|i| gradient[i] * self.root[i][j]).sum())
    }

    /// Estimates the share of the second class. `apartness` is the part of u's variance that these rows
    /// have: 1 for a single group, and 0 for the whole table that an audit has measured.
    pub fn belief(&self, parts: &[&VersionSummary], genuine: &Genuine, apartness: f64) -> Belief {
        let cells = cells(parts, genuine);
        let kept = cells.iter().filter(|cell| !cell.is_flagged);
        let (kept, sum) =
            kept.fold((0.0, 0.0), |(n, sum), it| (n + it.rows, sum + it.rows * it.log_odds));
        let context = self.context(kept, sum);
        let features = |cell: &Cell| features(cell.log_odds, cell.is_flagged, context);
        let (group, guess, sharpened) = self.guessed(&cells, context);
        let (rows, count) = (group.rows, group.count(0.0));
        let noise = count.variance.max(1e-12);

        // A row moves the estimate by its own probability, and through m by those of all the others.
        let through_context = noise * self.mean[CONTEXT] / (kept + self.pseudo_rows);
        let (mut gradient, mut influence) = ([0.0; COEFFICIENTS], [0.0; 2]);
        for ((cell, q), sharpened) in cells.iter().zip(group.probabilities()).zip(sharpened) {
            let weight = cell.rows * q * (1.0 - q) / rows;
            gradient.iter_mut().zip(features(cell)).for_each(|(sum, x)| *sum += weight * x);
            let own = sharpened
                + f64::from(!cell.is_flagged) * through_context * (cell.log_odds - sum / kept);
            influence = [influence[0] + cell.rows * own, influence[1] + cell.rows * own * own];
        }
        let site = self.loadings(&gradient);
        let site_variance = dot(&site, &site) * (rows / noise).powi(2);

        let mut components = Vec::with_capacity(DRIFT_NODES.len() * ERROR_NODES.len() + 1);
        for (drift_weight, place) in DRIFT_NODES {
            let drift = (self.log_drift[0] + place * self.log_drift[1]).exp();
            let deviation = (site_variance + apartness * drift * drift).sqrt().min(10.0);
            components.extend(ERROR_NODES.map(|(weight, place)| {
                let count = group.count(place * deviation);
                let variance = count.variance + (deviation * count.variance).powi(2) / 2.0;
                Component::new(drift_weight * weight, count.mean / rows, variance / (rows * rows))
            }));
        }
        let mut mixture = Mixture(components);
        let shifted = self.shifted * apartness;
        if shifted > 1e-3 {
            let offset = -logit(self.share) - self.mean[CONTEXT] * context - guess;
            let count = group.with_offset(offset).apparent(Beta::FLAT, 0.0).shifted_count();
            let variance = count.variance + site_variance * count.variance.min(noise).powi(2);
            mixture
                .blend(shifted, [Component::new(1.0, count.mean / rows, variance / (rows * rows))]);
        }

        // Two more rows of the largest variance keep a dozen rows that agree from seeming certain.
        let spread = (influence[1] - influence[0] * influence[0] / rows).max(0.0) + 2.0 * 0.25;
        let errors = Errors {
            rows: noise / (rows * rows),
            sampling: spread / (rows + 1.0) / rows,
            group: apartness.sqrt() * self.typical_drift() * noise / rows,
            site,
            unread: 0.0,
        };
        Belief { class: 1, estimate: (count.mean / rows).clamp(0.0, 1.0), mixture, rows, errors }
    }

    /// Gives the prior that lies `weight` of the way from this one to `other`.
    pub fn toward(&self, other: &Self, weight: f64) -> Self {
        let between =
            |a: &Vector, b: &Vector| std::array::from_fn(|i| a[i] + weight * (b[i] - a[i]));
        let root = std::array::from_fn(|i| between(&self.root[i], &other.root[i]));
        Self { mean: between(&self.mean, &other.mean), root, ..self.clone() }
    }

    pub fn validate(&self) -> Result<()> {
        let coefficients = self.root.as_flattened().iter().chain(&self.mean);
        for &value in coefficients.chain([&self.centre, &self.context_within_site]) {
            check_range("a site's coefficient", value, -1e3..=1e3)?;
        }
        check_range("a site's sharpening", self.sharpening, 1.0..=10.0)?;
        check_range("a site's pseudo-rows", self.pseudo_rows, 1e-3..=1e6)?;
        check_range("a site's log drift", self.log_drift[0], -10.0..=3.0)?;
        check_range("the deviation of a site's log drift", self.log_drift[1], 1e-3..=2.0)?;
        check_range("a site's usual share", self.share, 1e-6..=1.0 - 1e-6)?;
        check_range("a site's probability of a shifted group", self.shifted, 0.0..=1.0)
    }
}

fn cells(parts: &[&VersionSummary], genuine: &Genuine) -> Vec<Cell> {
    let mut cells = Vec::new();
    for part in parts {
        let flagged =
            (0..TIERS).filter_map(|i| Some((&part.tier(i)?.histogram, genuine.weights[i], true)));
        let kept = part.histogram().map(|histogram| (histogram, 1.0, false));
        for (histogram, weight, is_flagged) in kept.into_iter().chain(flagged) {
            cells.extend(histogram.cells().map(|cell| Cell {
                rows: weight * cell.rows,
                log_odds: part.log_odds([cell.first, cell.second]),
                is_flagged,
            }));
        }
    }
    cells
}
