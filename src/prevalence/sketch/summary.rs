//! The rows of a group that one version of one model scored.

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::lattice::Lattice;
use super::scale::Scale;
use super::tallies::{Tallies, Totals};
use super::weight::{ByUnit, Mass, Weight};
use crate::prevalence::math::add_scaled;
use crate::support::memory;
use crate::{Error, Result};

/// Flagged rows are kept in two tiers, because most false alarms are just past the threshold, and most
/// foreign text is far past it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Kept,
    Near,
    Far,
}

impl Tier {
    pub const ALL: [Self; 3] = [Self::Kept, Self::Near, Self::Far];

    pub fn of(alpha: &[f32], is_flagged: bool) -> Self {
        /// It is part of the stored format.
        const FAR_VACUITY: f64 = 0.95;
        let strength = || alpha.iter().copied().map(f64::from).sum::<f64>();
        match is_flagged {
            false => Self::Kept,
            true if alpha.len() as f64 > FAR_VACUITY * strength() => Self::Far,
            true => Self::Near,
        }
    }
}

/// It has the rows of each [`Tier`], in that order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary(pub [ByUnit<Stratum>; 3]);

/// The rows of one tier whose weights have one unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stratum {
    pub tallies: Tallies,
    pub shape: Shape,
}

/// The distribution of the rows' likelihoods, for two classes or for more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Histogram(Histogram),
    Lattice(Lattice),
}

impl Shape {
    pub fn new(classes: usize) -> Self {
        match classes {
            2 => Self::Histogram(Histogram::default()),
            _ => Self::Lattice(Lattice::default()),
        }
    }

    pub fn add(&mut self, scale: &Scale, alpha: &[f32], mass: Mass) {
        match self {
            Self::Histogram(histogram) => {
                let mut likelihoods = scale.likelihoods(alpha);
                histogram.add([(); 2].map(|()| likelihoods.next().unwrap_or(1.0)), mass);
            }
            Self::Lattice(lattice) => lattice.add(&scale.corrected(alpha), mass),
        }
    }
}

impl Stratum {
    fn new(classes: usize) -> Self {
        Self { tallies: Tallies::new(classes), shape: Shape::new(classes) }
    }

    fn merge(&mut self, other: &Self) {
        self.tallies.merge(&other.tallies);
        match (&mut self.shape, &other.shape) {
            (Shape::Histogram(own), Shape::Histogram(more)) => own.merge(more),
            (Shape::Lattice(own), Shape::Lattice(more)) => {
                own.merge(more, self.tallies.classes.len());
            }
            _ => unreachable!("the number of classes decides the shape"),
        }
    }

    fn validate(&self, classes: usize) -> Result<()> {
        self.tallies.validate(classes)?;
        match &self.shape {
            Shape::Histogram(histogram) if classes == 2 => histogram.validate(self.tallies.mass),
            Shape::Lattice(lattice) if classes > 2 => lattice.validate(self.tallies.mass, classes),
            _ => Err(Error::malformed("part", format!("it does not have {classes} classes"))),
        }
    }
}

/// Rows that are taken to be alike, with the sums of their weights and of the squares of those.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub weight: f64,
    pub squares: f64,
    pub tier: Tier,
}

/// Cells, and for each the model's log-odds of every class.
#[derive(Clone, Debug)]
pub struct Cells {
    pub classes: usize,
    pub cells: Vec<Cell>,
    pub log_odds: Vec<f64>,
}

impl Summary {
    /// Adds a row by its strengths, one for each class, finite and positive.
    pub fn add(&mut self, scale: &Scale, alpha: &[f32], is_flagged: bool, weight: Weight) {
        let tier = &mut self.0[Tier::of(alpha, is_flagged) as usize];
        let stratum = tier.entry(weight.0, || Stratum::new(alpha.len()));
        stratum.tallies.add(alpha, weight.mass(), None);
        stratum.shape.add(scale, alpha, weight.mass());
    }

    pub fn merge(&mut self, other: &Self, classes: usize) {
        for (own, more) in self.0.iter_mut().zip(&other.0) {
            own.merge(more, || Stratum::new(classes), Stratum::merge);
        }
    }

    /// Gives the strata of a tier, each with the size of its unit.
    pub fn strata(&self, tier: Tier) -> impl Iterator<Item = (f64, &Stratum)> {
        self.0[tier as usize].iter()
    }

