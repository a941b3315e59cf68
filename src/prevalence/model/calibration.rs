//! What a version of a model knows of its own errors. It is in the version's manifest, and travels with every
//! sketch, so that a sketch can be read without the model.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::fit::Fit;
use super::predict::Errors;
use super::prior::PriorChoice;
use super::update::{LabeledTable, update};
use crate::opinion::{Dirichlet, Fingerprint, one_per_class};
use crate::prevalence::math::{check_range, winner};
use crate::prevalence::sketch::groups::Groups;
use crate::prevalence::sketch::sample::{CheckedRow, Sample};
use crate::prevalence::sketch::{Scale, Summary, Weight};
use crate::support::bounded;
use crate::support::error::within_limit;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// A calibration remembers this many of its rows.
const REMEMBERED_ROWS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Calibration {
    pub(in crate::prevalence) scale: Scale,
    #[serde(deserialize_with = "one_per_class")]
    pub(in crate::prevalence) held_out: Vec<HeldOut>,
    /// Whether labeled groups have informed the fit.
    pub(crate) has_groups: bool,
    pub(in crate::prevalence) prior: PriorChoice,
    pub(in crate::prevalence) fit: Option<Box<Fit>>,
    /// The smallest hashes of the rows that `enn_calibrate` used, by which an audit knows them again.
    #[serde(deserialize_with = "remembered")]
    pub(in crate::prevalence) used_rows: Vec<u32>,
}

fn remembered<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<u32>, D::Error> {
    bounded::list(list, "the number of remembered rows", REMEMBERED_ROWS)
}

/// The counts of one class among the labeled rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeldOut {
    /// Its rows that were in distribution, and those that were flagged.
    pub kept: u32,
    pub flagged: u32,
    /// The true and the false positives among the kept rows.
    pub hits: u32,
    pub false_hits: u32,
}

/// A row that the model was not trained on.
#[derive(Clone, Debug)]
pub struct LabeledRow {
    pub dirichlet: Dirichlet,
    pub ood: bool,
    pub class: usize,
    pub group: Option<u64>,
}

impl Calibration {
    /// Makes the calibration of a model that nothing has validated.
    pub fn from_prior(train_prior: &[f64]) -> Result<Self> {
        let (scale, held_out) =
            (Scale::new(train_prior)?, vec![HeldOut::default(); train_prior.len()]);
        let (prior, used_rows) = (PriorChoice::Unvalidated, Vec::new());
        Ok(Self { scale, held_out, has_groups: false, prior, fit: None, used_rows })
    }

    /// Validates a model on the rows that its training held out.
    pub fn fit(train_prior: &[f64], held_out: &[LabeledRow], watch: &dyn Watch) -> Result<Self> {
        let mut start = Self::from_prior(train_prior)?;
        if !held_out.is_empty() {
            start.prior = PriorChoice::OwnDomain;
        }
        Ok(Self { used_rows: Vec::new(), ..start.updated(held_out, watch)? })
    }

    /// Gives the calibration after further labeled rows.
    pub fn updated(&self, rows: &[LabeledRow], watch: &dyn Watch) -> Result<Self> {
        /// This many rows give the error rates of method `acc` by themselves.
        const ROWS_TO_REPLACE: usize = 400;
        within_limit("the number of labeled rows", rows.len(), i32::MAX as usize)?;
        if rows.is_empty() {
            return Ok(self.clone());
        }
        let (classes, mut new) = (self.classes(), self.clone());
        if rows.len() >= ROWS_TO_REPLACE || self.kept() + self.flagged() > f64::from(i32::MAX) {
            new.held_out.fill(HeldOut::default());
        }
        let (mut summary, mut groups, mut sample) =
            (Summary::default(), Groups::default(), Sample::default());
        for row in rows {
            watch.check()?;
            new.count(row)?;
            let (alpha, group) = (row.dirichlet.alpha(), row.group.unwrap_or(0));
            summary.add(&self.scale, alpha, row.ood, Weight::ONE);
            groups.add(group, (!row.ood).then(|| self.scale.log_odds(alpha)).as_deref(), classes);
            sample.add(CheckedRow::new(alpha, row.ood, row.class, group, Weight::ONE), 1);
        }
        let table =
            LabeledTable { parts: vec![(&summary, &self.scale)], groups: &groups, sample: &sample };
        let earlier = self.fit_before(&sample);
        let fit = update(self.prior.get(), earlier, &table, watch)?.site;
        if classes > 2 {
            let (pooled, shares) = (fit.pooled(), fit.shares());
            new.scale.slope = pooled[0][2].clamp(0.05, 3.0);
            for (class, prior) in self.scale.train_prior.iter().enumerate() {
                let offset = pooled[class][0] + new.scale.slope * prior.ln() - shares[class].ln();
                new.scale.offsets[class] = offset.clamp(-30.0, 30.0);
            }
        }
        new.has_groups = self.has_groups && earlier.is_some() || groups.count() > 1;
        new.used_rows = self.hashes(&sample).into_iter().take(REMEMBERED_ROWS).collect();
        Ok(Self { fit: Some(Box::new(fit)), ..new })
    }

