//! The names of a model's classes.

use std::collections::HashSet;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::MAX_CLASSES;
use super::dirichlet::one_per_class;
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

    /// Finds the class of `label`. `owner` says whose labels these are, as in `model "reviews"`.
    pub fn class_of(&self, label: &str, owner: &str) -> Result<usize> {
        self.0.iter().position(|known| known == label).ok_or_else(|| Error::UnknownLabel {
            owner: owner.to_owned(),
            label: label.to_owned(),
            labels: self.0.clone(),
        })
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

/// Whether a character takes no room, as a byte order mark or a zero-width space does.
pub(crate) fn is_invisible(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
        || character.is_control() && !character.is_whitespace()
}

/// Whether a label shows nothing, as the cell of a spreadsheet that nobody filled in.
pub(crate) fn is_blank(label: &str) -> bool {
    label.chars().all(|character| character.is_whitespace() || is_invisible(character))
}
