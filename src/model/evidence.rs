//! From logits to evidence, which may fade with distance from the training data.

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use crate::Result;
use crate::metrics::alarm_threshold;
use crate::opinion::{Basis, Dirichlet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Exp,
    Softplus,
    /// A softmax gives probabilities, and no evidence.
    Softmax,
}

impl Activation {
    /// Larger logits add no evidence, so that sums stay far from overflow.
    pub const EXP_CAP: f64 = 20.0;

    pub fn basis(self) -> Basis {
        if self == Self::Softmax { Basis::Softmax } else { Basis::Evidence }
    }
}

/// What a network says of one text, before it is weighed against the validation rows.
#[derive(Clone, Debug)]
pub struct Signals {
    pub logits: Vec<f32>,
    /// The log of the Mahalanobis distance to the nearest class, or what the nearest training row makes
    /// of it; 0 without a density.
    pub distance: f64,
}

impl Signals {
    pub fn of_logits(logits: Vec<f32>) -> Self {
        Self { logits, distance: 0.0 }
    }

    /// The logarithm of the sum of the exponentials of the logits.
    fn normaliser(&self) -> f64 {
        let logits = self.logits.iter().copied().map(f64::from);
        let top = logits.clone().fold(f64::NEG_INFINITY, f64::max);
        top + logits.map(|logit| (logit - top).exp()).sum::<f64>().ln()
    }

    /// The logarithm of each class's probability under a softmax.
    pub fn log_probabilities(&self) -> impl Iterator<Item = f64> {
        let normaliser = self.normaliser();
        self.logits.iter().map(move |&logit| f64::from(logit) - normaliser)
    }

    fn evidence(&self, activation: Activation) -> impl Iterator<Item = f64> + Clone {
        let normaliser = if activation == Activation::Softmax { self.normaliser() } else { 0.0 };
        let evidence = move |logit: f64| match activation {
            Activation::Exp => logit.min(Activation::EXP_CAP).exp(),
            Activation::Softplus => logit.max(0.0) + (-logit.abs()).exp().ln_1p(),
            Activation::Softmax => Basis::SOFTMAX_SCALE * (logit - normaliser).exp(),
        };
        self.logits.iter().map(move |&logit| evidence(logit.into()) + 1e-100)
    }

    /// Between two classes, a text that supports both has a smaller total than a clear one, though
    /// it is no stranger; the mean of the logs does not hold that against it. Among many classes,
    /// most of that mean is about classes that do not matter, so the total takes over.
    fn lack_of_evidence(&self, activation: Activation) -> f64 {
        let evidence = self.evidence(activation);
        let weight = 1.0 / (self.logits.len() - 1) as f64;
        let (mean, total) = (evidence.clone().map(f64::ln).mean(), evidence.sum::<f64>().ln());
        -(weight * mean + (1.0 - weight) * total)
    }

    /// Adds the same number to every logit, which changes no odds, so that the lack of evidence
    /// under the activation `exp` becomes `lack`.
    pub(crate) fn with_lack_of_evidence(mut self, lack: f64) -> Self {
        let shift = (self.lack_of_evidence(Activation::Exp) - lack) as f32;
        self.logits.iter_mut().for_each(|logit| *logit += shift);
        self
    }

    /// Gives each class the summed evidence, or probability, of its outputs. `classes` has the class
    /// of each output.
    pub(crate) fn merged(self, classes: &[usize], activation: Activation) -> Self {
        let mut sums = vec![0.0; classes.iter().max().map_or(0, |last| last + 1)];
        self.evidence(activation)
            .zip(classes)
            .for_each(|(evidence, &class)| sums[class] += evidence);
        let logit = |evidence: f64| match activation {
            Activation::Exp | Activation::Softmax => evidence.ln(),
            Activation::Softplus => evidence + (-(-evidence).exp_m1()).ln(),
        };
        Self { logits: sums.into_iter().map(|sum| logit(sum) as f32).collect(), ..self }
    }

    /// VacuityScale scales all the evidence by one factor, so the winner and the odds are unchanged.
    pub fn dirichlet(
        &self,
        activation: Activation,
        fading: Option<&VacuityScale>,
    ) -> Result<Dirichlet> {
        let evidence = self.evidence(activation);
        let factor = fading.map_or(1.0, |fading| {
            let total = self.logits.len() as f64
                * evidence_per_class(fading.vacuity_log_odds(self, activation));
            total / evidence.clone().sum::<f64>()
        });
        Dirichlet::new(evidence.map(|e| (1.0 + factor * e) as f32).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spread {
    pub mean: f64,
    pub deviation: f64,
}

/// Below this a spread is rounding error, as when all validation rows are the same text.
const MIN_SPREAD: f64 = 1e-3;

impl Spread {
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        Self { mean: values.clone().mean(), deviation: values.std_dev().max(MIN_SPREAD) }
    }

    pub fn standardise(&self, value: f64) -> f64 {
        (value - self.mean) / self.deviation
    }
}

/// Sets a text's total evidence from how strange it is, on a scale that every model shares: the
/// median validation row has vacuity 0.01, and the row at the false alarm rate has 0.5.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VacuityScale {
    lack_of_evidence: Spread,
    distance: Spread,
    /// The strangeness at which vacuity is one half.
    alarm: f64,
    /// The log-odds of vacuity rise by this much for each unit of strangeness.
    slope: f64,
}

const TYPICAL_VACUITY: f64 = 0.01;

/// The log-odds of vacuity approach this and never reach it, so that f32 strengths still rank
/// the strangest texts and keep their labels.
const MAX_VACUITY_LOG_ODDS: f64 = 8.0;

impl VacuityScale {
    /// Fits the scale to the validation rows. It gives `None` if there are none.
    pub fn fit(rows: &[Signals], activation: Activation, false_alarm_rate: f64) -> Option<Self> {
        Self::fit_weighted(rows, activation, false_alarm_rate, 1.0)
    }

