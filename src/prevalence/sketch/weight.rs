//! Survey weights as integers, so that sums of them are exact in any order.
//!
//! A weight is rounded to 24 bits, and written as a multiple of the largest power of 2¹⁶ that divides it.
//! That power is its unit. Rows are summed apart for each unit, and rows without weights all have the unit 1.

use std::ops::Add;

use serde::{Deserialize, Deserializer, Serialize};

use crate::support::bounded;
use crate::{Error, Result};

/// Twice this many rows still overflow no sum.
pub const MAX_ROWS: u64 = 1 << 39;

const UNIT_BITS: i32 = 16;
const MAX_MULTIPLE: u64 = 1 << 40;

/// The square of a weight must be an f64 too. A smaller one counts as the smallest.
const RANGE: [f64; 2] = [1e-100, 1e100];
const MAX_UNIT: i8 = 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Weight(pub(super) i8, u64);

impl Weight {
    pub const ONE: Self = Self(0, 1);

    /// A weight of 0 gives `None`, since its row is left out.
    pub fn new(weight: f64) -> Result<Option<Self>> {
        if !(0.0..=RANGE[1]).contains(&weight) {
            return Err(Error::invalid("a weight", "from 0 to 1e100", format!("{weight:?}")));
        }
        let rounded = (weight.max(RANGE[0]).to_bits() + (1 << 28)) >> 29;
        let mantissa = rounded & ((1 << 23) - 1) | 1 << 23;
        let zeros = mantissa.trailing_zeros();
        let exponent = (rounded >> 23) as i32 - 1023 - 23 + zeros as i32;
        let multiple = mantissa >> zeros << exponent.rem_euclid(UNIT_BITS);
        Ok((weight > 0.0).then_some(Self(exponent.div_euclid(UNIT_BITS) as i8, multiple)))
    }

    pub fn get(self) -> f64 {
        self.1 as f64 * size_of_unit(self.0)
    }

    pub(super) fn mass(self) -> Mass {
        Mass(self.1.into(), u128::from(self.1).pow(2))
    }

    pub(super) fn is_valid(self) -> bool {
        self.0.unsigned_abs() <= MAX_UNIT as u8 && (1..=MAX_MULTIPLE).contains(&self.1)
    }
}

fn size_of_unit(unit: i8) -> f64 {
    2f64.powi(UNIT_BITS * i32::from(unit))
}

/// The sum of some rows' weights, and that of their squares, in one unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mass(pub u128, pub u128);

impl Mass {
    /// The mass of this many rows without weights.
    pub fn of_rows(rows: u64) -> Self {
        Self(rows.into(), rows.into())
    }

    /// Divides a weighted sum by the weights.
    pub fn mean(self, sum: u128) -> f64 {
        float(sum) / float(self.0)
    }

    /// Gives both sums as plain numbers, in a unit of this `size`.
    pub fn scaled(self, size: f64) -> [f64; 2] {
        [float(self.0) * size, float(self.1) * size * size]
    }

    pub fn can_be_of(self, rows: u64) -> bool {
        let most = u128::from(MAX_MULTIPLE);
        rows <= MAX_ROWS
            && (rows.into()..=u128::from(rows) * most).contains(&self.0)
            && (self.0..=self.0 * most).contains(&self.1)
    }

    pub fn is_part_of(self, whole: Self) -> bool {
        (1..=whole.0).contains(&self.0) && (self.0..=whole.1).contains(&self.1)
    }

    pub fn add_up_to(mut parts: impl Iterator<Item = Self>, whole: Self) -> bool {
        let take = |left: Self, part: Self| {
            Some(Self(left.0.checked_sub(part.0)?, left.1.checked_sub(part.1)?))
        };
        parts.try_fold(whole, take) == Some(Self::default())
    }
}

/// Converting all 128 bits is a slow library call, which few sums need.
pub fn float(sum: u128) -> f64 {
    u64::try_from(sum).map_or_else(|_| sum as f64, |small| small as f64)
}

impl Add for Mass {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

/// Sums for each unit that has rows, in the order of the units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub struct ByUnit<T>(#[serde(deserialize_with = "units")] Vec<(i8, T)>);

fn units<'de, D: Deserializer<'de>, T: Deserialize<'de>>(list: D) -> Result<Vec<T>, D::Error> {
    bounded::list(list, "the number of units", 2 * MAX_UNIT as usize + 1)
}

impl<T> ByUnit<T> {
    /// Holds the sums of rows without weights, if there are any.
    pub fn unweighted(sums: Option<T>) -> Self {
        Self(sums.into_iter().map(|sums| (0, sums)).collect())
    }

    pub fn entry(&mut self, unit: i8, empty: impl FnOnce() -> T) -> &mut T {
        let place = self.0.partition_point(|known| known.0 < unit);
        if self.0.get(place).is_none_or(|known| known.0 != unit) {
            self.0.reserve_exact(1);
            self.0.insert(place, (unit, empty()));
        }
        &mut self.0[place].1
    }

    pub fn merge(&mut self, other: &Self, empty: impl Fn() -> T, merge: impl Fn(&mut T, &T)) {
        other.0.iter().for_each(|(unit, more)| merge(self.entry(*unit, &empty), more));
    }

    /// Gives the size of each unit, and its sums.
    pub fn iter(&self) -> impl Iterator<Item = (f64, &T)> {
        self.0.iter().map(|(unit, sums)| (size_of_unit(*unit), sums))
    }

    pub fn validate(&self, mut each: impl FnMut(&T) -> Result<()>) -> Result<()> {
        let is_possible = self.0.is_sorted_by(|a, b| a.0 < b.0)
            && self.0.iter().all(|(unit, _)| unit.unsigned_abs() <= MAX_UNIT as u8);
        if !is_possible {
            return Err(Error::malformed("list of weights", "its units are impossible"));
        }
        self.0.iter().try_for_each(|(_, sums)| each(sums))
    }
}

impl<T> Default for ByUnit<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
