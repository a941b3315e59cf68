//! Fits a calibration to held-out rows. Every quantity starts from a cautious prior, so that few
//! rows or few groups give wide intervals and never an error.

mod groups;
mod rows;

use std::collections::BTreeMap;

use super::Calibration;
use crate::error::within_limit;
use crate::opinion::Dirichlet;
use crate::watch::{Unwatched, Watch};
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
