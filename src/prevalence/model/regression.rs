//! Updates a belief about the coefficients with labeled rows, by Laplace's approximation.

use nalgebra::Matrix5;

use super::gaussian::{Gaussian, Local, features};
use super::probabilities;
use crate::Result;
use crate::prevalence::math::{dot, normalise};
use crate::support::memory;
use crate::support::watch::Watch;

const MAX_ROUNDS: usize = 30;

/// The degrees of freedom of the priors of the coefficients and of the groups' own errors.
const DEGREES_OF_FREEDOM: f64 = 4.0;

pub struct Row {
    pub log_odds: Vec<f64>,
    pub is_flagged: bool,
    pub class: usize,
    /// How many rows it counts for.
    pub weight: f64,
    /// Its place among the groups.
    pub group: usize,
}

/// The groups of the rows: m for each, and the prior scale of their own errors.
pub struct Groups<'a> {
    pub contexts: &'a [Vec<f64>],
    pub drift: f64,
}

/// The coefficients, and for each group and class its own error.
#[derive(Clone)]
struct Point {
    means: Vec<Local>,
    errors: Vec<f64>,
}

struct Problem<'a> {
    prior: &'a Gaussian,
    rows: &'a [Row],
    contexts: &'a [Vec<f64>],
    /// The prior's covariance is multiplied by this.
    inflation: f64,
    /// The variance of a group's own error, between two classes.
    between_groups: f64,
}

/// Gives the posterior, and the scale of a group's own error.
///
/// Both priors have heavy tails. As in MacKay's evidence framework, each round sets their variances to those
/// that the estimates so far suggest. `least_inflation` is how far the coefficients' prior may narrow.
pub fn regress(
    prior: &Gaussian,
    rows: &[Row],
    groups: Option<Groups>,
    least_inflation: f64,
    watch: &dyn Watch,
) -> Result<(Gaussian, f64)> {
    let Groups { contexts, drift } = groups.unwrap_or(Groups { contexts: &[], drift: 1.0 });
    let (classes, size) = (prior.means.len(), prior.means.len() * contexts.len());
    memory::require("fit the labeled rows", 128 * size)?;
    // The sum of the classes' coefficients moves no probability, so no row measures it.
    let free = 1.0 - 1.0 / classes as f64;
    let mut problem =
        Problem { prior, rows, contexts, inflation: 1.0, between_groups: drift * drift };
    let mut point = Point { means: prior.means.clone(), errors: vec![0.0; size] };
    let mut blocks = Vec::new();
    for _ in 0..MAX_ROUNDS {
        watch.check()?;
        let (mut gradient, curvature, of_groups) = problem.derivatives(&point, free);
        // Each group's errors are eliminated first.
        let mut posterior = Gaussian { means: Vec::new(), blocks: curvature };
        for (i, (slope, cross, precision)) in of_groups.iter().enumerate() {
            posterior.blocks[i % classes].ger(-1.0 / precision, cross, cross, 1.0);
            gradient[i % classes] -= cross * (slope / precision);
        }
        let factors = posterior.factors()?;
        let means = factors.solve(&gradient);
        let error = |(i, (slope, cross, precision)): (usize, &(f64, Local, f64))| {
            (slope - cross.dot(&means[i % classes])) / precision
        };
        let errors = of_groups.iter().enumerate().map(error).collect();
        let gain = problem.advance(&mut point, &Point { means, errors }, watch)?;

        let covariances = factors.covariances();
        let unmeasured: f64 = prior.blocks.iter().zip(&covariances).map(|(a, b)| a.dot(b)).sum();
        let measured = free * ((2 * classes + 3) as f64 - unmeasured / problem.inflation).max(0.0);
        let inflation = ((DEGREES_OF_FREEDOM + problem.surprise(&point))
            / (DEGREES_OF_FREEDOM + measured))
            .clamp(least_inflation, 100.0);
        let of_group = |(i, (_, cross, precision)): (usize, &(f64, Local, f64))| {
            let variance =
                (1.0 + cross.dot(&(covariances[i % classes] * cross)) / precision) / precision;
            free * (1.0 - 2.0 * variance / problem.between_groups).max(0.0)
        };
        let measured: f64 = of_groups.iter().enumerate().map(of_group).sum();
        let squares = DEGREES_OF_FREEDOM * drift * drift + 2.0 * dot(&point.errors, &point.errors);
        let between_groups = (squares / (DEGREES_OF_FREEDOM + measured)).clamp(1e-4, 25.0);

        let moved = (inflation / problem.inflation).ln().abs()
            + (between_groups / problem.between_groups).ln().abs();
        (problem.inflation, problem.between_groups, blocks) =
            (inflation, between_groups, posterior.blocks);
        if gain < 1e-3 && moved < 0.02 {
            break;
        }
    }
    Ok((Gaussian { means: point.means, blocks }, problem.between_groups.sqrt()))
}

