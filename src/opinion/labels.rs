//! The names of a model's classes.

use std::collections::HashSet;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::dirichlet::one_per_class;
use super::{MAX_CLASSES, spelling};
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

pub const MAX_LABEL_BYTES: usize = 1000;

/// At least two distinct names, in the order of the strengths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Labels(Vec<String>);

impl Labels {
    /// Makes the labels `1`, `2` and so on, for an opinion that no model made.
    pub fn numbered(classes: usize) -> Result<Self> {
        (1..=classes).map(|class| class.to_string()).collect::<Vec<_>>().try_into()
    }

    /// Finds the class of `label`, however it is spelled. `owner` says whose labels these are, as in
    /// `model "reviews"`.
    pub fn class_of(&self, label: &str, owner: &str) -> Result<usize> {
        spelling::find(self, label).ok_or_else(|| Error::UnknownLabel {
            owner: owner.to_owned(),
            label: label.to_owned(),
            labels: self.0.clone(),
        })
    }

    /// Reads the labels as numbers, such as stars.
    pub fn numbers(&self, owner: &str) -> Result<Vec<f64>> {
        let number = |label: &String| {
            label.trim().parse().ok().filter(|it: &f64| it.abs() < 1e100).ok_or_else(|| {
                Error::unsuitable(
                    format!("{owner} has the label {}, which is not a number", quoted(label)),
                    "Use a model whose labels are numbers, or ask for the share of a label.",
                )
            })
        };
        self.iter().map(number).collect()
    }

    /// Whether a table's cell holds no label, but a blank, a word for a missing value or a heading.
    pub fn is_absent(&self, cell: &str) -> bool {
        spelling::find(self, cell).is_none() && spelling::names_no_label(cell)
    }
}

impl TryFrom<Vec<String>> for Labels {
    type Error = Error;

    fn try_from(names: Vec<String>) -> Result<Self> {
        if names.len() < 2 {
            return Err(Error::invalid("the number of labels", "at least 2", names.len()));
        }
        within_limit("the number of classes", names.len(), MAX_CLASSES)?;
        let mut seen = HashSet::new();
        for name in &names {
            within_limit("the length of a label in bytes", name.len(), MAX_LABEL_BYTES)?;
            if !seen.insert(name) {
                return Err(Error::invalid(
                    "labels",
                    "distinct",
                    format!("{} twice", quoted(name)),
                ));
            }
        }
        Ok(Self(names))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        one_per_class::<D, String>(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

impl Deref for Labels {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}
