//! Learns from labeled groups how a group's rows err together.

use super::LabeledRow;
use crate::Result;
use crate::prevalence::histogram::Histogram;
use crate::prevalence::lattice::Lattice;
use crate::prevalence::multiclass::Counts;
use crate::prevalence::natural::{Beta, Natural};
use crate::prevalence::priors::home;
use crate::prevalence::regimes::Group;
use crate::prevalence::{Calibration, logit, sigmoid, softmax};
use crate::support::watch::Watch;

/// More groups than this add nothing; the largest are used.
const MAX_GROUPS: usize = 2000;

/// Below this variance a count says nothing about its log-odds.
const MIN_VARIANCE: f64 = 1e-3;

pub(super) fn fit(
    calibration: &mut Calibration,
    mut groups: Vec<Vec<&LabeledRow>>,
    watch: &dyn Watch,
) -> Result<()> {
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let sizes = groups.iter().map(|group| group.len() as f64);
    let effective_groups =
        sizes.clone().sum::<f64>().powi(2) / sizes.map(|size| size * size).sum::<f64>();
    groups.truncate(MAX_GROUPS);
    if calibration.classes() == 2 {
        let (natural, drift) = natural_groups(calibration, &groups, watch)?;
        (calibration.natural, calibration.drift) = (Some(natural), drift);
    } else {
        calibration.drift = multiclass_drift(calibration, &groups, watch)?;
    }
    // The rows that fixed the offsets shared the errors of their groups.
    let shared = calibration.drift / effective_groups.sqrt();
    calibration
        .classes
        .iter_mut()
        .for_each(|class| class.log_odds_std_error = class.log_odds_std_error.hypot(shared));
    Ok(())
}

/// A grid of drifts, each with the logarithm of its log-normal prior.
fn drifts() -> impl Iterator<Item = (f64, f64)> {
    const SPREAD: f64 = 0.6;
    let steps = (-30..=16).map(|step| f64::from(step) / 10.0);
    steps.map(|log| (home::DRIFT * log.exp(), -0.5 * (log / SPREAD).powi(2)))
}

fn log_normal_density(error: f64, variance: f64) -> f64 {
    -0.5 * (variance.ln() + error * error / variance)
}

/// The root of the posterior mean of the squared drift, over every class of every group.
fn multiclass_drift(
    calibration: &Calibration,
    groups: &[Vec<&LabeledRow>],
    watch: &dyn Watch,
) -> Result<f64> {
    let mut weights: Vec<f64> = drifts().map(|(_, prior)| prior).collect();
    // Offsets fitted on these same groups hide one group's worth of error.
    let unhidden = 1.0 - 1.0 / groups.len() as f64;
    for group in groups {
        let (mut lattice, mut truth) = (Lattice::default(), vec![0.0; calibration.classes()]);
        for row in group {
            lattice.add(&calibration.corrected(row.dirichlet.alpha()));
            truth[row.class] += 1.0;
        }
        let cells: Vec<_> = lattice.cells().collect();
        let Counts { means, variances } = Counts::of_own_rows(&cells, truth.len(), watch)?;
        // A count that is all but certain is far from normal, and one surprise would rule the fit.
        for class in (0..truth.len()).filter(|&class| variances[class] > 0.5) {
            let (error, noise) = (truth[class] - means[class], variances[class]);
            for (weight, (drift, _)) in weights.iter_mut().zip(drifts()) {
                *weight += log_normal_density(error, noise + unhidden * (drift * noise).powi(2));
            }
        }
    }
    softmax(&mut weights);
    Ok(weights.iter().zip(drifts()).map(|(w, (drift, _))| w * drift * drift).sum::<f64>().sqrt())
}

/// What the groups are like, and the drift that a new one will show.
fn natural_groups(
    calibration: &Calibration,
    groups: &[Vec<&LabeledRow>],
    watch: &dyn Watch,
) -> Result<(Natural, f64)> {
    const ROUNDS: usize = 8;
    let truths = groups.iter().map(|rows| rows.iter().filter(|row| row.class == 1).count() as f64);
    let groups: Vec<Group> = groups.iter().map(|rows| group_of(rows, calibration)).collect();
    let unchecked = Natural::unchecked(calibration);
    let centre = unchecked.intercept / (1.0 - unchecked.damping);
    let shares = apparent_shares(&groups, centre, watch)?;
    let apparent: Vec<f64> =
        groups.iter().map(|group| group.apparent(shares, centre).log_odds).collect();

    let (mut natural, mut drift) = (Natural { shares, ..unchecked }, home::DRIFT);
    for _ in 0..ROUNDS {
        watch.check()?;
        // Each group's true offset, to first order around the current line.
        let observe = |((group, &apparent), truth): ((&Group, &f64), f64)| {
            let offset = natural.offset(apparent);
            let count = group.count(offset);
            let noise = 1.0 / count.variance.max(MIN_VARIANCE);
            let (x, y) = (apparent - centre, offset + (truth - count.mean) * noise - centre);
            Point { x, y, noise }
        };
        let points: Vec<_> =
            groups.iter().zip(&apparent).zip(truths.clone()).map(observe).collect();
        let line = Line::averaged(&points);
        natural.damping = line.slope.clamp(0.0, 1.5);
        natural.intercept = (line.height + (1.0 - natural.damping) * centre).clamp(-20.0, 20.0);
        drift = line.variance.sqrt();
    }
    Ok((natural, drift))
}

