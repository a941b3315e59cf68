//! The implicit likelihood with more than two classes: Σ log Σₖ θₖ·pₖ/πₖ.
//!
//! EM finds the shares. Their uncertainty is Laplace's approximation in the logarithms of the
//! shares, where the peak is never on a boundary.

use nalgebra::DMatrix;

use crate::Result;
use crate::prevalence::math::normalise;
use crate::prevalence::posterior::{Mixture, Posterior};
use crate::prevalence::sketch::{Shape, Stratum, lattice};
use crate::support::watch::Watch;

const MAX_ROUNDS: usize = 2000;

/// EM stops when a round moves no count by more than this many times the root of the rows.
const TOLERANCE: f64 = 1e-5;

/// Only this many classes, the commonest, have their confusion with each other taken into account.
const MAX_COUPLED: usize = 200;

struct Cell {
    rows: f64,
    likelihoods: lattice::Cell,
}

impl Cell {
    /// Replaces `memberships` by the mean probability of each class among these rows, when the
    /// classes have prior weights `weights`.
    ///
    /// A cell holds more of those rows that suit the common classes, so its mean likelihoods lean
    /// toward them. That lean is taken out to first order, each class trading with the likeliest.
    fn memberships(&self, weights: &[f64], memberships: &mut Vec<(usize, f64)>) {
        let lattice::Cell { top: (top, own), ref others } = self.likelihoods;
        let rest: f64 = others.iter().map(|&(class, mean, _)| weights[class] * mean).sum();
        let (scale, mut top_mean) = (1.0 / (weights[top] * own + rest), own);
        memberships.clear();
        for &(class, mean, spread) in others {
            let level = mean / (1.0 + spread * (weights[class] - weights[top]) * scale).max(0.5);
            top_mean += mean - level;
            memberships.push((class, weights[class] * level));
        }
        memberships.push((top, weights[top] * top_mean.max(own / 2.0)));
        let scale = 1.0 / memberships.iter().map(|own| own.1).sum::<f64>();
        memberships.iter_mut().for_each(|own| own.1 *= scale);
    }
}

/// The mode, and the marginal posteriors of the population's shares under a flat prior. Each stratum comes with
/// the number of rows that a unit of its weights counts for.
pub fn posteriors<'a>(
    strata: impl Iterator<Item = (f64, &'a Stratum)>,
    classes: usize,
    watch: &dyn Watch,
) -> Result<Vec<Posterior>> {
    let mut cells = Vec::new();
    for (unit, stratum) in strata {
        if let Shape::Lattice(lattice) = &stratum.shape {
            let each = lattice.cells();
            cells.extend(
                each.map(|(mass, likelihoods)| Cell { rows: mass.scaled(unit)[0], likelihoods }),
            );
        }
    }
    let mut mode = expected_counts(&cells, classes, 0.0, watch)?;
    normalise(&mut mode);
    let counts = expected_counts(&cells, classes, 1.0, watch)?;
    let variances = count_variances(&cells, &counts, 1.0, watch)?;
    let total = counts.iter().sum::<f64>() + classes as f64;
    let posterior = |class: usize| {
        let share = (counts[class] + 1.0) / total;
        let variance = (share * (1.0 - share) + variances[class] / total) / (total + 1.0);
        Posterior::mixed(mode[class], Mixture::normal(share, variance))
    };
    Ok((0..classes).map(posterior).collect())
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
    let mut precision = DMatrix::zeros(coupled.len(), coupled.len());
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
            present.iter().for_each(|&(j, b)| precision[(j, i)] += cell.rows * a * b);
        }
    }
    coupled.iter().enumerate().for_each(|(at, &class)| precision[(at, at)] = diagonal[class]);
    let covariance = precision.cholesky().map(|factor| factor.inverse());

    let rows: f64 = counts.iter().sum();
    let variance = |class: usize| {
        let inverse = position[class].zip(covariance.as_ref()).map(|(at, all)| all[(at, at)]);
        let inverse = inverse.unwrap_or(1.0 / diagonal[class]);
        let weight = weights[class];
        (weight * (weight * inverse - 1.0)).max(0.0).min(rows * rows / 4.0)
    };
    Ok((0..counts.len()).map(variance).collect())
}
