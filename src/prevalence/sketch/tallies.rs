//! How many rows each class won, and the sums of its probabilities.

use serde::{Deserialize, Serialize};

use super::weight::{ByUnit, MAX_ROWS, Mass, Weight, float};
use crate::opinion::one_per_class;
use crate::prevalence::math::{add_scaled, check_range, winner};
use crate::{Error, Result};

/// Probabilities are summed in units of 1/`UNIT`, so that the order of the rows cannot matter.
pub const UNIT: u64 = 1 << 23;

/// Exact sums over rows whose weights have one unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tallies {
    pub rows: u64,
    pub mass: Mass,
    /// For each class, the weight of the rows that it won, and the weighted sums of its p and its p(1 − p).
    #[serde(deserialize_with = "one_per_class")]
    pub classes: Vec<[u128; 3]>,
}

impl Tallies {
    pub fn new(classes: usize) -> Self {
        Self { rows: 0, mass: Mass::default(), classes: vec![[0; 3]; classes] }
    }

    /// Adds a row to every class. With a `member`, the row counts for that class alone, as if it had won.
    pub fn add(&mut self, alpha: &[f32], mass: Mass, member: Option<usize>) {
        (self.rows, self.mass) = (self.rows + 1, self.mass + mass);
        self.classes[member.unwrap_or_else(|| winner(alpha))][0] += mass.0;
        let strength: f64 = alpha.iter().copied().map(f64::from).sum();
        let units = |value: f64| mass.0 * u128::from((value * UNIT as f64 + 0.5) as u64);
        for class in member.map_or(0..alpha.len(), |class| class..class + 1) {
            let (p, sums) = (f64::from(alpha[class]) / strength, &mut self.classes[class]);
            sums[1] += units(p);
            sums[2] += units(p * (1.0 - p));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        (self.rows, self.mass) = (self.rows + other.rows, self.mass + other.mass);
        let more = other.classes.as_flattened();
        self.classes.as_flattened_mut().iter_mut().zip(more).for_each(|(own, more)| *own += more);
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        let is_possible = |&[wins, p, variance]: &[u128; 3]| {
            wins <= self.mass.0 && p.max(variance) <= self.mass.0 * u128::from(UNIT)
        };
        if self.classes.len() == classes
            && self.rows > 0
            && self.mass.can_be_of(self.rows)
            && self.classes.iter().all(is_possible)
            && self.classes.iter().map(|sums| sums[0]).sum::<u128>() == self.mass.0
        {
            return Ok(());
        }
        Err(Error::malformed("tally", format!("it cannot be of rows with {classes} classes")))
    }
}

/// Tallies as plain numbers, with all their units together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Totals {
    pub rows: u64,
    /// The sums of the weights and of their squares.
    pub weight: f64,
    pub squares: f64,
    #[serde(deserialize_with = "one_per_class")]
    pub wins: Vec<f64>,
    #[serde(deserialize_with = "one_per_class")]
    pub expected: Vec<f64>,
    #[serde(deserialize_with = "one_per_class")]
    pub variance: Vec<f64>,
}

impl Totals {
    pub fn of<'a>(classes: usize, tallies: impl Iterator<Item = (f64, &'a Tallies)>) -> Self {
        let [wins, expected, variance] = [(); 3].map(|()| vec![0.0; classes]);
        let mut totals = Self { rows: 0, weight: 0.0, squares: 0.0, wins, expected, variance };
        for (unit, Tallies { rows, mass, classes }) in tallies {
            let [weight, squares] = mass.scaled(unit);
            totals.rows += rows;
            totals.weight += weight;
            totals.squares += squares;
            for (class, &[wins, p, variance]) in classes.iter().enumerate() {
                totals.wins[class] += unit * float(wins);
                totals.expected[class] += unit * float(p) / UNIT as f64;
                totals.variance[class] += unit * float(variance) / UNIT as f64;
            }
        }
        totals
    }

    /// Kish's effective number of rows: as many without weights would be as precise.
    pub fn effective_rows(&self) -> f64 {
        if self.rows == 0 { 0.0 } else { self.weight * (self.weight / self.squares) }
    }

    /// The mean of 4p(1 − p) for two classes. For any number, it is 0 if every row is sure, and 1 if every
    /// row has equal probabilities.
    pub fn conflict(&self) -> f64 {
        self.variance.iter().sum::<f64>() / self.weight / (1.0 - 1.0 / self.wins.len() as f64)
    }

    pub fn plus(mut self, other: &Self) -> Self {
        self.rows += other.rows;
        self.weight += other.weight;
        self.squares += other.squares;
        add_scaled(&mut self.wins, 1.0, &other.wins);
        add_scaled(&mut self.expected, 1.0, &other.expected);
        add_scaled(&mut self.variance, 1.0, &other.variance);
        self
    }

    /// Whether both are of the same rows, to the rounding of their sums. Weights count only by their ratios.
    pub fn are_of_the_rows_of(&self, other: &Self) -> bool {
        let is_close = |(a, b): (&f64, &f64)| (a / self.weight - b / other.weight).abs() < 1e-7;
        self.rows == other.rows
            && self.wins.iter().zip(&other.wins).all(is_close)
            && self.expected.iter().zip(&other.expected).all(is_close)
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        check_range("a number of rows", self.rows as f64, 1.0..=MAX_ROWS as f64)?;
        check_range("a total weight", self.weight, 1e-120..=1e140)?;
        check_range("an effective number of rows", self.effective_rows(), 1e-20..=1e30)?;
        [&self.wins, &self.expected, &self.variance].into_iter().try_for_each(|sums| {
            check_range("a number of sums", sums.len() as f64, classes as f64..=classes as f64)?;
            sums.iter().try_for_each(|sum| check_range("a mean", sum / self.weight, 0.0..=1.001))
        })
    }
}

/// Exact sums over the checked rows of an audit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckedTallies {
    pub all: ByUnit<Tallies>,
    /// Here each row counts only for its true class.
    pub members: ByUnit<Tallies>,
}

impl CheckedTallies {
    pub fn add(&mut self, alpha: &[f32], weight: Weight, class: usize) {
        for (sums, member) in [(&mut self.all, None), (&mut self.members, Some(class))] {
            sums.entry(weight.0, || Tallies::new(alpha.len())).add(alpha, weight.mass(), member);
        }
    }

    pub fn merge(&mut self, other: &Self, classes: usize) {
        self.all.merge(&other.all, || Tallies::new(classes), Tallies::merge);
        self.members.merge(&other.members, || Tallies::new(classes), Tallies::merge);
    }

    /// Gives the totals of all the rows, and those of the members of each class.
    pub fn totals(&self, classes: usize) -> [Totals; 2] {
        [&self.all, &self.members].map(|sums| Totals::of(classes, sums.iter()))
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        self.all.validate(|it| it.validate(classes))?;
        self.members.validate(|it| it.validate(classes))?;
        let size = |(unit, it): (f64, &Tallies)| (unit, it.rows, it.mass);
        if self.all.iter().map(size).eq(self.members.iter().map(size)) {
            return Ok(());
        }
        Err(Error::malformed("list of sums", "it is not of one set of checked rows"))
    }
}
