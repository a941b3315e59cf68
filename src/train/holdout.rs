//! The rows on which a finished run was measured, kept so that another version can be tried on them.

use super::calibrate::HoldoutScoring;
use super::corpus::Row;
use super::split::Split;
use crate::Result;
use crate::engine::{Runtime, Scorer};
use crate::metrics::{Evaluation, Measure, Report};
use crate::model::{Manifest, Signals};
use crate::support::watch::Watch;

pub struct Holdout {
    pub(super) split: Split,
    /// The new model's signals for `split.validation`, from weights that did not train on them.
    pub(super) signals: Vec<Option<Signals>>,
    pub(super) outlier_signals: Vec<Option<Signals>>,
    pub(super) measures: Vec<Measure>,
}

impl Holdout {
    /// Each metric with its rows and its interval. There is none if nothing could validate the model.
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    /// Whether the model is a head on the frozen encoder, which was cross-validated.
    pub fn is_cross_validated(&self) -> bool {
        self.split.is_frozen
    }

    /// The labels that had a single row, and were left out.
    pub fn strays(&self) -> &[String] {
        &self.split.texts.strays
    }

    /// Measures another model on the same validation rows. It must have the labels of the run.
    pub fn evaluate(
        &self,
        scorer: &Scorer,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Report> {
        let Split { validation, validation_outliers, .. } = &self.split;
        let mut scoring =
            HoldoutScoring::new(&self.split, validation.len() + validation_outliers.len(), watch);
        let signals = scoring.map(validation, |texts| scorer.signals(texts, runtime, watch))?;
        let outliers =
            scoring.map(validation_outliers, |texts| scorer.signals(texts, runtime, watch))?;
        self.split
            .evaluation(scorer.manifest(), validation.iter().zip(&signals), &outliers)?
            .report()
    }

    /// Says why the model should not be trusted, if it should not.
    pub fn caveat(&self) -> Option<String> {
        let Some(accuracy) = self.measures.first() else {
            return Some(
                "nothing could validate this version, since no label has a second row".to_owned(),
            );
        };
        let mut counts = vec![0; self.split.labels.len()];
        self.split.validation.iter().for_each(|row| counts[usize::from(row.class)] += 1);
        let commonest = f64::from(counts.into_iter().max().unwrap_or(0)) / accuracy.rows as f64;
        let Measure { value, rows, lower, upper, .. } = *accuracy;
        let verb = if value <= commonest { "is" } else { "may be" };
        (lower <= commonest).then(|| {
            format!(
                "this version {verb} no better than the commonest label: its accuracy on {rows} rows is \
                 {value:.3} ({lower:.3} to {upper:.3}), and that label alone gives {commonest:.3}"
            )
        })
    }
}

impl Split {
    pub(super) fn evaluation<'a>(
        &self,
        manifest: &Manifest,
        rows: impl Iterator<Item = (&'a Row, &'a Option<Signals>)>,
        outliers: &[Option<Signals>],
    ) -> Result<Evaluation> {
        let classes = self.labels.iter().map(|label| manifest.labels.class_of(label, "the model"));
        let classes = classes.collect::<Result<Vec<_>>>()?;
        let mut evaluation = Evaluation::new(manifest.labels.len(), manifest.basis());
        for (row, signals) in rows {
            evaluation.add(&manifest.dirichlet(signals.as_ref())?, classes[usize::from(row.class)]);
        }
        for signals in outliers {
            evaluation.add_outlier(&manifest.dirichlet(signals.as_ref())?);
        }
        Ok(evaluation)
    }
}
