//! What labeled rows have shown of a reader's errors.

use serde::{Deserialize, Serialize};

use super::flags::FlagOdds;
use super::gaussian::{Gaussian, Local, validate_means};
use crate::Result;
use crate::opinion::one_per_class;
use crate::prevalence::math::check_range;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fit {
    /// The coefficients of a natural group, whose texts move with its shares.
    pub coefficients: Gaussian,
    pub context: Context,
    /// The scale of a group's own error.
    pub drift: f64,
    /// The coefficients of all the site's rows together, and the shares that they give. A shifted group
    /// differs from those rows in its shares alone.
    #[serde(deserialize_with = "one_per_class")]
    pub pooled: Vec<[f32; 5]>,
    #[serde(deserialize_with = "one_per_class")]
    pub shares: Vec<f32>,
    /// The probability that a group is shifted, before its rows are seen.
    pub shifted: f64,
    /// The shares of natural groups follow a Dirichlet distribution of this many pseudo-rows.
    pub concentration: f64,
    /// The effective number of labeled rows behind all this.
    pub labeled: f64,
    pub flags: FlagOdds,
}

/// How far a natural group's offsets follow its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    /// Labeled groups have shown d. These are the usual mean log-odds, from which m is measured.
    Centre(#[serde(deserialize_with = "one_per_class")] Vec<f32>),
    /// Otherwise the offsets are this part of those that a shifted group would have.
    Damping(f64),
}

impl Context {
    /// It is set by judgement, and `make bench BENCH=prevalence` checks it.
    pub const UNMEASURED: Self = Self::Damping(0.4);

    /// Gives m for `rows` rows with these mean log-odds. It is empty if d was not measured.
    pub fn of(&self, mean_log_odds: &[f64], rows: f64) -> Vec<f64> {
        /// A group's own rows are joined by this many usual ones.
        const USUAL_ROWS: f64 = 5.0;
        let Self::Centre(centre) = self else { return Vec::new() };
        let own =
            |(mean, &centre): (&f64, &f32)| (mean - f64::from(centre)) * rows / (rows + USUAL_ROWS);
        mean_log_odds.iter().zip(centre).map(own).collect()
    }

    pub fn damping(&self) -> f64 {
        if let Self::Damping(damping) = self { *damping } else { 0.0 }
    }
}

impl Fit {
    /// Until groups are labeled, each class has this many pseudo-rows in the concentration.
    pub const ROWS_OF_A_CLASS: f64 = 1.5;

    pub fn pooled(&self) -> Vec<Local> {
        self.pooled.iter().map(|mean| mean.map(f64::from).into()).collect()
    }

    pub fn shares(&self) -> Vec<f64> {
        self.shares.iter().copied().map(f64::from).collect()
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        let each_class = |name, values: &[f32], range: std::ops::RangeInclusive<f64>| {
            check_range(
                "a number of classes",
                values.len() as f64,
                classes as f64..=classes as f64,
            )?;
            values.iter().try_for_each(|&value| check_range(name, value.into(), range.clone()))
        };
        self.coefficients.validate(classes)?;
        validate_means(self.pooled().iter().map(Local::as_slice), classes)?;
        each_class("a class's share", &self.shares, 1e-15..=1.0)?;
        match &self.context {
            Context::Centre(centre) => each_class("a mean of log-odds", centre, -1e3..=1e3)?,
            Context::Damping(damping) => check_range("a damping", *damping, 0.0..=2.0)?,
        }
        check_range("a calibration's drift", self.drift, 1e-3..=10.0)?;
        check_range("the probability of a shifted group", self.shifted, 0.0..=0.999)?;
        check_range("a calibration's pseudo-rows", self.concentration, 1e-3..=1e6)?;
        check_range("a number of labeled rows", self.labeled, 0.0..=1e15)?;
        self.flags.validate()
    }
}
