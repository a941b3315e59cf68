//! The estimator for two classes on a model's own domain.
//!
//! Given its group, a row is of the second class with probability q = σ(x + c), where x is its
//! corrected log likelihood ratio. The implicit likelihood finds the group's *apparent* log-odds a.
//! How c follows from a depends on what kind of group it is:
//!
//! - In a *shifted* group only the shares differ from training, as Keith and O'Connor assume: c = a.
//! - In a *natural* group the texts of each class move with the share, as a good hotel's bad reviews
//!   are milder. Then a overstates the case: c = intercept + damping·a, give or take the drift.
//!
//! Neither is assumed. The posterior mixes the two, by how well each explains the group's rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::function::beta::ln_beta;

use super::belief::{Belief, Errors};
use super::histogram::Cell;
use super::mixture::{Component, Mixture};
use super::natural::{Beta, Natural};
use super::priors::{ErrorModel, format_1, format_2, home};
use super::summary::VersionSummary;
use super::{Calibration, check_range, logit, sigmoid};
use crate::Result;
use crate::support::watch::Watch;

/// No row is more certain than this, which keeps every product of ratios finite.
const MAX_LOG_RATIO: f64 = 25.0;

/// A group's rows, as how many have each corrected likelihood ratio.
#[derive(Default)]
pub(super) struct Group {
    ratios: Vec<(f64, f64)>,
    pub rows: f64,
}

/// The mean and variance of the number of rows in the second class.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub mean: f64,
    pub variance: f64,
}

/// Laplace's approximation to the posterior of a group's apparent log-odds.
#[derive(Clone, Copy)]
pub(super) struct Apparent {
    pub log_odds: f64,
    pub variance: f64,
    /// The logarithm of the marginal likelihood of the rows.
    pub evidence: f64,
    /// The count of the second class when the offset equals the apparent log-odds (c = a).
    pub count: Count,
}

impl Natural {
    /// Stands in where no labeled group was seen. It takes groups to be spread widely around the
    /// share of the model's own rows.
    pub fn unchecked(calibration: &Calibration) -> Self {
        const PRIOR_ROWS: f64 = 10.0;
        let second = &calibration.classes[1];
        let share = (f64::from(second.kept) + PRIOR_ROWS * second.prior)
            / (calibration.kept() + PRIOR_ROWS);
        let share = share.clamp(1e-6, 1.0 - 1e-6);
        let damping = if calibration.new_domains { format_1::DAMPING } else { home::DAMPING };
        Self {
            shares: Beta(0.5 + 2.0 * (1.0 - share), 0.5 + 2.0 * share),
            intercept: (1.0 - damping) * logit(share),
            damping,
        }
    }
}

impl Apparent {
    /// The count of a shifted group, whose variance includes that of its share.
    pub fn shifted_count(&self) -> Count {
        let noise = self.count.variance;
        Count { variance: noise + noise * noise * self.variance, ..self.count }
    }
}

impl Group {
    /// Pools the rows that are not flagged, each as its own version's calibration corrects it.
    pub fn of_parts(parts: &[&VersionSummary]) -> Self {
        let mut group = Self::default();
        for part in parts {
            part.histogram()
                .inspect(|histogram| group.extend(histogram.cells(), &part.calibration));
        }
        group.pool_ratios();
        group
    }

    /// Makes a group from the numbers of rows that have each log ratio.
    pub fn of_log_ratios(cells: impl Iterator<Item = (f64, f64)>) -> Self {
        let ratios = Vec::from_iter(
            cells.map(|(rows, log)| (rows, log.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp())),
        );
        Self { rows: ratios.iter().map(|cell| cell.0).sum(), ratios }
    }

    /// Adds `offset` to every log ratio.
    pub fn with_offset(mut self, offset: f64) -> Self {
        let odds = offset.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp();
        self.ratios.iter_mut().for_each(|cell| cell.1 *= odds);
        self
    }

    /// Gives each cell's probability of the second class, at an offset of 0.
    pub fn probabilities(&self) -> impl Iterator<Item = f64> {
        self.ratios.iter().map(|(_, ratio)| ratio / (1.0 + ratio))
    }

    pub fn extend(&mut self, cells: impl Iterator<Item = Cell>, calibration: &Calibration) {
        for cell in cells {
            let log_ratio = calibration.corrected_log_ratio((cell.second / cell.first).ln());
            self.ratios.push((cell.rows, log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp()));
            self.rows += cell.rows;
        }
    }

