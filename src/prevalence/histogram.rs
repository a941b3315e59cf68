//! The rows of a two-class group, as a histogram of their likelihood ratios.
//!
//! A row is its balanced probability: that of the second class under equal priors. This becomes an
//! integer code, whose high bits choose a bin and whose low bits are summed. So each bin knows its
//! exact mean, rounding causes no first-order bias, and merging is integer addition.

use serde::{Deserialize, Deserializer, Serialize};

use super::MIN_PROBABILITY;
use crate::support::bounded;
use crate::{Error, Result};

const BIN_CODES: u32 = 1 << 12;

/// From here to one half, codes are evenly spaced and a bin is 1/256 wide. Below, they follow the
/// bits of an f32, at eight bins to each halving.
const TAIL: f32 = 1.0 / 16.0;
const CODES_PER_UNIT: f64 = (256 * BIN_CODES) as f64;
const EVEN_CODES: u32 = ((0.5 - TAIL as f64) * CODES_PER_UNIT) as u32;
const DROPPED_BITS: u32 = 8;

/// The code of one half.
const CENTRE: u32 =
    EVEN_CODES + ((TAIL.to_bits() - (MIN_PROBABILITY as f32).to_bits()) >> DROPPED_BITS);

/// At most 641 bins, in increasing order. None of them is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Histogram(#[serde(deserialize_with = "bins")] Vec<Bin>);

fn bins<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Bin>, D::Error> {
    bounded::list(deserializer, "the number of bins", (2 * CENTRE / BIN_CODES + 1) as usize)
}

/// Its position, its rows, and the sum of their codes past its first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bin(u16, u64, u64);

/// Rows taken to be alike, and the likelihoods of the two classes for each, which sum to 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub rows: f64,
    pub first: f64,
    pub second: f64,
}

impl Histogram {
    /// Adds a row by its two likelihoods, which need not sum to 1.
    pub fn add(&mut self, first: f64, second: f64) {
        let distance = distance_from_half(first.min(second) / (first + second));
        let code = if second > first { CENTRE + distance } else { CENTRE - distance };
        self.absorb(Bin((code / BIN_CODES) as u16, 1, (code % BIN_CODES).into()));
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&bin| self.absorb(bin));
    }

    fn absorb(&mut self, bin: Bin) {
        match self.0.binary_search_by_key(&bin.0, |known| known.0) {
            Ok(at) => self.0[at] = Bin(bin.0, self.0[at].1 + bin.1, self.0[at].2 + bin.2),
            Err(at) => self.0.insert(at, bin),
        }
    }

    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Bin>()
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        self.0.iter().map(|&Bin(position, rows, sum)| {
            let rows = rows as f64;
            let code = f64::from(u32::from(position) * BIN_CODES) + sum as f64 / rows;
            let lesser = probability_at((code - f64::from(CENTRE)).abs());
            let (first, second) = (lesser, 1.0 - lesser);
            if code > f64::from(CENTRE) {
                Cell { rows, first, second }
            } else {
                Cell { rows, first: second, second: first }
            }
        })
    }

    /// Checks a histogram that came from outside and should hold `expected` rows.
    pub fn validate(&self, expected: u64) -> Result<()> {
        let possible = |&Bin(position, rows, sum): &Bin| {
            (1..=expected).contains(&rows)
                && u32::from(position) <= 2 * CENTRE / BIN_CODES
                && sum / rows < BIN_CODES.into()
        };
        if self.0.iter().all(possible)
            && self.0.is_sorted_by(|a, b| a.0 < b.0)
            && self.0.iter().map(|bin| bin.1).sum::<u64>() == expected
        {
            return Ok(());
        }
        Err(Error::malformed("histogram", format!("its bins cannot come from {expected} rows")))
    }
}

/// How many codes a probability of at most one half lies below one half.
fn distance_from_half(probability: f64) -> u32 {
    if probability >= TAIL.into() {
        return ((0.5 - probability) * CODES_PER_UNIT + 0.5) as u32;
    }
    let below = TAIL.to_bits() - (probability.max(MIN_PROBABILITY) as f32).to_bits();
    EVEN_CODES + ((below + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS)
}

/// The inverse of `distance_from_half`. It is linear within a bin.
fn probability_at(distance: f64) -> f64 {
    let in_tail = distance - f64::from(EVEN_CODES);
    if in_tail <= 0.0 {
        return 0.5 - distance / CODES_PER_UNIT;
    }
    f32::from_bits(TAIL.to_bits() - (in_tail * f64::from(1 << DROPPED_BITS)) as u32).into()
}