impl Problem<'_> {
    fn context(&self, row: &Row) -> &[f64] {
        self.contexts.get(row.group).map_or(&[], |it| it)
    }

    fn probabilities(&self, point: &Point, row: &Row, q: &mut Vec<f64>) {
        q.clear();
        probabilities::of_row(&point.means, &row.log_odds, row.is_flagged, self.context(row), q);
        if let Some(errors) = point.errors.chunks(q.len()).nth(row.group) {
            q.iter_mut().zip(errors).for_each(|(q, error)| *q *= error.clamp(-50.0, 50.0).exp());
            normalise(q);
        }
    }

    /// The squared distance of the coefficients from the prior's mean, in the prior's own units.
    fn surprise(&self, point: &Point) -> f64 {
        let each = point.means.iter().zip(&self.prior.means).zip(&self.prior.blocks);
        each.map(|((own, prior), block)| (own - prior).dot(&(block * (own - prior))))
            .sum::<f64>()
            .max(0.0)
    }

    fn log_posterior(&self, point: &Point) -> f64 {
        let mut q = Vec::new();
        let term = |row: &Row| {
            self.probabilities(point, row, &mut q);
            row.weight * q[row.class].ln()
        };
        self.rows.iter().map(term).sum::<f64>()
            - self.surprise(point) / (2.0 * self.inflation)
            - dot(&point.errors, &point.errors) / self.between_groups
    }

    /// Gives the gradient and the curvature for each class. For each group's error in each class, it gives the
    /// gradient, the curvature that it shares with the class's coefficients, and its own.
    ///
    /// The gradient is exact. The curvature is that of each class against the rest.
    #[expect(clippy::type_complexity, reason = "the comment names the parts")]
    fn derivatives(
        &self,
        point: &Point,
        free: f64,
    ) -> (Vec<Local>, Vec<Matrix5<f64>>, Vec<(f64, Local, f64)>) {
        let mut curvature = Vec::from_iter(self.prior.blocks.iter().map(|it| it / self.inflation));
        let pull = |((own, prior), block): ((&Local, &Local), &Matrix5<f64>)| block * (prior - own);
        let mut gradient =
            Vec::from_iter(point.means.iter().zip(&self.prior.means).zip(&curvature).map(pull));
        let precision = 2.0 / self.between_groups;
        let mut of_groups = Vec::from_iter(
            point.errors.iter().map(|it| (-precision * it, Local::zeros(), precision)),
        );
        let mut q = Vec::new();
        for row in self.rows {
            self.probabilities(point, row, &mut q);
            let (z, m) = (&row.log_odds, self.context(row));
            let (mean_z, mean_m) = (dot(&q, z), dot(&q, m));
            for (k, &own) in q.iter().enumerate() {
                let (m, rest) = (m.get(k).copied().unwrap_or(0.0), (1.0 - own).max(1e-9));
                let residual = row.weight * (f64::from(k == row.class) - own);
                gradient[k] += residual * features(z[k], row.is_flagged, m);
                let x = features(
                    (z[k] - mean_z) * free / rest,
                    row.is_flagged,
                    (m - mean_m) * free / rest,
                );
                let weight = row.weight * own * rest / free;
                curvature[k].ger(weight, &x, &x, 1.0);
                if let Some(sums) = of_groups.get_mut(row.group * q.len() + k) {
                    *sums = (sums.0 + residual, sums.1 + weight * x, sums.2 + weight);
                }
            }
        }
        (gradient, curvature, of_groups)
    }

    /// Takes Newton's step, halved until it gains, since it overshoots where probabilities are near 0 or 1.
    fn advance(&self, point: &mut Point, step: &Point, watch: &dyn Watch) -> Result<f64> {
        let before = self.log_posterior(point);
        for length in (0..12).map(|halvings| 0.5f64.powi(halvings)) {
            watch.check()?;
            let means =
                point.means.iter().zip(&step.means).map(|(at, by)| at + length * by).collect();
            let errors =
                point.errors.iter().zip(&step.errors).map(|(at, by)| at + length * by).collect();
            let next = Point { means, errors };
            let gain = self.log_posterior(&next) - before;
            if gain > 0.0 {
                *point = next;
                return Ok(gain);
            }
        }
        Ok(0.0)
    }
}
