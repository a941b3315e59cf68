//! From a sketch to estimates, by the method asked for.

use std::str::FromStr;

use super::audit::require_sample_of;
use super::classic::{self, counting, implicit, multiclass, ppi};
use super::model::{Scope, Share};
use super::posterior::{Level, Posterior};
use super::sketch::Tier;
use super::versions::{Part, Sketch, describe};
use crate::support::error::{listed, quoted};
use crate::support::watch::Watch;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    /// The model of error, with all that labeled rows have shown.
    Auto,
    /// Keith and O'Connor's posterior, which takes the probabilities at face value.
    Implicit,
    /// Another name of `Auto`.
    Grouped,
    /// Classify and count: the share of rows in which the label wins.
    Cc,
    /// Probabilistic classify and count: the mean of the label's probability.
    Pcc,
    /// Adjusted classify and count: `Cc`, corrected by the error rates on held-out rows.
    Acc,
    /// PPI++, which needs an audit of the same table.
    Ppi,
}

impl Estimator {
    pub const ALL: [Self; 7] =
        [Self::Auto, Self::Implicit, Self::Grouped, Self::Cc, Self::Pcc, Self::Acc, Self::Ppi];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Implicit => "implicit",
            Self::Grouped => "grouped",
            Self::Cc => "cc",
            Self::Pcc => "pcc",
            Self::Acc => "acc",
            Self::Ppi => "ppi",
        }
    }

    /// Refuses a sketch that lacks what this method needs.
    pub(super) fn accept(self, sketch: &Sketch) -> Result<()> {
        if self == Self::Ppi {
            return sketch.require_audited_table();
        }
        let lacks_rates = |part: &&Part| self == Self::Acc && part.calibration.kept() == 0.0;
        sketch.parts().iter().find(lacks_rates).map_or(Ok(()), |part| {
            let owner = describe(part.origin.as_ref());
            Err(Error::unsuitable(
                format!(
                    "method \"acc\" needs a calibration on held-out rows, and {owner} has none"
                ),
                "Use method \"auto\", or call enn_calibrate() and score the rows again.",
            ))
        })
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

/// The rows to count.
pub enum Target {
    /// By default it is the positive label.
    Label(Option<String>),
    AnyOf(Vec<String>),
}

/// A share of a group, or its mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub label: String,
    /// This is `None` when every row was flagged as out of distribution.
    pub share: Option<f64>,
    pub lower: f64,
    pub upper: f64,
    pub rows: u64,
    pub ood: u64,
}