fn group_of(rows: &[&LabeledRow], calibration: &Calibration) -> Group {
    let mut histogram = Histogram::default();
    for row in rows {
        let likelihoods: Vec<f64> = calibration.likelihoods(row.dirichlet.alpha()).collect();
        histogram.add(likelihoods[0], likelihoods[1]);
    }
    let mut group = Group::default();
    group.extend(histogram.cells(), calibration);
    group
}

/// The Beta distribution that best explains the groups' rows, averaged over a grid.
fn apparent_shares(groups: &[Group], centre: f64, watch: &dyn Watch) -> Result<Beta> {
    let (mut grid, mut weights) = (Vec::new(), Vec::new());
    for away in (-8..=8).map(|step| f64::from(step) / 8.0) {
        for log_rows in (-1..=7).map(|step| f64::from(step) / 3.0) {
            watch.check()?;
            let beta = beta_of(centre + away, log_rows);
            let evidence: f64 = groups.iter().map(|g| g.apparent(beta, centre).evidence).sum();
            grid.push((centre + away, log_rows));
            weights.push(evidence - (away * away + log_rows * log_rows) / (2.0 * 0.5 * 0.5));
        }
    }
    softmax(&mut weights);
    let mean = |of: fn(&(f64, f64)) -> f64| grid.iter().zip(&weights).map(|(g, w)| of(g) * w).sum();
    Ok(beta_of(mean(|point| point.0), mean(|point| point.1)))
}

/// `log_rows` is 0 for a wide distribution, of 3 pseudo-rows.
fn beta_of(log_odds: f64, log_rows: f64) -> Beta {
    let share = sigmoid(log_odds.clamp(logit(0.01), logit(0.99)));
    let rows = 3.0 * log_rows.exp();
    Beta(rows * (1.0 - share), rows * share)
}

/// A group's apparent and true offsets, both from the centre, and the variance of the latter.
struct Point {
    x: f64,
    y: f64,
    noise: f64,
}

#[derive(Default)]
struct Line {
    height: f64,
    slope: f64,
    /// The predictive variance of a new group around the line, including the uncertainty of the
    /// line.
    variance: f64,
}

impl Line {
    /// Fits the line by Bayesian linear regression, averaged over a grid of drifts.
    fn averaged(points: &[Point]) -> Self {
        let (lines, mut weights): (Vec<_>, Vec<_>) = drifts()
            .map(|(drift, prior)| {
                let (line, evidence) = Self::given(drift, points);
                (line, prior + evidence)
            })
            .unzip();
        softmax(&mut weights);
        lines.iter().zip(weights).fold(Self::default(), |sum, (line, weight)| Self {
            height: sum.height + weight * line.height,
            slope: sum.slope + weight * line.slope,
            variance: sum.variance + weight * line.variance,
        })
    }

    /// The posterior line for one drift, and the logarithm of that drift's marginal likelihood.
    fn given(drift: f64, points: &[Point]) -> (Self, f64) {
        const HEIGHT_PRECISION: f64 = 2.0;
        const SLOPE_PRECISION: f64 = 16.0;
        let (mut ones, mut xs, mut squares) = (HEIGHT_PRECISION, 0.0, SLOPE_PRECISION);
        let (mut ys, mut products, mut evidence) = (0.0, 0.0, 0.0);
        for &Point { x, y, noise } in points {
            let (y, variance) = (y - home::DAMPING * x, noise + drift * drift);
            ones += 1.0 / variance;
            xs += x / variance;
            squares += x * x / variance;
            ys += y / variance;
            products += x * y / variance;
            evidence += log_normal_density(y, variance);
        }
        let determinant = ones * squares - xs * xs;
        let height = (squares * ys - xs * products) / determinant;
        let slope = (ones * products - xs * ys) / determinant;
        evidence += (height * ys + slope * products - determinant.ln()) / 2.0;
        // A new group's x is taken to have mean 0 and variance 1.
        let variance = drift * drift + (squares + ones) / determinant;
        (Self { height, slope: slope + home::DAMPING, variance }, evidence)
    }
}
