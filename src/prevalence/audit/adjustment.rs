//! What an audit has learned, in the form that an adjusted sketch carries.

use serde::{Deserialize, Serialize};

use super::ppi::CheckedSums;
use super::residuals::Residuals;
use super::{Audit, site_fit};
use crate::opinion::{Fingerprint, Labels, Origin, one_per_class};
use crate::prevalence::calibrated::largest;
use crate::prevalence::flagged::{FlagPrior, TIERS, tier_of};
use crate::prevalence::priors::ErrorModel;
use crate::prevalence::site::SitePrior;
use crate::prevalence::sketch::describe;
use crate::prevalence::stored::one_per_part;
use crate::prevalence::summary::{MAX_ROWS, Tally, VersionSummary};
use crate::prevalence::{NewSite, Sketch};
use crate::support::watch::Watch;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adjustment {
    /// The versions that scored the audit's rows, and the weights that they share.
    #[serde(deserialize_with = "one_per_part")]
    origins: Vec<Option<Origin>>,
    weights: Option<Fingerprint>,
    pub(in crate::prevalence) table: AuditedTable,
    #[serde(deserialize_with = "one_per_class")]
    pub(super) sums: Vec<CheckedSums>,
    pub(in crate::prevalence) flags: FlagPrior,
    pub(in crate::prevalence) correction: Correction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(in crate::prevalence) enum Correction {
    /// The site's errors as the checked rows have updated them, for one group and for the whole table.
    /// The latter's fit leaves out the means of the groups, which a sketch of them all has lost.
    Site { groups: Box<SitePrior>, table: Box<SitePrior> },
    /// The mistakes among the checked rows, for a model on its own domain or of many classes.
    Residuals(Residuals),
}

/// The totals of the table that an audit was drawn from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::prevalence) struct AuditedTable {
    /// These include the flagged rows.
    #[serde(deserialize_with = "one_per_class")]
    pub(super) tallies: Vec<Tally>,
    largest_group: u64,
    /// Whether the audit was given the rows that were not checked.
    is_complete: bool,
}

impl AuditedTable {
    pub(super) fn rows(&self) -> u64 {
        Tally::rows(&self.tallies)
    }

    /// Gives the part of a group's own variance that a sketch has. The audit has measured the whole
    /// table, groups' errors and all, and those errors average out over a sketch of several groups.
    pub fn apartness(&self, sketch: &Sketch) -> f64 {
        let Some(tallies) = sketch.tallies_of_all_rows() else { return 1.0 };
        let is_within =
            tallies.iter().zip(&self.tallies).all(|(own, all)| own.wins() <= all.wins());
        if tallies != self.tallies && !(self.is_complete && is_within) {
            return 1.0;
        }
        let rows = Tally::rows(&tallies).max(1) as f64;
        (1.0 - rows / self.rows() as f64).max(0.0) * (self.largest_group as f64 / rows).min(1.0)
    }
}

impl Audit {
    /// Fits the model's errors to the checked rows. It gives `None` if there are none.
    pub fn adjustment(&self, watch: &dyn Watch) -> Result<Option<Adjustment>> {
        let parts = Vec::from_iter(self.totals.parts());
        let Some(((main, priors), tallies)) = (largest(&parts))
            .and_then(|main| Some((main, main.priors()?)))
            .zip(self.totals.tallies_of_all_rows())
            .filter(|_| self.sample.count() > 0.0)
        else {
            return Ok(None);
        };
        let (mut kept, mut flagged) = (0.0, [0.0; TIERS]);
        for (row, times) in self.sample.rows() {
            *(if row.is_flagged { &mut flagged[tier_of(&row.alpha())] } else { &mut kept }) +=
                times;
        }
        let flags = priors.flags.after_checking(kept, flagged);
        let correction = match &priors.errors {
            ErrorModel::Site(prior) => site_fit::fit(self, main, prior, watch)?,
            _ => Correction::Residuals(Residuals::fit(self, main, watch)?),
        };
        let is_complete = Tally::rows(&tallies) > self.sums.iter().map(|sums| sums.rows).sum();
        Ok(Some(Adjustment {
            origins: parts.iter().map(|part| part.origin.clone()).collect(),
            weights: main.weights(),
            table: AuditedTable { tallies, largest_group: self.groups.largest(), is_complete },
            sums: self.sums.clone(),
            flags,
            correction,
        }))
    }
}

impl Adjustment {
    #[cfg(feature = "pg")]
    pub(in crate::prevalence) fn origins(&self) -> &[Option<Origin>] {
        &self.origins
    }

    pub(super) fn checked_rows(&self) -> u64 {
        self.sums.iter().map(|sums| sums.rows).sum()
    }

    /// Gives the priors for further groups of the audited site, if the model has two classes and was
    /// new to it.
    pub fn site(&self) -> Option<NewSite> {
        let Correction::Site { groups, .. } = &self.correction else { return None };
        Some(NewSite { errors: (**groups).clone(), flags: self.flags })
    }

    /// Refuses rows whose errors may not be those that the audit saw.
    pub(in crate::prevalence) fn accept(&self, part: &VersionSummary) -> Result<()> {
        let has_weights = self.weights.is_some() && part.weights() == self.weights;
        let (difference, hint) = match self.correction {
            _ if self.origins.contains(&part.origin) => return Ok(()),
            Correction::Site { .. } if has_weights => return Ok(()),
            _ if has_weights => {
                ("another calibration", "Give both one version with enn_recalibrate().")
            }
            _ => ("other weights", "Audit the opinions that the sketch was made from."),
        };
        let (audited, own) = (describe(self.origins[0].as_ref()), describe(part.origin.as_ref()));
        let problem =
            format!("the audit is of {audited}, and the sketch of {own}, which has {difference}");
        Err(Error::unsuitable(problem, hint))
    }

    /// Checks an adjustment that came from outside.
    pub(in crate::prevalence) fn validate(&self, labels: &Labels) -> Result<()> {
        let (classes, rows) = (labels.len(), self.table.rows());
        let checked = CheckedSums::validate(&self.sums, classes)?;
        let is_possible = !self.origins.is_empty()
            && self.table.tallies.len() == classes
            && (checked.max(1)..=MAX_ROWS).contains(&rows)
            && checked > 0
            && self.table.tallies.iter().all(|tally| tally.can_be_of(rows));
        self.flags.validate()?;
        match &self.correction {
            Correction::Site { groups, table } if is_possible && classes == 2 => {
                groups.validate().and_then(|()| table.validate())
            }
            Correction::Residuals(residuals) if is_possible => residuals.validate(classes),
            _ => Err(Error::malformed("adjustment", format!("it cannot be of {classes} classes"))),
        }
    }
}