    fn count(&mut self, row: &LabeledRow) -> Result<()> {
        let (classes, strengths) = (self.classes(), row.dirichlet.classes());
        if strengths != classes {
            return Err(Error::invalid("the number of strengths", classes, strengths));
        }
        let Some(own) = self.held_out.get_mut(row.class) else {
            return Err(Error::invalid("a class", format!("below {classes}"), row.class));
        };
        if row.ood {
            own.flagged += 1;
            return Ok(());
        }
        own.kept += 1;
        match row.dirichlet.winner() {
            winner if winner == row.class => own.hits += 1,
            winner => self.held_out[winner].false_hits += 1,
        }
        Ok(())
    }

    /// A row is known by its class and by the lead of its winner, which a new flag does not change.
    fn hashes(&self, sample: &Sample) -> BTreeSet<u32> {
        const STEPS: f64 = 2048.0;
        let hash = |(row, _): (&CheckedRow, f64)| {
            let mut logs = Vec::from_iter(self.scale.likelihoods(&row.alpha()).map(f64::ln));
            let top = winner(&logs);
            let lead = logs.swap_remove(top) - logs[winner(&logs)];
            let content =
                [row.class as u64, top as u64, (lead * STEPS) as u64].map(u64::to_le_bytes);
            u64::from_le_bytes(Fingerprint::of(content.as_flattened()).0) as u32
        };
        sample.rows().map(hash).collect()
    }

    /// Gives the fit that an update by these rows starts from. It has none if the fit has used the same rows,
    /// which would then count twice.
    pub(in crate::prevalence) fn fit_before(&self, sample: &Sample) -> Option<&Fit> {
        let hashes = if self.used_rows.is_empty() { BTreeSet::new() } else { self.hashes(sample) };
        let shared = self.used_rows.iter().filter(|hash| hashes.contains(hash)).count();
        self.fit.as_deref().filter(|_| 4 * shared <= self.used_rows.len())
    }

    pub(in crate::prevalence) fn errors(&self) -> Errors<'_> {
        self.fit.as_deref().map_or(Errors::Unmeasured, Errors::OfSite)
    }

    pub fn classes(&self) -> usize {
        self.scale.classes()
    }

    /// Whether the class seems to have had a single row in all, so that it was a stray label.
    #[cfg(feature = "pg")]
    pub(crate) fn had_one_row(&self, class: usize) -> bool {
        let (own, prior) = (&self.held_out[class], self.scale.train_prior[class]);
        let held_out = self.kept() + self.flagged();
        let is_rare = prior * (self.classes() as f64) < 0.5 && prior * 9.0 * held_out < 13.0;
        held_out > 0.0 && own.kept.saturating_add(own.flagged) <= 1 && own.hits == 0 && is_rare
    }

    /// The share of the held-out rows that were flagged, if there were any.
    pub(crate) fn false_alarm_rate(&self) -> Option<f64> {
        (self.kept() > 0.0).then(|| self.flagged() / (self.flagged() + self.kept()))
    }

    /// Counts the held-out rows that were in distribution.
    pub(in crate::prevalence) fn kept(&self) -> f64 {
        self.held_out.iter().map(|class| f64::from(class.kept)).sum()
    }

    fn flagged(&self) -> f64 {
        self.held_out.iter().map(|class| f64::from(class.flagged)).sum()
    }

    pub(in crate::prevalence) fn validate(&self) -> Result<()> {
        self.scale.validate()?;
        let (classes, kept) = (self.classes() as f64, self.kept());
        check_range(
            "the number of counted classes",
            self.held_out.len() as f64,
            classes..=classes,
        )?;
        for class in &self.held_out {
            check_range("a class's hits", class.hits.into(), 0.0..=class.kept.into())?;
            check_range(
                "a class's false hits",
                class.false_hits.into(),
                0.0..=kept - f64::from(class.kept),
            )?;
        }
        self.prior.get().validate()?;
        self.fit.iter().try_for_each(|fit| fit.validate(self.classes()))
    }
}

impl Serialize for Calibration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Calibration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let calibration = Self::deserialize(deserializer)?;
        calibration.validate().map_err(de::Error::custom)?;
        Ok(calibration)
    }
}
