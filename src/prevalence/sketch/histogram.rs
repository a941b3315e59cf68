//! The rows of a two-class group, as a histogram of their likelihood ratios.
//!
//! A row is its balanced probability: that of the second class under equal priors. This becomes an
//! integer code, whose high bits choose a bin and whose low bits are summed. So each bin knows its
//! exact mean, rounding causes no first-order bias, and merging is integer addition.

use serde::{Deserialize, Deserializer, Serialize};

use super::weight::Mass;
use crate::prevalence::math::MIN_PROBABILITY;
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
pub struct Histogram(#[serde(deserialize_with = "bins")] pub Vec<Bin>);

pub fn bins<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    bounded::list(deserializer, "the number of bins", (2 * CENTRE / BIN_CODES + 1) as usize)
}

/// Its position, its rows, and the weighted sum of their codes past its first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin(pub u16, pub Mass, pub u128);

impl Histogram {
    /// Adds rows by their two likelihoods, which need not sum to 1.
    pub fn add(&mut self, [first, second]: [f64; 2], mass: Mass) {
        let distance = distance_from_half(first.min(second) / (first + second));
        let code = if second > first { CENTRE + distance } else { CENTRE - distance };
        self.absorb(Bin((code / BIN_CODES) as u16, mass, mass.0 * u128::from(code % BIN_CODES)));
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

    /// Gives each bin's rows, and their two likelihoods, which sum to 1.
    pub fn cells(&self) -> impl Iterator<Item = (Mass, [f64; 2])> {
        self.0.iter().map(|&Bin(position, mass, sum)| {
            let code = f64::from(u32::from(position) * BIN_CODES) + mass.mean(sum);
            let lesser = probability_at((code - f64::from(CENTRE)).abs());
            let is_second = code > f64::from(CENTRE);
            (mass, if is_second { [lesser, 1.0 - lesser] } else { [1.0 - lesser, lesser] })
        })
    }

    /// Checks a histogram that came from outside and should hold the `expected` rows.
    pub fn validate(&self, expected: Mass) -> Result<()> {
        let possible = |&Bin(position, mass, sum): &Bin| {
            mass.is_part_of(expected)
                && u32::from(position) <= 2 * CENTRE / BIN_CODES
                && sum < mass.0 * u128::from(BIN_CODES)
        };
        if self.0.iter().all(possible)
            && self.0.is_sorted_by(|a, b| a.0 < b.0)
            && Mass::add_up_to(self.0.iter().map(|bin| bin.1), expected)
        {
            return Ok(());
        }
        Err(Error::malformed("histogram", "its bins cannot come from its rows"))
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
