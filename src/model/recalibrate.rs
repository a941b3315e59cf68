//! Versions that share their weights, and differ only in their calibration and their flag. An opinion
//! of one can be turned into that of another, with no scoring.

use serde_json::json;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::label_sets::ROWS_TO_CONTRADICT;
use super::{LabelScores, Manifest, VacuityScale};
use crate::metrics::alarm_threshold;
use crate::opinion::{Dirichlet, Fingerprint, Opinion, Origin};
use crate::prevalence::{LabeledRow, Sketch};
use crate::support::watch::Watch;
use crate::{Error, Result};

/// This many labeled rows set the flag anew, and make a calibration that later ones build on.
const ROWS_TO_REPLACE: usize = 400;

/// A refitted flag keeps the rate that the model had on its held-out rows, within this range.
const FALSE_ALARM_RATES: [f64; 2] = [0.01, 0.05];

impl Manifest {
    /// Identifies all that decides a text's logits and its strangeness. Sketches store it, so what goes
    /// into it must never change.
    pub fn weights(&self) -> Fingerprint {
        let Self { files, max_tokens, pooling, activation, mc_dropout, clean, truncation, .. } =
            self;
        let (scale, cascade) =
            (self.vacuity_scale.as_ref().map(VacuityScale::scale), self.cascade.as_deref());
        let files = Vec::from_iter(files.iter().map(|(kind, file)| (kind, file.sha256)));
        let reading =
            json!([max_tokens, pooling, activation, mc_dropout, clean, truncation, self.merged]);
        let thresholds = cascade.map(|it| [it.min_margin, it.max_vacuity_log_odds]);
        Fingerprint::of(json!([files, reading, scale, thresholds]).to_string().as_bytes())
    }

    /// Whether the calibration that a further one would start from was fitted to groups.
    pub fn has_fitted_groups(&self) -> bool {
        self.before_update.as_deref().unwrap_or(&self.calibration).has_groups
    }

    /// Makes a sketch of no rows, for the version that has this manifest.
    pub fn empty_sketch(&self, origin: Origin) -> Result<Sketch> {
        let (labels, calibration) = (self.labels.clone(), self.calibration.clone());
        Sketch::new(origin, self.weights(), labels, self.positive, calibration)
    }

    /// Makes the opinion that has these strengths.
    pub fn opinion(&self, dirichlet: Dirichlet, origin: Origin) -> Result<Opinion> {
        let (label, ood) = (self.labels[dirichlet.winner()].clone(), self.is_ood(&dirichlet));
        Ok(Opinion::new(dirichlet, label, ood, Some(origin))?.with_basis(self.basis()))
    }

    /// Gives the strengths that this model would give to the text for which `maker` gave `strengths`.
    /// The two must have the same weights.
    pub fn recalibrate(&self, maker: &Self, strengths: &Dirichlet) -> Result<Dirichlet> {
        if strengths.classes() != self.labels.len() {
            return Err(Error::malformed(
                "opinion",
                format!("its model has {} labels", self.labels.len()),
            ));
        }
        match (&maker.vacuity_scale, &self.vacuity_scale) {
            (Some(old), Some(new)) if old != new => new.rescaled(old, strengths),
            _ => Ok(strengths.clone()),
        }
    }

    /// Gives this model as `rows` calibrate it. They are its own opinions, with their true classes.
    /// If none has a group, the flag is refitted to them too.
    pub fn calibrated(&self, mut rows: Vec<LabeledRow>, watch: &dyn Watch) -> Result<Self> {
        let original = self.before_update.as_deref().unwrap_or(&self.calibration);
        // A nightly call sees mostly the same rows again, so each starts from the original.
        let before_update = (rows.len() < ROWS_TO_REPLACE).then(|| Box::new(original.clone()));
        let mut new = Self { calibration: original.clone(), before_update, ..self.clone() };
        if rows.iter().all(|row| row.group.is_none()) {
            new.refit_flag(&rows);
            for row in &mut rows {
                watch.check()?;
                row.dirichlet = new.recalibrate(self, &row.dirichlet)?;
                row.ood = new.is_ood(&row.dirichlet);
            }
        }
        new.calibration = original.updated(&rows, watch)?;
        new.label_scores = LabelScores::updated(new.label_scores.as_ref(), &rows);
        Ok(new)
    }

    /// Many rows set the flag anew. Fewer do so only if chance cannot explain how many of them it flags.
    /// Blank rows are flagged whatever the threshold, and say nothing of it.
    fn refit_flag(&mut self, rows: &[LabeledRow]) {
        let [least, most] = FALSE_ALARM_RATES;
        let rate = self.calibration.false_alarm_rate().map_or(most, |rate| rate.clamp(least, most));
        let rows = rows.iter().map(|row| &row.dirichlet).filter(|it| it.vacuity() < 1.0);
        let (count, flagged) =
            (rows.clone().count(), rows.clone().filter(|it| self.is_ood(it)).count());
        if count < ROWS_TO_CONTRADICT
            || count < ROWS_TO_REPLACE && is_plausible(flagged, count, rate)
        {
            return;
        }
        // The held-out rows were judged under the old flag, and its scale of evidence.
        self.label_scores = None;
        if let Some(scale) = &mut self.vacuity_scale {
            *scale = scale.refitted(rows, rate).unwrap_or_else(|| scale.clone());
        } else {
            let scores = Vec::from_iter(rows.map(|row| self.activation.basis().ood_score(row)));
            let threshold = alarm_threshold(&scores, rate).map(|it| it.min(1.0f64.next_down()));
            self.ood_threshold = threshold.unwrap_or(self.ood_threshold);
        }
    }
}

/// The exact binomial test of a rate, at 1% on each side.
fn is_plausible(flagged: usize, rows: usize, rate: f64) -> bool {
    Binomial::new(rate, rows as u64).is_ok_and(|by_chance| {
        let at_least = flagged.checked_sub(1).map_or(1.0, |fewer| by_chance.sf(fewer as u64));
        at_least.min(by_chance.cdf(flagged as u64)) > 0.01
    })
}
