//! What a model's held-out rows say about its use for counting.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::natural::Natural;
use super::priors::home;
use super::{MIN_PROBABILITY, check_range, normalise, softmax};
use crate::Result;
use crate::opinion::{MAX_CLASSES, one_per_class};

/// A class that training never saw still needs a prior to divide by.
const MIN_PRIOR: f64 = 1e-6;

/// How to correct a model's probabilities, and how far to trust the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Calibration {
    #[serde(deserialize_with = "one_per_class")]
    pub(super) classes: Vec<Class>,
    /// This multiplies every log likelihood ratio. It is below 1 for an overconfident model.
    pub(super) slope: f64,
    /// The standard deviation, between groups, of the error in a group's log-odds.
    pub(super) drift: f64,
    /// How many labeled groups were seen.
    pub(super) groups: u32,
    /// What those groups were like. Only a model of two classes has this.
    pub(super) natural: Option<Natural>,
    /// Whether the model will meet other kinds of text than its held-out rows.
    pub(super) new_domains: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Class {
    /// The class's share of the training rows.
    pub prior: f64,
    /// This is added to the class's log likelihood.
    pub offset: f64,
    /// The standard error of the class's corrected log-odds. Stored forms call it `doubt`.
    #[serde(rename = "doubt")]
    pub log_odds_std_error: f64,
    /// The number of the class's held-out rows that were in distribution.
    pub kept: u32,
    /// Its held-out rows that were flagged as out of distribution.
    pub flagged: u32,
    /// The number of true positives among the kept rows.
    pub hits: u32,
    /// The number of false positives among the kept rows.
    pub false_hits: u32,
}

impl Calibration {
    /// Makes the calibration of a model that has no held-out rows, so any text may be of a new kind
    /// to it.
    pub fn from_prior(train_prior: &[f64]) -> Result<Self> {
        train_prior
            .iter()
            .try_for_each(|&share| check_range("a training prior", share, 0.0..=1.0))?;
        let mut prior: Vec<f64> = train_prior.iter().map(|share| share.max(MIN_PRIOR)).collect();
        normalise(&mut prior);
        let class =
            |prior| Class { prior, log_odds_std_error: home::STD_ERROR, ..Class::default() };
        let calibration = Self {
            classes: prior.into_iter().map(class).collect(),
            slope: 1.0,
            drift: home::DRIFT,
            groups: 0,
            natural: None,
            new_domains: true,
        };
        calibration.validate().map(|()| calibration)
    }

    /// Marks a general model, which will meet kinds of text on which it was not calibrated. In a
    /// manifest this is `"new_domains": true`.
    pub fn allow_for_new_domains(self) -> Self {
        Self { new_domains: true, ..self }
    }

    pub fn classes(&self) -> usize {
        self.classes.len()
    }

    pub fn train_prior(&self) -> Vec<f64> {
        self.classes.iter().map(|class| class.prior).collect()
    }

    pub fn has_groups(&self) -> bool {
        self.groups > 0
    }

    pub fn groups(&self) -> usize {
        self.groups as usize
    }

    /// Whether estimates come from the priors for a new site, and not from this calibration.
    pub(crate) fn is_for_new_sites(&self) -> bool {
        self.new_domains && self.classes() == 2
    }

    /// Whether a class seems to have had a single row in a large table, as a header has. A tenth of the
    /// rows are held out, and a rare label's rows are repeated up to eight times.
    #[cfg(feature = "pg")]
    pub(crate) fn had_one_row(&self, class: usize) -> bool {
        let (own, held_out) = (&self.classes[class], self.kept() + self.flagged());
        let is_rare =
            own.prior * (self.classes() as f64) < 0.5 && own.prior * 9.0 * held_out < 13.0;
        held_out > 0.0 && own.kept + own.flagged <= 1 && own.hits == 0 && is_rare
    }

    /// The share of the held-out rows that were flagged, if there were any.
    pub(crate) fn false_alarm_rate(&self) -> Option<f64> {
        (self.kept() > 0.0).then(|| self.flagged() / (self.flagged() + self.kept()))
    }

    /// Counts the held-out rows that were in distribution.
    pub(super) fn kept(&self) -> f64 {
        self.classes.iter().map(|class| f64::from(class.kept)).sum()
    }