    pub fn rows(&self, tier: Tier) -> u64 {
        self.strata(tier).map(|(_, stratum)| stratum.tallies.rows).sum()
    }

    /// Sums these tiers of all the `summaries`.
    pub fn totals<'a>(
        summaries: impl IntoIterator<Item = &'a Self>,
        tiers: &[Tier],
        classes: usize,
    ) -> Totals {
        let strata = |summary: &'a Self| tiers.iter().flat_map(move |&tier| summary.strata(tier));
        let tallies = summaries.into_iter().flat_map(strata).map(|(unit, it)| (unit, &it.tallies));
        Totals::of(classes, tallies)
    }

    /// Lists the cells. A lattice is first coarsened until it has no more than `max_values` log-odds.
    pub fn cells(&self, scale: &Scale, max_values: usize) -> Result<Cells> {
        /// An estimate works on several copies of the log-odds.
        const BYTES_PER_VALUE: usize = 64;
        let (classes, inverse) = (scale.classes(), scale.inverse());
        let (mut cells, mut log_odds) = (Vec::new(), Vec::new());
        for tier in Tier::ALL {
            for (unit, stratum) in self.strata(tier) {
                let mut push = |mass: Mass| {
                    let [weight, squares] = mass.scaled(unit);
                    cells.push(Cell { weight, squares, tier });
                };
                match &stratum.shape {
                    Shape::Histogram(histogram) => {
                        for (mass, likelihoods) in histogram.cells() {
                            push(mass);
                            log_odds.extend(likelihoods);
                        }
                    }
                    Shape::Lattice(lattice) => {
                        let lattice = lattice.within(max_values / classes);
                        let values = log_odds.len() + lattice.cells().len() * classes;
                        memory::require("estimate the shares", BYTES_PER_VALUE * values)?;
                        for (mass, cell) in lattice.cells() {
                            push(mass);
                            let start = log_odds.len();
                            log_odds.resize(start + classes, 0.0);
                            log_odds[start + cell.top.0] = cell.top.1;
                            cell.others.iter().for_each(|it| log_odds[start + it.0] = it.1);
                        }
                    }
                }
            }
        }
        log_odds.chunks_mut(classes).for_each(inverse);
        Ok(Cells { classes, cells, log_odds })
    }

    /// About how much memory its rows take.
    #[cfg(feature = "pg")]
    pub fn heap_bytes(&self) -> usize {
        let bytes = |(_, stratum): (f64, &Stratum)| {
            size_of_val(&*stratum.tallies.classes)
                + match &stratum.shape {
                    Shape::Histogram(histogram) => 2 * size_of_val(&*histogram.0),
                    Shape::Lattice(lattice) => lattice.heap_bytes(),
                }
        };
        self.0.iter().flat_map(ByUnit::iter).map(bytes).sum()
    }

    /// Checks a summary that came from outside.
    pub fn validate(&self, classes: usize) -> Result<()> {
        self.0.iter().try_for_each(|tier| tier.validate(|stratum| stratum.validate(classes)))
    }
}

impl Cells {
    pub fn new(classes: usize) -> Self {
        Self { classes, cells: Vec::new(), log_odds: Vec::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Cell, &[f64])> {
        self.cells.iter().zip(self.log_odds.chunks(self.classes))
    }

    /// Adds the cells of `other`, of which each tier counts for the given part. A part of 0 leaves it out.
    pub fn extend(&mut self, other: &Self, parts: [f64; 3]) {
        for (&Cell { weight, squares, tier }, log_odds) in other.iter() {
            let part = parts[tier as usize];
            if part > 0.0 {
                self.cells.push(Cell { weight: part * weight, squares: part * squares, tier });
                self.log_odds.extend(log_odds);
            }
        }
    }

    pub fn weight(&self) -> f64 {
        self.cells.iter().map(|cell| cell.weight).sum()
    }

    pub fn squares(&self) -> f64 {
        self.cells.iter().map(|cell| cell.squares).sum()
    }

    pub fn effective_rows(&self) -> f64 {
        self.weight() * (self.weight() / self.squares())
    }

    /// The weighted sum over the cells of `values`, which has one for each cell and class.
    pub fn sum(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.classes];
        for (cell, values) in self.cells.iter().zip(values.chunks(self.classes)) {
            add_scaled(&mut sums, cell.weight, values);
        }
        sums
    }
}