    /// Pools nearly equal ratios once there are very many. Each version of a model brings its own
    /// ratios and then visits them all, so time would otherwise be quadratic in the versions.
    /// Pooling keeps the mean log ratio, and moves a share by less than 0.00001.
    fn pool_ratios(&mut self) {
        /// Six versions never have more than this many.
        const MAX_UNPOOLED: usize = 4096;
        const BINS_PER_LOG_UNIT: f64 = 32.0;
        if self.ratios.len() <= MAX_UNPOOLED {
            return;
        }
        let mut bins: BTreeMap<i32, (f64, f64)> = BTreeMap::new();
        for &(rows, ratio) in &self.ratios {
            let bin = bins.entry((ratio.ln() * BINS_PER_LOG_UNIT).floor() as i32).or_default();
            *bin = (bin.0 + rows, bin.1 + rows * ratio.ln());
        }
        self.ratios = bins.into_values().map(|(rows, logs)| (rows, (logs / rows).exp())).collect();
    }

    /// Counts the second class, when each row's log-odds are its log likelihood ratio plus
    /// `offset`.
    pub fn count(&self, offset: f64) -> Count {
        let odds = offset.exp();
        let mut count = Count { mean: 0.0, variance: 0.0 };
        for &(rows, ratio) in &self.ratios {
            let not = 1.0 / (1.0 + ratio * odds);
            count.mean += rows * ratio * odds * not;
            count.variance += rows * ratio * odds * not * not;
        }
        count
    }

    /// Finds the offset at which the second class has this count, by Newton's method on its log-odds.
    pub fn offset_for(&self, wanted: f64) -> f64 {
        let log_odds = |count: f64| logit((count / self.rows).clamp(1e-9, 1.0 - 1e-9));
        let mut offset = 0.0;
        for _ in 0..30 {
            let Count { mean, variance } = self.count(offset);
            let slope = variance * self.rows / (mean * (self.rows - mean)).max(1e-300);
            let step =
                ((log_odds(wanted) - log_odds(mean)) / slope.clamp(1e-3, 1.0)).clamp(-2.0, 2.0);
            if step.abs() < 1e-6 {
                break;
            }
            offset = (offset + step).clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO);
        }
        offset
    }

    /// Newton's method from `start`, kept inside a bracket of the only peak.
    pub fn apparent(&self, Beta(first, second): Beta, start: f64) -> Apparent {
        let total = self.rows + first + second;
        let mut low = (second / (self.rows + first)).ln();
        let mut high = ((self.rows + second) / first).ln();
        let mut log_odds = start.clamp(low, high);
        let mut rounds_left = 100;
        loop {
            rounds_left -= 1;
            let (count, share) = (self.count(log_odds), sigmoid(log_odds));
            let slope = count.mean + second - total * share;
            let curvature = total * share * (1.0 - share) - count.variance;
            if slope * slope < 1e-8 * curvature || rounds_left == 0 {
                let variance = 1.0 / curvature.max(1e-3);
                let term = |&(rows, ratio): &(f64, f64)| rows * (share * ratio + 1.0 - share).ln();
                let likelihood: f64 = self.ratios.iter().map(term).sum();
                let prior =
                    first * (1.0 - share).ln() + second * share.ln() - ln_beta(first, second);
                let evidence = likelihood + prior + variance.ln() / 2.0;
                return Apparent { log_odds, variance, evidence, count };
            }
            *(if slope > 0.0 { &mut low } else { &mut high }) = log_odds;
            let (next, margin) = (log_odds + slope / curvature, (high - low) / 2.0);
            log_odds = if curvature > 0.0 && (next - log_odds).abs() < margin {
                next
            } else {
                low + margin
            };
        }
    }
}

/// Estimates the second class's share, by its median. Each part's calibration has a say in proportion
/// to its rows.
pub(super) fn belief(parts: &[&VersionSummary], watch: &dyn Watch) -> Result<Belief> {
    let group = Group::of_parts(parts);
    let flat = group.apparent(Beta::FLAT, 0.0);
    let (mut components, mut errors) = (Vec::with_capacity(2 * parts.len()), Errors::default());
    let mut group_variance = 0.0;
    for part in parts.iter().filter(|part| part.rows() > 0) {
        watch.check()?;
        let weight = part.rows() as f64 / group.rows;
        let [natural, shifted] = regimes(&group, &flat, part);
        // Not knowing which kind a group is of is an error of that group's own.
        let between = natural.share.weight
            * shifted.share.weight
            * (natural.share.mean - shifted.share.mean).powi(2);
        group_variance += weight * between;
        for Regime { share, rows, group } in [natural, shifted] {
            components.push(Component { weight: weight * share.weight, ..share });
            errors.rows += weight * share.weight * rows;
            group_variance += weight * share.weight * group;
        }
    }
    let (mixture, errors) =
        (Mixture(components), Errors { group: group_variance.sqrt(), ..errors });
    Ok(Belief::with_errors(1, mixture.quantile(0.5), mixture, group.rows, errors))
}