    /// Counts the held-out rows that were flagged.
    pub(super) fn flagged(&self) -> f64 {
        self.classes.iter().map(|class| f64::from(class.flagged)).sum()
    }

    /// Each class's likelihood up to a common factor: the classifier's own probability, which is
    /// its share of the evidence, over the training prior.
    pub(super) fn likelihoods(&self, alpha: &[f32]) -> impl Iterator<Item = f64> {
        let evidence = alpha.iter().map(|&strength| (f64::from(strength) - 1.0).max(0.0));
        let total: f64 = evidence.clone().sum();
        evidence.zip(&self.classes).map(move |(evidence, class)| {
            if total > 0.0 { (evidence / total).max(MIN_PROBABILITY) / class.prior } else { 1.0 }
        })
    }

    /// Gives the likelihoods after the calibration has corrected them, scaled to sum to 1.
    pub(super) fn corrected(&self, alpha: &[f32]) -> Vec<f64> {
        let correct = |(own, class): (f64, &Class)| self.slope * own.ln() + class.offset;
        let mut logs: Vec<f64> = self.likelihoods(alpha).zip(&self.classes).map(correct).collect();
        softmax(&mut logs);
        logs
    }

    /// Corrects the log likelihood ratio of the second of two classes.
    pub(super) fn corrected_log_ratio(&self, log_ratio: f64) -> f64 {
        self.slope * log_ratio + self.classes[1].offset - self.classes[0].offset
    }

    /// The share of each class's genuine rows that are flagged as out of distribution.
    pub(super) fn false_alarms(&self) -> impl Iterator<Item = f64> {
        /// A class needs about this many rows before its own rate counts for more than the pooled.
        const POOLED_ROWS: f64 = 30.0;
        /// Counts are divided by one less the rate, which billions of flagged rows round to zero.
        const MAX_RATE: f64 = 1.0 - 1e-12;
        let flagged = self.flagged();
        let pooled = flagged / (flagged + self.kept() + POOLED_ROWS);
        self.classes.iter().map(move |class| {
            let (kept, flagged) = (f64::from(class.kept), f64::from(class.flagged));
            let own = (flagged + POOLED_ROWS * pooled) / (kept + flagged + POOLED_ROWS);
            (if self.new_domains { pooled } else { own }).min(MAX_RATE)
        })
    }

    /// The standard deviation of the error in a share that comes of confident mistakes, which no
    /// shift of log-odds describes. A rate of 1/m can hide in m held-out rows.
    pub(super) fn blind_spot(&self) -> f64 {
        const LARGEST: f64 = 0.1;
        const NEW_DOMAIN: f64 = 0.03;
        let unseen = (1.0 / (self.kept() + 2.0)).min(LARGEST);
        let of_two = match (self.new_domains, self.kept() > 0.0) {
            (false, _) => unseen,
            (true, true) => unseen.hypot(NEW_DOMAIN),
            (true, false) => NEW_DOMAIN,
        };
        // The mistakes are shared out among the classes.
        of_two * (2.0 / self.classes() as f64).sqrt()
    }

    fn validate(&self) -> Result<()> {
        check_range("the number of classes", self.classes() as f64, 2.0..=MAX_CLASSES as f64)?;
        check_range("a calibration's slope", self.slope, 0.01..=5.0)?;
        check_range("a calibration's drift", self.drift, 0.0..=10.0)?;
        for class in &self.classes {
            check_range("a training prior", class.prior, MIN_PRIOR / MAX_CLASSES as f64..=1.0)?;
            check_range("a class's offset", class.offset, -30.0..=30.0)?;
            check_range("a class's doubt", class.log_odds_std_error, 0.0..=10.0)?;
            check_range("a class's hits", class.hits.into(), 0.0..=class.kept.into())?;
        }
        let kept = self.kept();
        self.classes.iter().try_for_each(|class| {
            let others = kept - f64::from(class.kept);
            check_range("a class's false hits", class.false_hits.into(), 0.0..=others)
        })?;
        self.natural.as_ref().map_or(Ok(()), Natural::validate)
    }
}

impl Serialize for Calibration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Calibration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let calibration = Self::deserialize(deserializer)?;
        calibration.validate().map_err(de::Error::custom)?;
        Ok(calibration)
    }
}
