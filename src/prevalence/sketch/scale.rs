//! How a row's strengths become the likelihoods that a summary bins, and how a bin becomes log-odds again.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::opinion::{MAX_CLASSES, one_per_class};
use crate::prevalence::math::{MIN_PROBABILITY, check_range, normalise, softmax, winner};

/// No class counts as less likely than the winner by more than this, plus the logarithm of its rivals.
pub const MAX_LOG_ODDS: f64 = 7.0;

/// A class that training never saw still needs a prior to divide by.
const MIN_PRIOR: f64 = 1e-6;

/// It is fixed for a version of a model, so that all of that version's summaries merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// Whether a class's probability is its share of the evidence. Without a model there is no classifier
    /// behind the evidence, and the probability is the Dirichlet's mean.
    pub of_evidence: bool,
    /// Each class's share of the training rows.
    #[serde(deserialize_with = "one_per_class")]
    pub train_prior: Vec<f64>,
    /// With more than two classes, a cell is too wide to be corrected well afterwards. So each log
    /// likelihood is first multiplied by the slope, and gets its class's offset.
    pub slope: f64,
    #[serde(deserialize_with = "one_per_class")]
    pub offsets: Vec<f64>,
}

impl Scale {
    pub fn new(train_prior: &[f64]) -> Result<Self> {
        train_prior.iter().try_for_each(|&it| check_range("a training prior", it, 0.0..=1.0))?;
        let mut train_prior = Vec::from_iter(train_prior.iter().map(|share| share.max(MIN_PRIOR)));
        normalise(&mut train_prior);
        let offsets = vec![0.0; train_prior.len()];
        let scale = Self { of_evidence: true, train_prior, slope: 1.0, offsets };
        scale.validate().map(|()| scale)
    }

    pub fn classes(&self) -> usize {
        self.train_prior.len()
    }

    /// Gives each class's probability over its training prior.
    pub fn likelihoods(&self, alpha: &[f32]) -> impl Iterator<Item = f64> {
        let base = f64::from(self.of_evidence);
        let evidence = alpha.iter().map(move |&strength| (f64::from(strength) - base).max(0.0));
        let total: f64 = evidence.clone().sum();
        evidence.zip(&self.train_prior).map(move |(evidence, prior)| {
            if total > 0.0 { (evidence / total).max(MIN_PROBABILITY) / prior } else { 1.0 }
        })
    }

    /// Gives the likelihoods after the slope and the offsets, scaled to sum to 1.
    pub fn corrected(&self, alpha: &[f32]) -> Vec<f64> {
        let correct = |(own, offset): (f64, &f64)| self.slope * own.ln() + offset;
        let mut logs = Vec::from_iter(self.likelihoods(alpha).zip(&self.offsets).map(correct));
        softmax(&mut logs);
        logs
    }

    /// Gives the log-odds of each class against the winner, as the model itself has them.
    pub fn log_odds(&self, alpha: &[f32]) -> Vec<f64> {
        let own = |(likelihood, prior): (f64, &f64)| (likelihood * prior).ln();
        let mut logs = Vec::from_iter(self.likelihoods(alpha).zip(&self.train_prior).map(own));
        against_the_winner(&mut logs);
        logs
    }

    /// Makes a function that turns a cell's corrected likelihoods back into those log-odds, in place.
    pub fn inverse(&self) -> impl Fn(&mut [f64]) {
        let shift = |(prior, offset): (&f64, &f64)| prior.ln() - offset / self.slope;
        let shifts = Vec::from_iter(self.train_prior.iter().zip(&self.offsets).map(shift));
        move |cell| {
            for (value, shift) in cell.iter_mut().zip(&shifts) {
                *value = if *value > 0.0 { value.ln() / self.slope + shift } else { f64::MIN };
            }
            against_the_winner(cell);
        }
    }

    pub fn validate(&self) -> Result<()> {
        let classes = self.classes() as f64;
        check_range("the number of classes", classes, 2.0..=MAX_CLASSES as f64)?;
        check_range("the number of offsets", self.offsets.len() as f64, classes..=classes)?;
        check_range("a calibration's slope", self.slope, 0.01..=5.0)?;
        self.train_prior.iter().zip(&self.offsets).try_for_each(|(&prior, &offset)| {
            check_range("a training prior", prior, MIN_PRIOR / MAX_CLASSES as f64..=1.0)?;
            check_range("a class's offset", offset, -30.0..=30.0)
        })
    }
}

fn against_the_winner(logs: &mut [f64]) {
    let rivals = if logs.len() == 2 { 0.0 } else { ((logs.len() - 1) as f64).ln() };
    let top = logs[winner(logs)];
    logs.iter_mut().for_each(|log| *log = (*log - top).max(-MAX_LOG_ODDS - rivals));
}
