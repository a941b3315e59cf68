//! Rows whose true class is known. When there are too many, those with the highest hashes are left out,
//! so what remains is a random sample that does not depend on the order of the rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::weight::{MAX_ROWS, Weight};
use crate::opinion::{Fingerprint, one_per_class};
use crate::support::bounded;
use crate::{Error, Result};

/// The sample holds at most this many distinct rows, and this many strengths.
const MAX_DISTINCT_ROWS: usize = 10_000;
const MAX_STRENGTHS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckedRow {
    hash: u64,
    /// The bits of each strength, which unlike floats can be ordered.
    #[serde(deserialize_with = "one_per_class")]
    alpha: Vec<u32>,
    pub is_flagged: bool,
    pub class: usize,
    pub group: u64,
    pub weight: Weight,
}

impl CheckedRow {
    pub fn new(alpha: &[f32], is_flagged: bool, class: usize, group: u64, weight: Weight) -> Self {
        let alpha: Vec<u32> = alpha.iter().map(|strength| strength.to_bits()).collect();
        let content: Vec<u8> =
            alpha.iter().flat_map(|bits| bits.to_le_bytes()).chain(group.to_le_bytes()).collect();
        Self {
            hash: u64::from_be_bytes(Fingerprint::of(&content).0),
            alpha,
            is_flagged,
            class,
            group,
            weight,
        }
    }

    pub fn alpha(&self) -> Vec<f32> {
        self.alpha.iter().copied().map(f32::from_bits).collect()
    }
}

/// Each distinct row, with the number of times that it was seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Sample(BTreeMap<CheckedRow, u64>);

impl Sample {
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(row, &times)| self.add(row.clone(), times));
    }

    /// A row that was left out once is above all that remain, and so can never come back.
    pub fn add(&mut self, row: CheckedRow, times: u64) {
        let most = MAX_DISTINCT_ROWS.min(MAX_STRENGTHS / row.alpha.len().max(1));
        *self.0.entry(row).or_default() += times;
        if self.0.len() > most {
            self.0.pop_last();
        }
    }

    /// Gives each distinct row, and how many times it counts.
    pub fn rows(&self) -> impl Iterator<Item = (&CheckedRow, f64)> + Clone {
        self.0.iter().map(|(row, &times)| (row, times as f64))
    }

    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self) -> usize {
        self.0.len() * self.0.keys().next().map_or(0, |row| 200 + 4 * row.alpha.len())
    }

    /// Checks a sample that came from outside, and should be of `checked` rows.
    pub fn validate(&self, checked: u64, classes: usize) -> Result<()> {
        let possible = |(row, times): (&CheckedRow, &u64)| {
            (1..=MAX_ROWS).contains(times)
                && row.weight.is_valid()
                && row.class < classes
                && row.alpha.len() == classes
                && row.alpha().iter().all(|strength| strength.is_finite() && *strength >= 1.0)
        };
        if self.0.iter().all(possible)
            && (checked.min(1)..=checked).contains(&self.0.values().sum())
        {
            return Ok(());
        }
        Err(Error::malformed("sample", format!("it cannot come from {checked} checked rows")))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Stored(#[serde(deserialize_with = "stored_rows")] pub Vec<(CheckedRow, u64)>);

fn stored_rows<'de, D: Deserializer<'de>>(rows: D) -> Result<Vec<(CheckedRow, u64)>, D::Error> {
    rows_of(rows, |(row, _): &(CheckedRow, u64)| size(row.alpha.len()))
}

/// Reads a list of rows, and refuses it as soon as their sizes are beyond the limit.
pub fn rows_of<'de, D: Deserializer<'de>, R: Deserialize<'de>>(
    rows: D,
    size: fn(&(R, u64)) -> usize,
) -> Result<Vec<(R, u64)>, D::Error> {
    bounded::weighted_list(rows, "the size of an audit's sample", MAX_STRENGTHS, size)
}

pub fn size(strengths: usize) -> usize {
    strengths.max(MAX_STRENGTHS / MAX_DISTINCT_ROWS)
}

impl From<Sample> for Stored {
    fn from(sample: Sample) -> Self {
        Self(sample.0.into_iter().collect())
    }
}

impl From<Stored> for Sample {
    fn from(stored: Stored) -> Self {
        Self(stored.0.into_iter().collect())
    }
}
