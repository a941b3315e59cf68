//! From a sketch to estimates, by the method asked for.

use std::str::FromStr;

use statrs::function::erf::erf_inv;

use super::belief::Belief;
use super::sketch::describe;
use super::summary::VersionSummary;
use super::{Posterior, Sketch, counting, implicit, multiclass};
use crate::support::error::{listed, quoted};
use crate::support::watch::Watch;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    /// The best that the calibration supports, with the model's own uncertainty in the interval.
    Auto,
    /// Keith and O'Connor's posterior, which takes the probabilities at face value.
    Implicit,
    /// `Auto`, but only for a model that was calibrated on labeled groups.
    Grouped,
    /// Classify and count: the share of rows in which the label wins.
    Cc,
    /// Probabilistic classify and count: the mean of the label's probability.
    Pcc,
    /// Adjusted classify and count: `Cc`, corrected by the error rates on held-out rows.
    Acc,
}

impl Estimator {
    pub const ALL: [Self; 6] =
        [Self::Auto, Self::Implicit, Self::Grouped, Self::Cc, Self::Pcc, Self::Acc];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Implicit => "implicit",
            Self::Grouped => "grouped",
            Self::Cc => "cc",
            Self::Pcc => "pcc",
            Self::Acc => "acc",
        }
    }

    /// Refuses a part whose calibration lacks what this method needs.
    pub(super) fn accept(self, part: &VersionSummary) -> Result<()> {
        let needs = match self {
            Self::Grouped if !part.calibration.has_groups() => "labeled groups",
            Self::Acc if part.calibration.kept() == 0.0 => "held-out rows",
            _ => return Ok(()),
        };
        let (method, owner) = (self.name(), describe(part.origin.as_ref()));
        Err(Error::unsuitable(
            format!("method \"{method}\" needs a calibration on {needs}, and {owner} has none"),
            "Use method \"auto\", or call enn_calibrate() and score the rows again.",
        ))
    }
}

impl FromStr for Estimator {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|method| method.name() == name).ok_or_else(|| {
            let names = listed(&Self::ALL.map(Self::name));
            Error::invalid("method", format!("one of {names}"), quoted(name))
        })
    }
}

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

    /// How many standard deviations a normal interval of this level reaches to each side.
    pub(super) fn deviations(self) -> f64 {
        std::f64::consts::SQRT_2 * erf_inv(self.0)
    }
}

/// One label's share of a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub label: String,
    /// This is `None` when every row was set aside as out of distribution.
    pub share: Option<f64>,
    pub lower: f64,
    pub upper: f64,
    pub rows: u64,
    pub ood: u64,
}

impl Sketch {
    /// Estimates the share of `label`, which is the positive label by default.
    pub fn estimate(
        &self,
        label: Option<&str>,
        level: Level,
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Estimate> {
        let class = self.class_of(label)?;
        Ok(self.summary(class, &self.posteriors(method, watch)?[class], level))
    }

    /// Estimates the share of every label. The shares sum to 1.
    pub fn estimates(
        &self,
        level: Level,
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Vec<Estimate>> {
        let posteriors = self.posteriors(method, watch)?;
        Ok(posteriors.iter().enumerate().map(|(k, own)| self.summary(k, own, level)).collect())
    }

    pub fn posterior(
        &self,
        label: Option<&str>,
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Posterior> {
        let class = self.class_of(label)?;
        Ok(self.posteriors(method, watch)?.swap_remove(class))
    }

    /// Estimates the rate of `label` behind the rows: the share that further rows would show.
    pub fn rate(&self, label: Option<&str>, level: Level, watch: &dyn Watch) -> Result<Estimate> {
        if self.is_read_at_face_value() {
            return self.estimate(label, level, Estimator::Implicit, watch);
        }
        let class = self.class_of(label)?;
        let belief = self.beliefs(watch)?.into_iter().nth(class);
        Ok(self.summary(class, &belief.map_or_else(Posterior::unknown, Belief::rate), level))
    }

    /// Estimates the share of every label by PPI++, which needs an audit of the same table.
    pub fn prediction_powered(&self, level: Level) -> Result<Vec<Estimate>> {
        let adjustment = self.adjustment().ok_or_else(|| {
            Error::unsuitable(
                "method \"ppi\" needs an audit, and the sketch has none",
                "Call enn_adjust() first.",
            )
        })?;
        Ok(adjustment
            .ppi(self)?
            .iter()
            .enumerate()
            .map(|(k, own)| self.summary(k, own, level))
            .collect())
    }

    /// Without a model or an audit there is nothing to calibrate, and nothing to doubt.
    pub(super) fn is_read_at_face_value(&self) -> bool {
        !self.has_model() && self.adjustment().is_none()
    }

    fn summary(&self, class: usize, posterior: &Posterior, level: Level) -> Estimate {
        let (lower, upper) = posterior.interval(level);
        let (label, share) = (self.labels()[class].clone(), posterior.estimate());
        Estimate { label, share, lower, upper, rows: self.rows(), ood: self.ood() }
    }

    fn posteriors(&self, method: Estimator, watch: &dyn Watch) -> Result<Vec<Posterior>> {
        self.parts().iter().try_for_each(|part| method.accept(part))?;
        if self.rows() == 0 {
            return Ok(vec![Posterior::unknown(); self.labels().len()]);
        }
        match method {
            Estimator::Cc => Ok(counting::cc(self)),
            Estimator::Pcc => Ok(counting::pcc(self)),
            Estimator::Acc => Ok(counting::acc(self)),
            Estimator::Auto if self.is_read_at_face_value() => self.at_face_value(watch),
            Estimator::Implicit => self.at_face_value(watch),
            Estimator::Auto | Estimator::Grouped => {
                Ok(self.beliefs(watch)?.into_iter().map(Belief::share).collect())
            }
        }
    }

    fn at_face_value(&self, watch: &dyn Watch) -> Result<Vec<Posterior>> {
        let parts = Vec::from_iter(self.parts());
        if self.labels().len() > 2 {
            return multiclass::implicit(&multiclass::cells(&parts), self.labels().len(), watch);
        }
        let histograms = parts.iter().filter_map(|part| part.histogram());
        Ok(both(implicit::posterior(&Vec::from_iter(histograms.flat_map(|it| it.cells())))))
    }
}

/// The posteriors of two classes, from that of the second.
fn both(second: Posterior) -> Vec<Posterior> {
    vec![second.mirrored(), second]
}
