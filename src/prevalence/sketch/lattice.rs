//! The rows of a group with more than two classes, as a histogram over the simplex.
//!
//! Rows whose likelihoods round to the same point share a cell, which keeps their moments. The
//! rounding is the finest at which the sums fit a budget. That depends only on the set of rows, so
//! any order of adding and merging gives the same lattice.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::weight::Mass;
use crate::opinion::{MAX_CLASSES, one_per_class};
use crate::prevalence::math::winner;
use crate::support::bounded;
use crate::{Error, Result};

/// A root of a likelihood is rounded to this many bits, less the lattice's coarseness.
const FINEST_BITS: u8 = 6;

/// Likelihoods are raised to this power before they are rounded. In simulations it leaves less bias
/// for the same number of cells than 0.5 or 1.
const POWER: f64 = 0.7;

/// Likelihoods are summed in units of 1/`UNIT`.
const UNIT: f64 = (1u32 << 20) as f64;

/// Leaving out smaller likelihoods keeps the cells of many classes short.
const NEGLIGIBLE: f64 = 2e-5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Lattice {
    coarseness: u8,
    cells: BTreeMap<Point, Sums>,
    /// The total number of sums that the cells hold.
    entries: usize,
}

/// The likeliest class, and the rounded root of every likelihood that does not round to 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Point(u16, #[serde(deserialize_with = "one_per_class")] Vec<(u16, u8)>);

/// A cell's rows, and in order of class the weighted sums of their likelihoods and of the squares of those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sums(pub Mass, #[serde(deserialize_with = "one_per_class")] pub Vec<(u16, u128, u128)>);

/// A set of rows whose likelihoods are nearly alike.
#[derive(Clone, Debug)]
pub struct Cell {
    /// The likeliest class, and its mean likelihood.
    pub top: (usize, f64),
    /// Each other class that has any likelihood, with the mean of that and its variance over mean.
    pub others: Vec<(usize, f64, f64)>,
}

impl Lattice {
    /// Adds rows by their likelihoods, which sum to 1.
    pub fn add(&mut self, likelihoods: &[f64], mass: Mass) {
        let kept = (0..).zip(likelihoods).filter(|(_, likelihood)| **likelihood >= NEGLIGIBLE);
        let steps = 1 << FINEST_BITS;
        let root =
            |likelihood: &f64| ((likelihood.powf(POWER) * f64::from(steps)) as u8).min(steps - 1);
        let roots = kept.clone().map(|(class, likelihood)| (class, root(likelihood))).collect();
        let units = |value: f64| mass.0 * u128::from((value * UNIT + 0.5) as u64);
        let sums = kept.map(|(class, &own)| (class, units(own), units(own * own)));
        let point = Point(winner(likelihoods) as u16, roots).coarsened(self.coarseness);
        self.absorb(point, &Sums(mass, sums.collect()));
        self.fit_budget(likelihoods.len());
    }

    pub fn merge(&mut self, other: &Self, classes: usize) {
        if other.coarseness > self.coarseness {
            self.coarsen(other.coarseness - self.coarseness);
        }
        for (point, sums) in &other.cells {
            self.absorb(point.clone().coarsened(self.coarseness - other.coarseness), sums);
        }
        self.fit_budget(classes);
    }

    fn absorb(&mut self, point: Point, more: &Sums) {
        let Sums(mass, sums) = self.cells.entry(point).or_default();
        *mass = *mass + more.0;
        for &(class, sum, squares) in &more.1 {
            match sums.binary_search_by_key(&class, |known| known.0) {
                Ok(at) => sums[at] = (class, sums[at].1 + sum, sums[at].2 + squares),
                Err(at) => {
                    sums.insert(at, (class, sum, squares));
                    self.entries += 1;
                }
            }
        }
    }

    /// Coarsens the lattice until it fits its budget. At the coarsest rounding each class has one
    /// cell, so the budget can always be met.
    fn fit_budget(&mut self, classes: usize) {
        while self.entries > budget(classes) && self.coarseness < FINEST_BITS {
            self.coarsen(1);
        }
    }