/// The errors that a calibration leads us to expect, in natural and in shifted groups.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedErrors {
    natural: Natural,
    /// The prior probability that a group is natural.
    natural_weight: f64,
    /// The standard deviations of the error in c, in a natural and in a shifted group.
    natural_error: f64,
    shifted_error: f64,
    /// The part of a natural group's error that is its own, and not the calibration's.
    drift: f64,
}

impl ExpectedErrors {
    pub fn of(calibration: &Calibration) -> Self {
        let (drift, std_error) = (calibration.drift, calibration.classes[1].log_odds_std_error);
        let unchecked = || Natural::unchecked(calibration);
        let (natural, natural_weight, natural_error, shifted_error) = match calibration.natural {
            _ if calibration.new_domains => {
                (unchecked(), format_1::NATURAL, format_1::DRIFT, home::DRIFT)
            }
            Some(natural) => (natural, home::NATURAL_IF_GROUPED, drift, std_error),
            None => (unchecked(), home::NATURAL_IF_UNGROUPED, drift.hypot(std_error), std_error),
        };
        Self { natural, natural_weight, natural_error, shifted_error, drift }
    }

    pub fn validate(&self) -> Result<()> {
        check_range(
            "a prior's probability of a natural group",
            self.natural_weight,
            1e-6..=1.0 - 1e-6,
        )?;
        for error in [self.natural_error, self.shifted_error, self.drift] {
            check_range("a prior's error", error, 0.0..=20.0)?;
        }
        self.natural.validate()
    }
}

/// The share under one kind of group, and the parts of its variance that are the rows' and the group's.
struct Regime {
    share: Component,
    rows: f64,
    group: f64,
}

/// The share if the group is natural, and if it is shifted.
fn regimes(group: &Group, flat: &Apparent, part: &VersionSummary) -> [Regime; 2] {
    let calibration = &part.calibration;
    let (errors, lost) = match part.priors().map(|priors| &priors.errors) {
        Some(ErrorModel::Regimes(errors)) => (*errors, [0.0; 2]),
        // Format 1 kept nothing of its flagged rows, so it scales each class by its false alarms.
        _ => {
            let mut false_alarms = calibration.false_alarms();
            let lost = std::array::from_fn(|_| false_alarms.next().unwrap_or(0.0));
            (ExpectedErrors::of(calibration), lost)
        }
    };
    let apparent = group.apparent(errors.natural.shares, flat.log_odds);
    let weight = sigmoid(logit(errors.natural_weight) + apparent.evidence - flat.evidence);
    let natural = group.count(errors.natural.offset(apparent.log_odds));
    let regime = |weight, count: Count, error: f64, drift: f64| {
        let rows = group.rows;
        let (first, second) = ((rows - count.mean) / (1.0 - lost[0]), count.mean / (1.0 - lost[1]));
        let mean = (second / (first + second)).clamp(0.0, 1.0);
        let binomial = mean * (1.0 - mean);
        let rounding = part.priors().map_or(0.0, |_| format_2::ROUNDING / rows);
        let set_aside = binomial * (mean * lost[0] + (1.0 - mean) * lost[1]) + rounding;
        // An error in every row's log-odds moves the count by that error times the count's variance.
        let sensitivity = (count.variance / rows).min(binomial);
        let (bias, sampling) = (error * sensitivity, (count.variance / rows + set_aside) / rows);
        let variance = sampling + bias * bias + calibration.blind_spot().powi(2);
        let group = (drift.min(error) * sensitivity).powi(2);
        Regime { share: Component::new(weight, mean, variance), rows: sampling, group }
    };
    [
        regime(weight, natural, errors.natural_error, errors.drift),
        regime(1.0 - weight, flat.shifted_count(), errors.shifted_error, 0.0),
    ]
}
