//! The uncertainty measures of Hu and Khan 2021, section 2.

use serde::{Deserialize, Deserializer};

use crate::support::bounded;
use crate::support::error::within_limit;
use crate::{Error, Result};

pub const MAX_CLASSES: usize = 1000;

/// Deserialises a list that has at most one item for each class.
pub(crate) fn one_per_class<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    bounded::list(deserializer, "the number of classes", MAX_CLASSES)
}

/// Dirichlet strengths: at least two, each finite and at least 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Dirichlet(Box<[f32]>);

impl Dirichlet {
    pub fn new(alpha: Vec<f32>) -> Result<Self> {
        if alpha.len() < 2 {
            return Err(Error::invalid("the number of strengths", "at least 2", alpha.len()));
        }
        within_limit("the number of classes", alpha.len(), MAX_CLASSES)?;
        alpha.iter().try_for_each(|&strength| check_strength(strength.into()))?;
        Ok(Self(alpha.into()))
    }

    /// Checks before rounding, so that an error names the value as it was given.
    pub fn from_f64(alpha: &[f64]) -> Result<Self> {
        alpha.iter().copied().try_for_each(check_strength)?;
        Self::new(alpha.iter().map(|&strength| strength as f32).collect())
    }

    pub fn alpha(&self) -> &[f32] {
        &self.0
    }

    pub fn classes(&self) -> usize {
        self.0.len()
    }

    pub fn strength(&self) -> f64 {
        self.0.iter().copied().map(f64::from).sum()
    }

    /// Finds the class with the most evidence. Of equal classes, the first wins.
    pub fn winner(&self) -> usize {
        (1..self.classes()).fold(0, |best, k| if self.0[k] > self.0[best] { k } else { best })
    }

    pub fn evidence(&self) -> impl Iterator<Item = f64> + Clone {
        self.0.iter().map(|&alpha| f64::from(alpha) - 1.0)
    }

    /// Expected probabilities (eq. 4).
    pub fn probabilities(&self) -> Vec<f64> {
        let strength = self.strength();
        self.0.iter().map(|&alpha| f64::from(alpha) / strength).collect()
    }

    /// Uncertainty from lack of evidence (eq. 6).
    pub fn vacuity(&self) -> f64 {
        self.classes() as f64 / self.strength()
    }

    /// Uncertainty from conflicting evidence (eq. 7).
    pub fn dissonance(&self) -> f64 {
        let strength = self.strength();
        // A belief of zero adds to no sum, and leaving it out keeps every denominator positive.
        let beliefs: Vec<f64> =
            self.evidence().filter(|&e| e > 0.0).map(|e| e / strength).collect();
        if beliefs.len() < 2 {
            return 0.0;
        }
        let term = |(i, &own): (usize, &f64)| {
            let others = beliefs[..i].iter().chain(&beliefs[i + 1..]);
            let balanced: f64 = others.clone().map(|&other| other * balance(own, other)).sum();
            own * balanced / others.sum::<f64>()
        };
        beliefs.iter().enumerate().map(term).sum()
    }

    /// Shannon entropy of the expected probabilities, in nats.
    pub fn entropy(&self) -> f64 {
        self.probabilities().iter().map(|p| -p * p.ln()).sum()
    }
}

/// Relative mass balance of two positive beliefs (eq. 8).
fn balance(a: f64, b: f64) -> f64 {
    1.0 - (a - b).abs() / (a + b)
}

fn check_strength(strength: f64) -> Result<()> {
    if (1.0..=f64::from(f32::MAX)).contains(&strength) {
        return Ok(());
    }
    Err(Error::invalid("a Dirichlet strength", "from 1 to 3.4e38", format!("{strength:?}")))
}
