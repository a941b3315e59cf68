//! What a model's labeled rows say about its use for counting.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::opinion::{Dirichlet, MAX_CLASSES};
use crate::{Error, Result};

/// A row that the model was not trained on.
#[derive(Clone, Debug)]
pub struct LabeledRow {
    pub dirichlet: Dirichlet,
    pub ood: bool,
    pub class: usize,
    pub group: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    prior: Vec<f64>,
    rows: usize,
    groups: usize,
    new_domains: bool,
}

impl Calibration {
    /// For a model with no held-out rows.
    pub fn from_prior(train_prior: &[f64]) -> Result<Self> {
        if !(2..=MAX_CLASSES).contains(&train_prior.len()) {
            return Err(Error::invalid("the number of classes", "2 to 1000", train_prior.len()));
        }
        if let Some(share) = train_prior.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            return Err(Error::invalid("a training prior", "from 0 to 1", share));
        }
        Ok(Self { prior: train_prior.to_vec(), rows: 0, groups: 0, new_domains: false })
    }

    pub fn fit(train_prior: &[f64], held_out: &[LabeledRow]) -> Result<Self> {
        let groups: BTreeSet<u64> = held_out.iter().filter_map(|row| row.group).collect();
        Ok(Self { rows: held_out.len(), groups: groups.len(), ..Self::from_prior(train_prior)? })
    }

    pub fn classes(&self) -> usize {
        self.prior.len()
    }

    pub fn has_groups(&self) -> bool {
        self.groups > 0
    }

    /// For a model that will meet kinds of text on which it was not calibrated.
    pub fn allow_for_new_domains(self) -> Self {
        Self { new_domains: true, ..self }
    }
}
