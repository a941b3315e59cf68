//! Fits a calibration to held-out rows. Every quantity starts from a cautious prior, so that few
//! rows or few groups give wide intervals and never an error.

mod groups;
mod rows;

use std::collections::BTreeMap;

use super::Calibration;
use super::calibration::Class;
use super::counting::proportion_variance;
use crate::opinion::Dirichlet;
use crate::support::error::within_limit;
use crate::support::watch::{Unwatched, Watch};
use crate::{Error, Result};

/// A row that the model was not trained on.
#[derive(Clone, Debug)]
pub struct LabeledRow {
    pub dirichlet: Dirichlet,
    pub ood: bool,
    pub class: usize,
    pub group: Option<u64>,
}

impl Calibration {
    pub fn fit(train_prior: &[f64], held_out: &[LabeledRow]) -> Result<Self> {
        Self::fit_watched(train_prior, held_out, &Unwatched)
    }

    pub fn fit_watched(
        train_prior: &[f64],
        held_out: &[LabeledRow],
        watch: &dyn Watch,
    ) -> Result<Self> {
        let mut calibration = Self::from_prior(train_prior)?;
        within_limit("the number of held-out rows", held_out.len(), u32::MAX as usize)?;
        held_out.iter().try_for_each(|row| calibration.count(row))?;
        calibration.new_domains = held_out.is_empty();
        let kept: Vec<&LabeledRow> = held_out.iter().filter(|row| !row.ood).collect();
        rows::fit(&mut calibration, &kept, watch)?;

        let mut groups = groups_of(held_out);
        calibration.groups = groups.len() as u32;
        groups.iter_mut().for_each(|group| group.retain(|row| !row.ood));
        groups.retain(|group| !group.is_empty());
        if !groups.is_empty() {
            groups::fit(&mut calibration, groups, watch)?;
        }
        Ok(calibration)
    }

    /// Pools further rows with the held-out ones, so that they can only narrow an interval. If the model
    /// errs otherwise on them, they are of another domain, and replace the held-out rows.
    pub(crate) fn updated(&self, rows: &[LabeledRow], watch: &dyn Watch) -> Result<Self> {
        /// Chance puts a difference this many standard errors from 0 in three cases of a thousand.
        const SURPRISE: f64 = 3.0;
        let ungrouped =
            Vec::from_iter(rows.iter().map(|row| LabeledRow { group: None, ..row.clone() }));
        let fresh = Self::fit_watched(&self.train_prior(), &ungrouped, watch)?;
        let accuracy = |of: &Self| {
            let hits: f64 = of.classes.iter().map(|class| f64::from(class.hits)).sum();
            (hits / of.kept().max(1.0), proportion_variance(hits, of.kept()))
        };
        let ((old, old_variance), (new, new_variance)) = (accuracy(self), accuracy(&fresh));
        let has_moved = |(old, new): (&Class, &Class)| {
            // With two classes, each offset is half of the change in log-odds.
            2.0 * (old.offset - new.offset).abs()
                > SURPRISE * old.log_odds_std_error.hypot(new.log_odds_std_error)
        };
        if self.new_domains
            || (old - new).abs() > SURPRISE * (old_variance + new_variance).sqrt()
            || self.classes.iter().zip(&fresh.classes).any(has_moved)
        {
            return Ok(fresh);
        }
        let weight = fresh.kept() / (self.kept() + fresh.kept()).max(1.0);
        let pooled = |(old, new): (&Class, &Class)| Class {
            prior: old.prior,
            offset: old.offset + weight * (new.offset - old.offset),
            log_odds_std_error: ((1.0 - weight) * old.log_odds_std_error)
                .hypot(weight * new.log_odds_std_error)
                .clamp(rows::MIN_STD_ERROR.min(old.log_odds_std_error), old.log_odds_std_error),
            kept: old.kept.saturating_add(new.kept),
            flagged: old.flagged.saturating_add(new.flagged),
            hits: old.hits.saturating_add(new.hits),
            false_hits: old.false_hits.saturating_add(new.false_hits),
        };
        let classes = self.classes.iter().zip(&fresh.classes).map(pooled).collect();
        let slope = self.slope + weight * (fresh.slope - self.slope);
        Ok(Self { classes, slope, ..self.clone() })
    }

    fn count(&mut self, row: &LabeledRow) -> Result<()> {
        let (classes, strengths) = (self.classes(), row.dirichlet.classes());
        if strengths != classes {
            return Err(Error::invalid("the number of strengths", classes, strengths));
        }
        let Some(own) = self.classes.get_mut(row.class) else {
            return Err(Error::invalid("a class", format!("below {classes}"), row.class));
        };
        if row.ood {
            own.flagged += 1;
            return Ok(());
        }
        own.kept += 1;
        match row.dirichlet.winner() {
            winner if winner == row.class => own.hits += 1,
            winner => self.classes[winner].false_hits += 1,
        }
        Ok(())
    }
}

/// The rows of each group, leaving out those that have none.
pub(super) fn groups_of(rows: &[LabeledRow]) -> Vec<Vec<&LabeledRow>> {
    let mut groups: BTreeMap<u64, Vec<&LabeledRow>> = BTreeMap::new();
    for row in rows {
        if let Some(group) = row.group {
            groups.entry(group).or_default().push(row);
        }
    }
    groups.into_values().collect()
}
