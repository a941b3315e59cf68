//! What is known about one label's share, and the ways to read it.

mod mixture;
mod table;

pub(super) use self::mixture::{Component, Mixture};
pub(super) use self::table::Table;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// The steps from 0 to 1 at which `density` is given.
const DENSITY_STEPS: usize = 1000;
const SPARKLINE_WIDTH: usize = 40;

/// The probability that an interval should hold: above 0 and below 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level(f64);

impl Level {
    pub const DEFAULT: Self = Self(0.95);

    pub fn new(level: f64) -> Result<Self> {
        if level > 0.0 && level < 1.0 {
            return Ok(Self(level));
        }
        Err(Error::invalid("level", "above 0 and below 1", level))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

#[derive(Clone, Debug)]
pub struct Posterior {
    estimate: Option<f64>,
    spread: Spread,
}

#[derive(Clone, Debug)]
enum Spread {
    Table(Table),
    Mixture(Mixture),
}

impl Posterior {
    /// Gives the posterior of a group that has no row to go by.
    pub(super) fn unknown() -> Self {
        Self { estimate: None, spread: Spread::Table(Table::uniform()) }
    }

    pub(super) fn tabulated(estimate: f64, table: Table) -> Self {
        Self { estimate: Some(estimate), spread: Spread::Table(table) }
    }

    pub(super) fn mixed(estimate: f64, mixture: Mixture) -> Self {
        Self { estimate: Some(estimate), spread: Spread::Mixture(mixture) }
    }

    pub(super) fn normal(mean: f64, variance: f64) -> Self {
        Self::mixed(mean.clamp(0.0, 1.0), Mixture::normal(mean, variance))
    }

    /// A table's variance is that of the normal curve with the same 95% interval.
    pub(super) fn variance(&self) -> f64 {
        match &self.spread {
            Spread::Table(table) => {
                let (lower, upper) = table.highest_density(0.95);
                ((upper - lower) / (2.0 * 1.959_964)).powi(2)
            }
            Spread::Mixture(mixture) => mixture.variance(),
        }
    }

    pub fn estimate(&self) -> Option<f64> {
        self.estimate
    }

    /// An interval with at least `level` of the mass, which always holds the estimate.
    pub fn interval(&self, level: Level) -> (f64, f64) {
        let Some(estimate) = self.estimate else { return (0.0, 1.0) };
        let tail = (1.0 - level.get()) / 2.0;
        let (lower, upper) = match &self.spread {
            Spread::Table(table) => table.highest_density(level.get()),
            Spread::Mixture(mixture) => (mixture.quantile(tail), mixture.quantile(1.0 - tail)),
        };
        (lower.min(estimate), upper.max(estimate))
    }

    /// The probability that this share exceeds `other`, the two being independent. A tie counts
    /// half.
    pub fn probability_greater(&self, other: &Self, watch: &dyn Watch) -> Result<f64> {
        const POINTS: usize = 1000;
        let at_least = |a: &Self, b: &Self| {
            let below = |i| {
                let share = a.quantile((i as f64 + 0.5) / POINTS as f64);
                watch.check().map(|()| if share >= 1.0 { 1.0 } else { b.cdf(share) })
            };
            (0..POINTS).map(below).sum::<Result<f64>>()
        };
        let lead = (at_least(self, other)? - at_least(other, self)?) / POINTS as f64;
        Ok(((1.0 + lead) / 2.0).clamp(0.0, 1.0))
    }

    /// Shares from 0 to 1, each with the mean density around it, so that even a posterior narrower
    /// than a step integrates to 1.
    pub fn density(&self) -> impl Iterator<Item = (f64, f64)> {
        let half = 0.5 / DENSITY_STEPS as f64;
        (0..=DENSITY_STEPS).map(move |i| {
            let share = i as f64 / DENSITY_STEPS as f64;
            let (from, to) = ((share - half).max(0.0), (share + half).min(1.0));
            (share, self.drawn_mass(from, to) / (to - from))
        })
    }

    /// The density as a row of bars, from a share of 0 on the left to 1 on the right. `bars`
    /// go from the lowest to the tallest.
    pub fn sparkline(&self, bars: &[char; 8]) -> String {
        let edge = |i: usize| i as f64 / SPARKLINE_WIDTH as f64;
        let masses: Vec<f64> =
            (0..SPARKLINE_WIDTH).map(|i| self.drawn_mass(edge(i), edge(i + 1))).collect();
        let tallest = masses.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let bar = |mass: &f64| bars[(mass / tallest * (bars.len() - 1) as f64).round() as usize];
        masses.iter().map(bar).collect()
    }

    /// For drawing, what lies beyond an end is folded back in, since a spike would hide the rest.
    fn drawn_mass(&self, from: f64, to: f64) -> f64 {
        let between = |from: f64, to: f64| (self.cdf(to) - self.cdf(from)).max(0.0);
        let inside = 1.0 - between(f64::NEG_INFINITY, -1.0) - between(2.0, f64::INFINITY);
        let folded = between(from, to) + between(-to, -from) + between(2.0 - to, 2.0 - from);
        folded / inside.max(f64::EPSILON)
    }

    fn cdf(&self, share: f64) -> f64 {
        match &self.spread {
            Spread::Table(table) => table.cdf(share),
            Spread::Mixture(mixture) => mixture.cdf(share),
        }
    }

    fn quantile(&self, mass: f64) -> f64 {
        match &self.spread {
            Spread::Table(table) => table.quantile(mass),
            Spread::Mixture(mixture) => mixture.quantile(mass),
        }
    }
}
