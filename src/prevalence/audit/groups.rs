//! The size and the mean log-odds of each group of an audit.
//!
//! Groups are known by their hashes. When there are too many, the hashes lose their last bits, and
//! groups that then collide are pooled. That depends only on the set of groups.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::prevalence::site::MAX_LOG_ODDS;
use crate::prevalence::summary::MAX_ROWS;
use crate::support::bounded;
use crate::{Error, Result};

const MAX_GROUPS: usize = 1 << 14;

/// Log-odds are summed in units of 1/`UNIT`, so that the order of the rows cannot matter.
const UNIT: f64 = 4096.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(super) struct GroupSums {
    lost_bits: u8,
    sums: BTreeMap<u64, Sums>,
}

/// A group's rows, those of them that have log-odds, and the sum of those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sums(u64, u64, i64);

impl GroupSums {
    /// A row has no log-odds if it is flagged, or if there are more than two classes.
    pub fn add(&mut self, group: u64, log_odds: Option<f64>) {
        let sums =
            Sums(1, log_odds.is_some().into(), (log_odds.unwrap_or(0.0) * UNIT).round() as i64);
        self.absorb(group >> self.lost_bits, sums);
        self.fit_budget();
    }

    pub fn merge(&mut self, other: &Self) {
        self.lose_bits(other.lost_bits.saturating_sub(self.lost_bits));
        let bits = self.lost_bits - other.lost_bits;
        other.sums.iter().for_each(|(key, &sums)| self.absorb(key >> bits, sums));
        self.fit_budget();
    }

    fn absorb(&mut self, key: u64, more: Sums) {
        let own = self.sums.entry(key).or_default();
        *own = Sums(own.0 + more.0, own.1 + more.1, own.2 + more.2);
    }

    fn fit_budget(&mut self) {
        while self.sums.len() > MAX_GROUPS {
            self.lose_bits(1);
        }
    }

    fn lose_bits(&mut self, bits: u8) {
        if bits > 0 {
            self.lost_bits += bits;
            std::mem::take(&mut self.sums)
                .into_iter()
                .for_each(|(key, sums)| self.absorb(key >> bits, sums));
        }
    }

    /// Gives the number of a group's rows that have log-odds, and the sum of those.
    pub fn of(&self, group: u64) -> (f64, f64) {
        let sums = self.sums.get(&(group >> self.lost_bits)).copied().unwrap_or_default();
        (sums.1 as f64, sums.2 as f64 / UNIT)
    }

    /// Gives the same for all the groups together.
    pub fn of_all(&self) -> (f64, f64) {
        let add = |(rows, sum), it: &Sums| (rows + it.1 as f64, sum + it.2 as f64 / UNIT);
        self.sums.values().fold((0.0, 0.0), add)
    }

    /// The number of rows in the largest group.
    pub fn largest(&self) -> u64 {
        self.sums.values().map(|sums| sums.0).max().unwrap_or(0)
    }

    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self) -> usize {
        64 * self.sums.len()
    }

    /// Checks sums that came from outside and should be of `expected` rows.
    pub fn validate(&self, expected: u64) -> Result<()> {
        let possible = |(&key, &Sums(rows, counted, sum)): (&u64, &Sums)| {
            key <= u64::MAX >> self.lost_bits
                && (counted.max(1)..=MAX_ROWS).contains(&rows)
                && sum.unsigned_abs() <= counted * (MAX_LOG_ODDS * UNIT) as u64
        };
        if u32::from(self.lost_bits) <= u64::BITS - MAX_GROUPS.ilog2()
            && self.sums.iter().all(possible)
            && self.sums.values().map(|sums| sums.0).sum::<u64>() == expected
        {
            return Ok(());
        }
        Err(Error::malformed("list of groups", format!("it cannot come from {expected} rows")))
    }
}

/// The stored form is a list, whose length can be bounded as it is read.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    lost_bits: u8,
    #[serde(deserialize_with = "stored_sums")]
    sums: Vec<(u64, Sums)>,
}

fn stored_sums<'de, D: Deserializer<'de>>(sums: D) -> Result<Vec<(u64, Sums)>, D::Error> {
    bounded::list(sums, "the number of groups in an audit", MAX_GROUPS)
}

impl From<GroupSums> for Stored {
    fn from(GroupSums { lost_bits, sums }: GroupSums) -> Self {
        Self { lost_bits, sums: sums.into_iter().collect() }
    }
}

impl From<Stored> for GroupSums {
    fn from(Stored { lost_bits, sums }: Stored) -> Self {
        Self { lost_bits, sums: sums.into_iter().collect() }
    }
}
