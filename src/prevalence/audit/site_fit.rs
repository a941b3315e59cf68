//! Updates the prior of a site's errors with the checked rows, by Laplace's approximation.

use std::collections::BTreeMap;

use super::{Audit, Correction};
use crate::Result;
use crate::cholesky::inverse_cholesky;
use crate::prevalence::priors::{SURPRISE, TABLE_WIDENING, WIDENING};
use crate::prevalence::site::{COEFFICIENTS, SitePrior, Vector, dot, features};
use crate::prevalence::summary::VersionSummary;
use crate::prevalence::{sigmoid, softmax};
use crate::support::watch::Watch;

const MAX_ROUNDS: usize = 100;

struct Row {
    features: Vector,
    is_second: bool,
    times: f64,
    group: u64,
}

pub(super) fn fit(
    audit: &Audit,
    part: &VersionSummary,
    prior: &SitePrior,
    watch: &dyn Watch,
) -> Result<Correction> {
    let (rows, sum) = audit.groups.of_all();
    let mut prior = prior.within_table(&audit.totals, rows, sum);
    let second = audit.sums[1].rows as f64;
    prior.share = (second + 10.0 * prior.share) / (second + audit.sums[0].rows as f64 + 10.0);
    let rows = |context: &dyn Fn(u64) -> f64| {
        let rows = audit.sample.rows().map(|(row, times)| {
            let log_odds = part.log_odds(part.two_likelihoods(&row.alpha()));
            let features = features(log_odds, row.is_flagged, context(row.group));
            Row { features, is_second: row.class == 1, times, group: row.group }
        });
        rows.collect::<Vec<_>>()
    };
    let in_groups = rows(&|group| {
        let (rows, sum) = audit.groups.of(group);
        prior.context(rows, sum)
    });
    let mut groups = robust_posterior(&prior, &in_groups, watch)?;
    let mut table = robust_posterior(&widened(&prior, TABLE_WIDENING), &rows(&|_| 0.0), watch)?;
    groups.log_drift = log_drift(&groups, &in_groups);
    table.log_drift = groups.log_drift;
    Ok(Correction::Site { groups: Box::new(groups), table: Box::new(table) })
}

fn widened(prior: &SitePrior, factor: f64) -> SitePrior {
    SitePrior { root: prior.root.map(|row| row.map(|value| factor * value)), ..prior.clone() }
}

/// Widens the prior first, for as long as the rows are far likelier that way.
fn robust_posterior(prior: &SitePrior, rows: &[Row], watch: &dyn Watch) -> Result<SitePrior> {
    let (mut best, mut prior) = (posterior(prior, rows, watch)?, prior.clone());
    for _ in 0..2 {
        prior = widened(&prior, WIDENING);
        let wider = posterior(&prior, rows, watch)?;
        if wider.1 < best.1 + SURPRISE.ln() {
            break;
        }
        best = wider;
    }
    Ok(best.0)
}

/// Gives the posterior, and the logarithm of the rows' marginal likelihood. It works on the site's
/// independent errors, whose prior is standard normal.
fn posterior(prior: &SitePrior, rows: &[Row], watch: &dyn Watch) -> Result<(SitePrior, f64)> {
    let rows = Vec::from_iter(
        rows.iter()
            .map(|row| (row, dot(&prior.mean, &row.features), prior.loadings(&row.features))),
    );
    let log_posterior = |errors: &Vector| {
        let term = |(row, start, x): &(&Row, f64, Vector)| {
            let against = (start + dot(x, errors)) * if row.is_second { -1.0 } else { 1.0 };
            -row.times * (against.max(0.0) + (-against.abs()).exp().ln_1p())
        };
        rows.iter().map(term).sum::<f64>() - dot(errors, errors) / 2.0
    };
    let (mut errors, mut inverse_root) = ([0.0; COEFFICIENTS], Vec::new());
    for _ in 0..MAX_ROUNDS {
        watch.check()?;
        let mut gradient = errors.map(|error| -error);
        let mut precision = vec![vec![0.0; COEFFICIENTS]; COEFFICIENTS];
        (0..COEFFICIENTS).for_each(|i| precision[i][i] = 1.0);
        for (row, start, x) in &rows {
            let q = sigmoid(start + dot(x, &errors));
            for (i, sums) in precision.iter_mut().enumerate() {
                gradient[i] += row.times * (f64::from(row.is_second) - q) * x[i];
                sums.iter_mut()
                    .zip(x)
                    .for_each(|(sum, other)| *sum += row.times * q * (1.0 - q) * x[i] * other);
            }
        }
        inverse_root = Vec::from_iter(
            inverse_cholesky(precision)
                .iter()
                .map(|row| -> Vector { std::array::from_fn(|i| row[i]) }),
        );
        let step: Vector = std::array::from_fn(|j| {
            inverse_root.iter().map(|row| row[j] * dot(row, &gradient)).sum()
        });
        // Newton's step can overshoot where probabilities are near 0 or 1, so it is halved until it gains.
        let before = log_posterior(&errors);
        let mut tries = (0..30).map(|halvings| {
            std::array::from_fn(|i| errors[i] + step[i] / f64::from(1 << halvings))
        });
        match tries.find(|next| log_posterior(next) > before) {
            Some(next) if dot(&step, &gradient) > 1e-10 => errors = next,
            _ => break,
        }
    }
    let log_determinant: f64 = inverse_root.iter().enumerate().map(|(i, row)| row[i].ln()).sum();
    let posterior = SitePrior {
        mean: std::array::from_fn(|i| prior.mean[i] + dot(&prior.root[i], &errors)),
        root: prior.root.map(|row| std::array::from_fn(|j| dot(&row, &inverse_root[j]))),
        ..prior.clone()
    };
    Ok((posterior, log_posterior(&errors) + log_determinant))
}

/// Updates the prior of the groups' own errors by how far the residuals of each group lean one way.
fn log_drift(site: &SitePrior, rows: &[Row]) -> [f64; 2] {
    let mut groups: BTreeMap<u64, (f64, f64)> = BTreeMap::new();
    for row in rows {
        let (q, sums) =
            (sigmoid(dot(&site.mean, &row.features)), groups.entry(row.group).or_default());
        *sums = (
            sums.0 + row.times * (f64::from(row.is_second) - q),
            sums.1 + row.times * q * (1.0 - q),
        );
    }
    let total: f64 = groups.values().map(|sums| sums.1).sum::<f64>().max(1e-9);
    let places = Vec::from_iter((-12..=12).map(|step| f64::from(step) / 4.0));
    let log_drift = |place: &f64| site.log_drift[0] + place * site.log_drift[1];
    let log_weight = |place: &f64| {
        let term = |&(residual, noise): &(f64, f64)| {
            // The fit has taken up the mean of the groups' errors, which is most of a large group's.
            let free = (1.0 - noise / total).max(0.0);
            let variance = noise.max(0.25) + free * (noise * log_drift(place).exp()).powi(2);
            -(variance.ln() + residual * residual / variance) / 2.0
        };
        groups.values().map(term).sum::<f64>() - place * place / 2.0
    };
    let mut weights = Vec::from_iter(places.iter().map(log_weight));
    softmax(&mut weights);
    let mean_of = |of: &dyn Fn(f64) -> f64| -> f64 {
        places.iter().zip(&weights).map(|(place, weight)| weight * of(log_drift(place))).sum()
    };
    let mean = mean_of(&|log| log);
    [mean.clamp(-5.0, 2.0), mean_of(&|log| (log - mean).powi(2)).sqrt().clamp(0.1, 2.0)]
}