impl Sketch {
    /// Estimates the share of the rows that `target` names.
    pub fn estimate(
        &self,
        target: &Target,
        level: Level,
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Estimate> {
        let values = self.values_of(target)?;
        Ok(self.summary(&values, &self.posterior_of(&values, method, watch)?, level))
    }

    /// Estimates the share of every label. The shares sum to 1.
    pub fn estimates(
        &self,
        level: Level,
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Vec<Estimate>> {
        let labels = self.each_label();
        let posteriors = self.posteriors(&labels, method, watch)?;
        Ok(labels
            .iter()
            .zip(&posteriors)
            .map(|(values, own)| self.summary(values, own, level))
            .collect())
    }

    pub fn posterior(
        &self,
        label: Option<&str>,
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Posterior> {
        self.posterior_of(&self.values_of(&Target::Label(label.map(str::to_owned)))?, method, watch)
    }

    /// Estimates the rate behind the rows: the share that further rows would show.
    pub fn rate(&self, target: &Target, level: Level, watch: &dyn Watch) -> Result<Estimate> {
        if self.is_read_at_face_value() || self.rows() == 0 {
            return self.estimate(target, level, Estimator::Implicit, watch);
        }
        let values = self.values_of(target)?;
        Ok(self.summary(&values, &self.prediction(watch)?.of(&values).rate(), level))
    }

    /// Estimates the mean of the rows' labels, which must be numbers. The result has no label.
    pub fn mean(&self, level: Level, watch: &dyn Watch) -> Result<Estimate> {
        let numbers = self.labels().numbers(&self.owner())?;
        let least = numbers.iter().copied().fold(f64::MAX, f64::min);
        let range = numbers.iter().map(|it| it - least).fold(f64::MIN_POSITIVE, f64::max);
        let values = Vec::from_iter(numbers.iter().map(|it| (it - least) / range));
        let found = self.summary(&[], &self.posterior_of(&values, Estimator::Auto, watch)?, level);
        let number = |value: f64| least + value * range;
        Ok(Estimate {
            share: found.share.map(number),
            lower: number(found.lower),
            upper: number(found.upper),
            ..found
        })
    }

    /// Gives 1 for each class that `target` names, and 0 for the others.
    pub(super) fn values_of(&self, target: &Target) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.labels().len()];
        match target {
            Target::Label(label) => values[self.class_of(label.as_deref())?] = 1.0,
            Target::AnyOf(labels) if labels.is_empty() => {
                return Err(Error::invalid("label", "at least one label", "an empty array"));
            }
            Target::AnyOf(labels) => {
                for label in labels {
                    values[self.class_of(Some(label))?] = 1.0;
                }
            }
        }
        Ok(values)
    }

    pub(super) fn each_label(&self) -> Vec<Vec<f64>> {
        let classes = 0..self.labels().len();
        classes
            .clone()
            .map(|class| classes.clone().map(|k| f64::from(k == class)).collect())
            .collect()
    }

    fn summary(&self, values: &[f64], posterior: &Posterior, level: Level) -> Estimate {
        let (lower, upper) = posterior.interval(level);
        let names =
            self.labels().iter().zip(values).filter(|it| *it.1 > 0.0).map(|it| it.0.as_str());
        let label = Vec::from_iter(names).join(", ");
        Estimate {
            label,
            share: posterior.estimate(),
            lower,
            upper,
            rows: self.rows(),
            ood: self.ood(),
        }
    }

    fn posterior_of(
        &self,
        values: &[f64],
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Posterior> {
        Ok(self.posteriors(&[values.to_vec()], method, watch)?.swap_remove(0))
    }

    /// Gives the posterior of the mean of each list of values.
    pub(super) fn posteriors(
        &self,
        wanted: &[Vec<f64>],
        method: Estimator,
        watch: &dyn Watch,
    ) -> Result<Vec<Posterior>> {
        method.accept(self)?;
        let kept = || self.totals(&[Tier::Kept]);
        let classes = match (method, &self.adjustment) {
            (Estimator::Ppi, Some(adjustment)) => {
                ppi::posteriors(&self.totals(&Tier::ALL), &adjustment.table)
            }
            _ if self.rows() == 0 => return Ok(vec![Posterior::unknown(); wanted.len()]),
            (Estimator::Auto | Estimator::Grouped, _) if !self.is_read_at_face_value() => {
                return Ok(self
                    .shares(wanted, watch)?
                    .into_iter()
                    .map(Share::among_rows)
                    .collect());
            }
            (Estimator::Cc, _) => counting::cc(&kept()),
            (Estimator::Pcc, _) => counting::pcc(&kept()),
            (Estimator::Acc, _) => counting::acc(self, &kept()),
            _ => {
                let (kept, strata) =
                    (kept(), self.parts().iter().flat_map(|it| it.rows.strata(Tier::Kept)));
                let strata =
                    strata.map(|(unit, stratum)| (unit * kept.weight / kept.squares, stratum));
                match self.labels().len() {
                    2 => implicit::posteriors(strata),
                    classes => multiclass::posteriors(strata, classes, watch)?,
                }
            }
        };
        Ok(wanted.iter().map(|values| classic::combined(&classes, values)).collect())
    }

    pub(super) fn shares(&self, wanted: &[Vec<f64>], watch: &dyn Watch) -> Result<Vec<Share>> {
        let prediction = self.prediction(watch)?;
        wanted.iter().map(|values| watch.check().map(|()| prediction.of(values))).collect()
    }

    /// An audit of only checked rows can just tell whether they might be a random sample of the sketch's.
    fn require_audited_table(&self) -> Result<()> {
        let adjustment = self.adjustment.as_ref().ok_or_else(|| {
            Error::unsuitable(
                "method \"ppi\" needs an audit, and the sketch has none",
                "Call enn_adjust() first.",
            )
        })?;
        let (table, rows) = (&adjustment.table, self.totals(&Tier::ALL));
        let may_be_the_table = !table.has_unchecked_rows()
            && rows.rows >= table.checked.rows
            && require_sample_of(self, &table.checked).is_ok();
        if rows.rows > 0
            && (adjustment.scope == Scope::WholeTable || table.is(&rows) || may_be_the_table)
        {
            return Ok(());
        }
        Err(Error::unsuitable(
            format!(
                "method \"ppi\" is valid only for the table that the audit was drawn from, and this sketch of {} \
                 rows is of another",
                rows.rows
            ),
            "Use method \"auto\" for a part of the table. If the table has only grown, give enn_adjust() \
             whole_table => true.",
        ))
    }
}
