//! The scale of vacuity: how a text's strangeness sets its total evidence.

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::{Activation, Signals};
use crate::Result;
use crate::metrics::{OodReport, alarm_threshold};
use crate::opinion::Dirichlet;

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
    /// All texts that are less strange than this get the same vacuity, so that a row which the model has
    /// learned by heart does not stand out among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    floor: Option<f64>,
}

/// The median and the floor are taken to lie at least this far below the alarm. On a handful of rows
/// the quantiles may coincide.
const MIN_GAP: f64 = 0.5;

/// The floor rises until the chance that a training row has a lower vacuity than a held-out one, plus its
/// standard error, is at most this.
const MAX_MEMBERSHIP_AUC: f64 = 0.62;

/// With this percentage of held-out rows on the floor, that chance is at most 0.575 for any model.
const MAX_PERCENT_ON_THE_FLOOR: u8 = 85;

const TYPICAL_VACUITY: f64 = 0.01;

/// The log-odds of vacuity approach this and never reach it, so that f32 strengths still rank
/// the strangest texts and keep their labels.
const MAX_VACUITY_LOG_ODDS: f64 = 8.0;

impl VacuityScale {
    /// Fits the scale to the validation rows, with the distance counting `distance_weight` times as much
    /// as the lack of evidence. `trained` are rows that the model was trained on, from which the floor is
    /// set. It gives `None` if there are no validation rows.
    pub fn fit(
        validation: &[Signals],
        trained: &[Signals],
        activation: Activation,
        false_alarm_rate: f64,
        distance_weight: f64,
    ) -> Option<Self> {
        let distance = Spread::of(validation.iter().map(|row| row.distance));
        let lacks = validation.iter().map(|row| row.lack_of_evidence(activation));
        let mut scale = Self {
            lack_of_evidence: Spread::of(lacks),
            distance: Spread { deviation: distance.deviation / distance_weight, ..distance },
            alarm: 0.0,
            slope: 0.0,
            floor: None,
        };
        let [held_out, trained] = [validation, trained]
            .map(|rows| Vec::from_iter(rows.iter().map(|row| scale.strangeness(row, activation))));
        // The floor never changes which texts are flagged.
        let highest = alarm_threshold(&held_out, false_alarm_rate)? - MIN_GAP;
        scale.floor = hiding_floor(&trained, &held_out).map(|floor| floor.min(highest));
        scale.through(&held_out, false_alarm_rate)
    }

    /// Lays the line through the median of these strangenesses, and through their alarm threshold.
    fn through(&self, scores: &[f64], false_alarm_rate: f64) -> Option<Self> {
        let alarm = alarm_threshold(scores, false_alarm_rate)?;
        let alarm = self.floor.map_or(alarm, |floor| alarm.max(floor + MIN_GAP));
        let gap = (alarm - self.floored(alarm_threshold(scores, 0.5)?)).max(MIN_GAP);
        Some(Self { alarm, slope: (1.0 / TYPICAL_VACUITY - 1.0).ln() / gap, ..*self })
    }

    fn floored(&self, strangeness: f64) -> f64 {
        self.floor.filter(|&floor| floor > strangeness).unwrap_or(strangeness)
    }

    /// Fits the line anew, to opinions that this scale has scaled.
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

    /// Scales the evidence of an opinion as this scale would have, where `old` did.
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

    pub(super) fn evidence_per_class(&self, text: &Signals, activation: Activation) -> f64 {
        evidence_per_class(self.vacuity_log_odds(text, activation))
    }

    fn log_odds_at(&self, strangeness: f64) -> f64 {
        let log_odds = self.slope * (self.floored(strangeness) - self.alarm);
        log_odds / (log_odds.max(0.0) / MAX_VACUITY_LOG_ODDS).hypot(1.0)
    }
}

/// Gives the mean evidence e for each class, which makes the vacuity 1 / (1 + e).
fn evidence_per_class(vacuity_log_odds: f64) -> f64 {
    (-vacuity_log_odds).min(Activation::EXP_CAP).exp()
}

/// Finds the lowest quantile of the held-out rows' strangeness that, as a floor, hides which rows were
/// trained on. It gives `None` if they are hidden without one.
fn hiding_floor(trained: &[f64], held_out: &[f64]) -> Option<f64> {
    // This is the standard error of the Mann-Whitney statistic, with the training rows taken as known.
    let error = (12.0 * held_out.len() as f64).sqrt().recip();
    let is_hidden = |floor: f64| {
        let [trained, held_out] = [trained, held_out]
            .map(|scores| Vec::from_iter(scores.iter().map(|score| score.max(floor) as f32)));
        OodReport::new(&trained, &held_out).is_none_or(|it| it.auroc + error <= MAX_MEMBERSHIP_AUC)
    };
    if is_hidden(f64::NEG_INFINITY) {
        return None;
    }
    let quantile = |percent| alarm_threshold(held_out, 1.0 - f64::from(percent) / 100.0);
    let mut floors = (1..MAX_PERCENT_ON_THE_FLOOR).filter_map(quantile);
    floors.find(|&floor| is_hidden(floor)).or_else(|| quantile(MAX_PERCENT_ON_THE_FLOOR))
}
