//! The implicit likelihood with more than two classes: Σ log Σₖ θₖ·pₖ/πₖ.
//!
//! EM finds the shares. Their uncertainty is Laplace's approximation in the logarithms of the
//! shares, where the peak is never on a boundary.

use super::belief::{Belief, Errors};
use super::lattice::Cell;
use super::mixture::Mixture;
use super::priors::format_2::ROUNDING;
use super::priors::{ErrorModel, format_1};
use super::summary::VersionSummary;
use super::{Posterior, normalise};
use crate::Result;
use crate::support::watch::Watch;

const MAX_ROUNDS: usize = 2000;

/// EM stops when a round moves no count by more than this many times the root of the rows.
const TOLERANCE: f64 = 1e-5;

/// Only this many classes, the commonest, have their confusion with each other taken into account.
const MAX_COUPLED: usize = 200;

/// The number of the group's own rows in each class, given that only the shares differ from those
/// of training.
pub(super) struct Counts {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
}

impl Counts {
    /// Runs EM under a Dirichlet prior with `prior` pseudo-rows in each class.
    pub fn new(cells: &[Cell], classes: usize, prior: f64, watch: &dyn Watch) -> Result<Self> {
        let means = expected_counts(cells, classes, prior, watch)?;
        let variances = count_variances(cells, &means, prior, watch)?;
        Ok(Self { means, variances })
    }

    /// Runs EM with only as much prior weight in all as a flat prior over two classes has, so that
    /// a small group is not drawn toward equal shares of many classes.
    pub fn of_own_rows(cells: &[Cell], classes: usize, watch: &dyn Watch) -> Result<Self> {
        Self::new(cells, classes, 2.0 / classes as f64, watch)
    }
}

/// The mode, and the marginal posteriors of the population's shares under a flat prior.
pub(super) fn implicit(
    cells: &[Cell],
    classes: usize,
    watch: &dyn Watch,
) -> Result<Vec<Posterior>> {
    let mut mode = expected_counts(cells, classes, 0.0, watch)?;
    normalise(&mut mode);
    let counts = Counts::new(cells, classes, 1.0, watch)?;
    let total = counts.means.iter().sum::<f64>() + classes as f64;
    let posterior = |class: usize| {
        let share = (counts.means[class] + 1.0) / total;
        let variance = (share * (1.0 - share) + counts.variances[class] / total) / (total + 1.0);
        Posterior::mixed(mode[class], Mixture::normal(share, variance))
    };
    Ok((0..classes).map(posterior).collect())
}

pub(super) fn cells(parts: &[&VersionSummary]) -> Vec<Cell> {
    parts.iter().filter_map(|part| part.lattice()).flat_map(|lattice| lattice.cells()).collect()
}

/// Gives the pseudo-rows of each class in the prior. The more evenly a group's rows are spread, the more
/// they are, up to one, so that EM does not take all of a class's few rows away from it.
fn pseudo_rows(parts: &[&VersionSummary]) -> f64 {
    let classes = parts[0].tallies.len();
    let least = 2.0 / classes as f64;
    if parts[0].priors().is_none() {
        return least;
    }
    let wins = |class: usize| parts.iter().map(|part| part.tallies[class].wins()).sum::<f64>();
    let (rows, pairs) =
        (0..classes).map(wins).fold((0.0, 0.0), |(n, pairs), it| (n + it, pairs + it * (it - 1.0)));
    // Under a Dirichlet prior with α for each class, two rows agree with probability (α + 1)/(Kα + 1).
    let agreement = (pairs + 1.0) / (rows * (rows - 1.0) + 1.0);
    ((1.0 - agreement) / (classes as f64 * agreement - 1.0).max(1e-9)).clamp(least, 1.0)
}

/// Gives the prior weights at which EM settles, and the shares that they lead to.
pub(super) fn weights_and_shares(
    parts: &[&VersionSummary],
    watch: &dyn Watch,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let prior = pseudo_rows(parts);
    let mut counts = expected_counts(&cells(parts), parts[0].tallies.len(), prior, watch)?;
    let weights = weights(&counts, prior);
    normalise(&mut counts);
    Ok((weights, counts))
}