    /// As [`Self::fit`], with the distance counting `weight` times as much as the lack of evidence.
    pub(crate) fn fit_weighted(
        rows: &[Signals],
        activation: Activation,
        false_alarm_rate: f64,
        weight: f64,
    ) -> Option<Self> {
        let distance = Spread::of(rows.iter().map(|row| row.distance));
        let fading = Self {
            lack_of_evidence: Spread::of(rows.iter().map(|row| row.lack_of_evidence(activation))),
            distance: Spread { deviation: distance.deviation / weight, ..distance },
            alarm: 0.0,
            slope: 0.0,
        };
        let scores: Vec<f64> = rows.iter().map(|row| fading.strangeness(row, activation)).collect();
        fading.through(&scores, false_alarm_rate)
    }

    /// Lays the line through the median of these strangenesses, and through their alarm threshold.
    fn through(&self, scores: &[f64], false_alarm_rate: f64) -> Option<Self> {
        let alarm = alarm_threshold(scores, false_alarm_rate)?;
        // On a handful of rows the two quantiles may coincide.
        let gap = (alarm - alarm_threshold(scores, 0.5)?).max(0.5);
        Some(Self { alarm, slope: (1.0 / TYPICAL_VACUITY - 1.0).ln() / gap, ..*self })
    }

    /// Fits the line anew, to opinions that this fading has scaled.
    pub(super) fn refitted<'a>(
        &self,
        rows: impl Iterator<Item = &'a Dirichlet>,
        false_alarm_rate: f64,
    ) -> Option<Self> {
        self.through(
            &Vec::from_iter(rows.map(|row| self.strangeness_behind(row))),
            false_alarm_rate,
        )
    }

    /// Scales the evidence of an opinion as this fading would have, where `old` did.
    pub(super) fn rescaled(&self, old: &Self, opinion: &Dirichlet) -> Result<Dirichlet> {
        let total: f64 = opinion.evidence().sum();
        let wanted = evidence_per_class(self.log_odds_at(old.strangeness_behind(opinion)));
        let factor = if total > 0.0 { wanted * opinion.classes() as f64 / total } else { 0.0 };
        Dirichlet::new(
            opinion.evidence().map(|evidence| (1.0 + factor * evidence) as f32).collect(),
        )
    }

    /// Undoes the line and its levelling off, as nearly as the rounding of the strengths allows.
    fn strangeness_behind(&self, opinion: &Dirichlet) -> f64 {
        let levelled = (opinion.classes() as f64 / opinion.evidence().sum::<f64>()).ln();
        let levelled = levelled.min(0.9999 * MAX_VACUITY_LOG_ODDS);
        let room = 1.0 - (levelled.max(0.0) / MAX_VACUITY_LOG_ODDS).powi(2);
        self.alarm + levelled / room.sqrt() / self.slope
    }

    /// Gives the means and the deviations by which strangeness is measured.
    pub(super) fn scale(&self) -> [[f64; 2]; 2] {
        [self.lack_of_evidence, self.distance].map(|spread| [spread.mean, spread.deviation])
    }

    pub(super) fn is_valid(&self) -> bool {
        [self.lack_of_evidence.deviation, self.distance.deviation, self.slope]
            .iter()
            .all(|&x| x > 0.0)
    }

    fn strangeness(&self, text: &Signals, activation: Activation) -> f64 {
        self.lack_of_evidence.standardise(text.lack_of_evidence(activation))
            + self.distance.standardise(text.distance)
    }

    /// Gives the log-odds of a text's vacuity, which are 0 at the false alarm rate.
    pub(crate) fn vacuity_log_odds(&self, text: &Signals, activation: Activation) -> f64 {
        self.log_odds_at(self.strangeness(text, activation))
    }

    fn log_odds_at(&self, strangeness: f64) -> f64 {
        let log_odds = self.slope * (strangeness - self.alarm);
        log_odds / (log_odds.max(0.0) / MAX_VACUITY_LOG_ODDS).hypot(1.0)
    }
}

/// Gives the mean evidence e for each class, which makes the vacuity 1 / (1 + e).
fn evidence_per_class(vacuity_log_odds: f64) -> f64 {
    (-vacuity_log_odds).min(Activation::EXP_CAP).exp()
}