    fn coarsen(&mut self, bits: u8) {
        self.coarseness += bits;
        self.entries = 0;
        for (point, sums) in std::mem::take(&mut self.cells) {
            self.absorb(point.coarsened(bits), &sums);
        }
    }

    /// An estimate, from the sizes of a cell's node and allocations, and of a sum with spare room.
    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self) -> usize {
        200 * self.cells.len() + 80 * self.entries
    }

    /// Gives the lattice with at most `cells` cells, or else with one for each class.
    pub fn within(&self, cells: usize) -> Cow<'_, Self> {
        let mut lattice = Cow::Borrowed(self);
        while lattice.cells.len() > cells && lattice.coarseness < FINEST_BITS {
            lattice.to_mut().coarsen(1);
        }
        lattice
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = (Mass, Cell)> {
        self.cells.iter().map(|(&Point(top, _), Sums(mass, sums))| {
            let mut cell = Cell { top: (top.into(), 0.0), others: Vec::new() };
            for &(class, sum, squares) in sums {
                let mean = mass.mean(sum) / UNIT;
                if class == top {
                    cell.top.1 = mean;
                } else {
                    let spread = (squares as f64 / sum as f64 - mean).max(0.0);
                    cell.others.push((class.into(), mean, spread));
                }
            }
            (*mass, cell)
        })
    }

    /// Checks a lattice that came from outside and should hold the `expected` rows.
    pub fn validate(&self, expected: Mass, classes: usize) -> Result<()> {
        let possible = |(Point(top, roots), Sums(mass, sums)): (&Point, &Sums)| {
            mass.is_part_of(expected)
                && sums.iter().any(|own| own.0 == *top)
                && roots.len() <= sums.len()
                && roots.iter().all(|&(_, root)| root < 1 << (FINEST_BITS - self.coarseness))
                && sums.is_sorted_by(|a, b| a.0 < b.0)
                && sums.iter().all(|&(class, sum, squares)| {
                    usize::from(class) < classes
                        && (squares.max(1)..=mass.0 * UNIT as u128).contains(&sum)
                })
        };
        if self.coarseness <= FINEST_BITS
            && self.entries <= budget(classes)
            && self.cells.iter().all(possible)
            && Mass::add_up_to(self.cells.values().map(|sums| sums.0), expected)
        {
            return Ok(());
        }
        Err(Error::malformed("lattice", "its cells cannot come from its rows"))
    }
}

/// The most sums that a lattice holds.
fn budget(classes: usize) -> usize {
    (400 * classes * classes).min(1 << 20)
}

impl Point {
    pub fn size(&self) -> usize {
        self.1.len().max(1)
    }

    fn coarsened(mut self, bits: u8) -> Self {
        self.1.retain_mut(|(_, root)| {
            *root >>= bits;
            *root > 0
        });
        self
    }
}

/// The stored form of a lattice. It is a list, because JSON has no maps with compound keys.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stored {
    pub coarseness: u8,
    #[serde(deserialize_with = "stored_cells")]
    pub cells: Vec<(Point, Sums)>,
}

fn stored_cells<'de, D: Deserializer<'de>>(cells: D) -> Result<Vec<(Point, Sums)>, D::Error> {
    cells_of(cells, |(point, sums): &(Point, Sums)| sums.1.len().max(point.size()))
}

/// Reads a list of cells, and refuses it as soon as their `entries` are beyond any budget.
pub fn cells_of<'de, D: Deserializer<'de>, S: Deserialize<'de>>(
    cells: D,
    entries: fn(&(Point, S)) -> usize,
) -> Result<Vec<(Point, S)>, D::Error> {
    bounded::weighted_list(cells, "the number of sums in a version", budget(MAX_CLASSES), entries)
}

impl From<Lattice> for Stored {
    fn from(lattice: Lattice) -> Self {
        Self { coarseness: lattice.coarseness, cells: lattice.cells.into_iter().collect() }
    }
}

impl From<Stored> for Lattice {
    fn from(stored: Stored) -> Self {
        let cells: BTreeMap<_, _> = stored.cells.into_iter().collect();
        let entries = cells.values().map(|sums| sums.1.len()).sum();
        Self { coarseness: stored.coarseness, cells, entries }
    }
}