/// The shares among the group's own rows, with the model's own uncertainty added. Each version
/// counts for its share of the rows.
pub(super) fn beliefs(parts: &[&VersionSummary], watch: &dyn Watch) -> Result<Vec<Belief>> {
    let classes = parts[0].tallies.len();
    let counts = Counts::new(&cells(parts), classes, pseudo_rows(parts), watch)?;
    let rows: f64 = counts.means.iter().sum();
    let (mut shares, mut variances) = (vec![0.0; classes], vec![0.0; classes]);
    let mut errors = vec![Errors::default(); classes];
    for part in parts {
        let (weight, calibration) = (part.rows() as f64 / rows, &part.calibration);
        let (drift, site) = match part.priors().map(|priors| &priors.errors) {
            Some(&ErrorModel::Shifted { drift, site }) => (drift, site),
            _ => (calibration.drift, 0.0),
        };
        let is_format_1 = part.priors().is_none();
        let both = if is_format_1 && calibration.new_domains {
            format_1::DRIFT
        } else {
            drift.hypot(site)
        };
        let blind_spot = calibration.blind_spot();
        for (class, lost) in calibration.false_alarms().enumerate() {
            // Format 1 kept nothing of its flagged rows, so it scales each class by its false alarms.
            let (lost, rounding) = if is_format_1 { (lost, 0.0) } else { (0.0, ROUNDING / rows) };
            let (share, noise) = (counts.means[class] / rows, counts.variances[class]);
            let binomial = share * (1.0 - share);
            let sensitivity = (noise / rows).min(binomial);
            let bias = both.hypot(calibration.classes[class].log_odds_std_error) * sensitivity;
            let sampling = (noise / rows + lost * binomial + rounding) / rows;
            shares[class] += weight * share / (1.0 - lost);
            variances[class] += weight * (sampling + bias * bias + blind_spot * blind_spot);
            errors[class].rows += weight * sampling;
            errors[class].group += weight * drift * sensitivity;
        }
    }
    normalise(&mut shares);
    let belief = |k| {
        Belief::with_errors(k, shares[k], Mixture::normal(shares[k], variances[k]), rows, errors[k])
    };
    Ok((0..classes).map(belief).collect())
}

fn weights(counts: &[f64], prior: f64) -> Vec<f64> {
    counts.iter().map(|count| count + prior).collect()
}

fn expected_counts(
    cells: &[Cell],
    classes: usize,
    prior: f64,
    watch: &dyn Watch,
) -> Result<Vec<f64>> {
    let rows: f64 = cells.iter().map(|cell| cell.rows).sum();
    let (mut counts, mut next) = (vec![rows / classes as f64; classes], vec![0.0; classes]);
    let mut memberships = Vec::new();
    for _ in 0..MAX_ROUNDS {
        watch.check()?;
        next.fill(0.0);
        let weights = weights(&counts, prior);
        for cell in cells {
            cell.memberships(&weights, &mut memberships);
            memberships.iter().for_each(|&(class, q)| next[class] += cell.rows * q);
        }
        std::mem::swap(&mut counts, &mut next);
        if counts.iter().zip(&next).all(|(a, b)| (a - b).abs() <= TOLERANCE * rows.sqrt()) {
            break;
        }
    }
    Ok(counts)
}

/// With D = diag(counts + prior), the precision of the log shares is H = prior·I + Σ qqᵀ, and the
/// counts have covariance D H⁻¹ D − D: the noise of the rows and that of the shares together.
fn count_variances(
    cells: &[Cell],
    counts: &[f64],
    prior: f64,
    watch: &dyn Watch,
) -> Result<Vec<f64>> {
    let mut coupled: Vec<usize> = (0..counts.len()).collect();
    coupled.sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
    coupled.truncate(MAX_COUPLED);
    let mut position = vec![None; counts.len()];
    coupled.iter().enumerate().for_each(|(at, &class)| position[class] = Some(at));

    let mut diagonal = vec![prior; counts.len()];
    let mut precision = vec![vec![0.0; coupled.len()]; coupled.len()];
    let (weights, mut memberships, mut present) = (weights(counts, prior), Vec::new(), Vec::new());
    for cell in cells {
        watch.check()?;
        present.clear();
        cell.memberships(&weights, &mut memberships);
        for &(class, q) in &memberships {
            diagonal[class] += cell.rows * q * q;
            present.extend(position[class].map(|at| (at, q)));
        }
        for &(i, a) in &present {
            present.iter().for_each(|&(j, b)| precision[i][j] += cell.rows * a * b);
        }
    }
    coupled.iter().enumerate().for_each(|(at, &class)| precision[at][at] = diagonal[class]);
    invert(&mut precision);

    let rows: f64 = counts.iter().sum();
    let variance = |class: usize| {
        let inverse = position[class].map_or(1.0 / diagonal[class], |at| precision[at][at]);
        let weight = weights[class];
        (weight * (weight * inverse - 1.0)).max(0.0).min(rows * rows / 4.0)
    };
    Ok((0..counts.len()).map(variance).collect())
}

/// Gauss-Jordan elimination in place, which needs no pivoting on a positive definite matrix.
fn invert(matrix: &mut [Vec<f64>]) {
    for k in 0..matrix.len() {
        let mut pivot_row = std::mem::take(&mut matrix[k]);
        let pivot = std::mem::replace(&mut pivot_row[k], 1.0);
        pivot_row.iter_mut().for_each(|value| *value /= pivot);
        for row in matrix.iter_mut().filter(|row| !row.is_empty()) {
            let factor = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&pivot_row).for_each(|(value, above)| *value -= factor * above);
        }
        matrix[k] = pivot_row;
    }
}
