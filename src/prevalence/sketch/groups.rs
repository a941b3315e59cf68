//! The size and the mean log-odds of each group of a table.
//!
//! Groups are known by their hashes. When there are too many, the hashes lose their last bits, and
//! groups that then collide are pooled. That depends only on the set of groups.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::weight::MAX_ROWS;
use crate::opinion::one_per_class;
use crate::support::bounded;
use crate::{Error, Result};

/// There are at most this many groups, and this many sums.
pub const MAX_GROUPS: usize = 1 << 14;
const MAX_SUMS: usize = 1 << 20;

/// Log-odds are summed in units of 1/`UNIT`, so that the order of the rows cannot matter.
const UNIT: f64 = 4096.0;
const MAX_UNITS: u64 = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Groups {
    lost_bits: u8,
    sums: BTreeMap<u64, Sums>,
}

/// A group's rows; those of them that are not flagged; and over the latter, the sums of the log-odds of each
/// later class against the first. Without such rows there are no sums.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sums(pub u64, pub u64, #[serde(deserialize_with = "one_per_class")] pub Vec<i64>);

impl Sums {
    fn merge(&mut self, other: &Self) {
        (self.0, self.1) = (self.0 + other.0, self.1 + other.1);
        self.2.resize(self.2.len().max(other.2.len()), 0);
        self.2.iter_mut().zip(&other.2).for_each(|(own, more)| *own += more);
    }

    /// Gives each class's mean log-odds against the first, if any row has them.
    pub fn mean_log_odds(&self) -> Option<Vec<f64>> {
        let means = self.2.iter().map(|&sum| sum as f64 / UNIT / self.1 as f64);
        (self.1 > 0).then(|| [0.0].into_iter().chain(means).collect())
    }
}

impl Groups {
    /// A flagged row has no `log_odds`.
    pub fn add(&mut self, group: u64, log_odds: Option<&[f64]>, classes: usize) {
        let units = |all: &[f64]| {
            all[1..].iter().map(|own| ((own - all[0]) * UNIT).round() as i64).collect()
        };
        let sums = Sums(1, log_odds.is_some().into(), log_odds.map(units).unwrap_or_default());
        self.sums.entry(group >> self.lost_bits).or_default().merge(&sums);
        self.fit_budget(classes);
    }

    pub fn merge(&mut self, other: &Self, classes: usize) {
        self.lose_bits(other.lost_bits.saturating_sub(self.lost_bits));
        self.absorb(&other.sums, self.lost_bits - other.lost_bits);
        self.fit_budget(classes);
    }

    fn absorb(&mut self, more: &BTreeMap<u64, Sums>, lost_bits: u8) {
        more.iter()
            .for_each(|(key, sums)| self.sums.entry(key >> lost_bits).or_default().merge(sums));
    }

    fn fit_budget(&mut self, classes: usize) {
        while self.sums.len() > MAX_GROUPS.min(MAX_SUMS / classes) {
            self.lose_bits(1);
        }
    }

    fn lose_bits(&mut self, bits: u8) {
        if bits > 0 {
            self.lost_bits += bits;
            let sums = std::mem::take(&mut self.sums);
            self.absorb(&sums, bits);
        }
    }

    pub fn count(&self) -> usize {
        self.sums.len()
    }

    pub fn of(&self, group: u64) -> Option<&Sums> {
        self.sums.get(&(group >> self.lost_bits))
    }

    pub fn of_all(&self) -> Sums {
        let mut all = Sums::default();
        self.sums.values().for_each(|sums| all.merge(sums));
        all
    }

    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.sums.values().map(|sums| sums.0)
    }

    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self, classes: usize) -> usize {
        (128 + 8 * classes) * self.sums.len()
    }

    /// Checks sums that came from outside and should be of `expected` rows.
    pub fn validate(&self, expected: u64, classes: usize) -> Result<()> {
        let possible = |(&key, Sums(rows, kept, sums)): (&u64, &Sums)| {
            key <= u64::MAX >> self.lost_bits
                && (*kept.max(&1)..=MAX_ROWS).contains(rows)
                && sums.len() == if *kept == 0 { 0 } else { classes - 1 }
                && sums.iter().all(|sum| sum.unsigned_abs() <= kept * MAX_UNITS)
        };
        if u32::from(self.lost_bits) <= u64::BITS - (MAX_SUMS / classes).min(MAX_GROUPS).ilog2()
            && self.sums.iter().all(possible)
            && self.sizes().sum::<u64>() == expected
        {
            return Ok(());
        }
        Err(Error::malformed("list of groups", format!("it cannot come from {expected} rows")))
    }
}

/// The stored form is a list, whose length can be bounded as it is read.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stored {
    pub lost_bits: u8,
    #[serde(deserialize_with = "stored_sums")]
    pub sums: Vec<(u64, Sums)>,
}

fn stored_sums<'de, D: Deserializer<'de>>(sums: D) -> Result<Vec<(u64, Sums)>, D::Error> {
    let size = |(_, sums): &(u64, Sums)| sums.2.len().max(MAX_SUMS / MAX_GROUPS);
    bounded::weighted_list(sums, "the size of an audit's list of groups", MAX_SUMS, size)
}

impl From<Groups> for Stored {
    fn from(Groups { lost_bits, sums }: Groups) -> Self {
        Self { lost_bits, sums: sums.into_iter().collect() }
    }
}

impl From<Stored> for Groups {
    fn from(Stored { lost_bits, sums }: Stored) -> Self {
        Self { lost_bits, sums: sums.into_iter().collect() }
    }
}
