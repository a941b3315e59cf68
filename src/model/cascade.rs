//! A cascade: an n-gram reader in front of an encoder.
//!
//! The reader sees every text. It answers alone where it is sure and the text is familiar, and passes
//! the others on. The choice depends on the text alone, so an opinion still does not depend on its
//! batch. The rest of the model's files are those of the encoder.

use super::{Activation, Cascade, Signals, VacuityScale};
use crate::metrics::alarm_threshold;

/// This part of the rows that are passed on go because they are unfamiliar. The rest are close calls.
const UNFAMILIAR_PART: f64 = 1.0 / 3.0;

/// The pair's lack of evidence is the log-odds of its vacuity times this, which keeps its logits below
/// the cap on evidence. The manifest's own scale of vacuity undoes it.
const LACK_PER_LOG_ODDS: f64 = 0.25;

/// The gap between the two largest logits.
fn margin(signals: &Signals) -> f64 {
    let top_two =
        |[first, second]: [f32; 2], &logit: &f32| [first.max(logit), second.max(first.min(logit))];
    let [first, second] = signals.logits.iter().fold([f32::NEG_INFINITY; 2], top_two);
    (first - second).into()
}

impl Cascade {
    /// Sets the thresholds so that `share` of the validation rows are passed on. It gives `None` if
    /// either of the two could read none of them.
    pub(crate) fn fit(
        by_reader: &[Signals],
        by_encoder: &[Signals],
        share: f64,
        false_alarm_rate: f64,
    ) -> Option<Self> {
        // Only the pair's vacuity is shown, so these two scales need no floor.
        let scale = |rows| VacuityScale::fit(rows, &[], Activation::Exp, false_alarm_rate, 1.0);
        let (reader, encoder) = (scale(by_reader)?, scale(by_encoder)?);
        let vacuities: Vec<f64> =
            by_reader.iter().map(|row| reader.vacuity_log_odds(row, Activation::Exp)).collect();
        let unfamiliar = share * UNFAMILIAR_PART;
        let max_vacuity_log_odds = alarm_threshold(&vacuities, unfamiliar)?;
        let familiar = by_reader
            .iter()
            .zip(&vacuities)
            .filter(|(_, vacuity)| **vacuity <= max_vacuity_log_odds);
        let closeness: Vec<f64> = familiar.map(|(row, _)| -margin(row)).collect();
        let min_margin = -alarm_threshold(&closeness, (share - unfamiliar) / (1.0 - unfamiliar))?;
        Some(Self { min_margin, sides: None, max_vacuity_log_odds, reader, encoder })
    }

    /// Whether a text needs the encoder, given what the reader made of it.
    pub(crate) fn passes_on(&self, by_reader: Option<&Signals>) -> bool {
        by_reader.is_some_and(|signals| {
            let sides = self.sides.as_ref().map(|sides| signals.merged(sides, Activation::Exp));
            margin(sides.as_ref().unwrap_or(signals)) < self.min_margin
                || self.reader.vacuity_log_odds(signals, Activation::Exp)
                    > self.max_vacuity_log_odds
        })
    }

    /// Gives the pair's signals. Where both have read the text, their logits are averaged, and so are
    /// the log-odds of their vacuities. A sum would count the same words twice.
    pub(crate) fn join(
        &self,
        by_reader: Option<Signals>,
        by_encoder: Option<Signals>,
    ) -> Option<Signals> {
        let by_reader = by_reader?;
        let mut vacuity = self.reader.vacuity_log_odds(&by_reader, Activation::Exp);
        let mut logits = by_reader.logits;
        if let Some(by_encoder) = by_encoder {
            vacuity = vacuity.midpoint(self.encoder.vacuity_log_odds(&by_encoder, Activation::Exp));
            logits
                .iter_mut()
                .zip(by_encoder.logits)
                .for_each(|(own, other)| *own = own.midpoint(other));
        }
        let mean = logits.iter().sum::<f32>() / logits.len() as f32;
        logits.iter_mut().for_each(|logit| *logit -= mean);
        Some(
            Signals::of_logits(logits)
                .with_lack_of_evidence(LACK_PER_LOG_ODDS * vacuity.max(-16.0)),
        )
    }
}
