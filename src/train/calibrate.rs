//! What is fitted after the weights, with the engine that will serve: the density, the scale of
//! evidence, and the calibration of prevalence.

use std::time::Instant;

use super::corpus::Row;
use super::density::{Sample, probed_rows};
use super::holdout::Holdout;
use super::split::{Split, unreadable};
use super::{cascade, frozen, temperature};
use crate::Result;
use crate::arch::Architecture;
use crate::engine::{Runtime, Scorer};
use crate::metrics::{Report, alarm_threshold};
use crate::model::options::{Options, TrainingMethod};
use crate::model::{
    Checkpoint, Head, LabelScores, Manifest, ModelFile, Neighbours, Signals, VacuityScale,
};
use crate::opinion::Origin;
use crate::prevalence::{Calibration, LabeledRow};
use crate::support::watch::{Progress, Stage, Watch};

/// No more than this many texts are in memory at once.
const TEXTS_AT_ONCE: usize = 256;

/// The last steps of a run, whose checkpoint has its weights.
#[derive(Clone, Copy)]
pub(super) struct Calibrator<'a> {
    pub architecture: &'a dyn Architecture,
    pub options: &'a Options,
    pub runtime: &'a Runtime,
    pub watch: &'a dyn Watch,
}

impl Calibrator<'_> {
    pub fn open(&self, checkpoint: &Checkpoint) -> Result<Scorer> {
        Scorer::open_as(
            self.architecture,
            checkpoint.manifest.clone(),
            Origin::unnamed(),
            checkpoint,
            None,
            self.runtime,
            self.watch,
        )
    }

    /// Calibrates on the rows that were held out.
    pub fn on_held_out_rows(
        &self,
        split: Split,
        checkpoint: &mut Checkpoint,
    ) -> Result<(Report, Holdout)> {
        let Self { architecture, options, runtime, watch } = *self;
        let has_density = options.density && !architecture.is_linear();
        let sample = has_density.then(|| Sample::of(&split, options));
        let probed = probed_rows(&split, options);
        let rows = sample.as_ref().map_or(0, Sample::passes) + probed.len();
        let mut scoring = HoldoutScoring::new(
            &split,
            rows + split.validation.len() + split.validation_outliers.len(),
            watch,
        );
        if let Some(sample) = sample {
            sample.fit(self, &mut scoring, checkpoint)?;
        }

        let mut scorer = self.open(checkpoint)?;
        let mut validation =
            scoring.map(&split.validation, |texts| scorer.signals(texts, runtime, watch))?;
        let mut outliers = scoring
            .map(&split.validation_outliers, |texts| scorer.signals(texts, runtime, watch))?;
        if options.method == TrainingMethod::Temperature {
            let temperature = runtime
                .run(watch, |stop| temperature::fit(&split.validation, &validation, stop))?;
            checkpoint.put(
                ModelFile::Trained,
                Head::with_temperature(&checkpoint.files[&ModelFile::Trained], temperature)?,
            );
            let logits = validation
                .iter_mut()
                .chain(&mut outliers)
                .flatten()
                .flat_map(|row| &mut row.logits);
            logits.for_each(|logit| *logit /= temperature as f32);
            watch.notice(&format!("the temperature is {temperature:.3}"));
        }
        if let Some(share) = options.cascade {
            let by_encoder = [&mut validation[..], &mut outliers];
            cascade::add_reader(&split, share, by_encoder, checkpoint, options, runtime, watch)?;
            scorer = self.open(checkpoint)?;
        }
        let trained = scoring.map(&probed, |texts| scorer.signals(texts, runtime, watch))?;
        set_alarm(&mut checkpoint.manifest, &validation, &trained, options)?;
        self.finish(split, &mut checkpoint.manifest, validation, &outliers)
    }

    /// Fits the head of a frozen encoder too, and calibrates by cross-validation.
    pub fn by_cross_validation(
        &self,
        mut split: Split,
        checkpoint: &mut Checkpoint,
    ) -> Result<(Report, Holdout)> {
        let (Self { options, runtime, watch, .. }, scorer) = (*self, self.open(checkpoint)?);
        let mut scoring = HoldoutScoring::new(
            &split,
            split.training.len() + split.training_outliers.len(),
            watch,
        );
        let mut states = |rows| scoring.map(rows, |texts| scorer.states(texts, runtime, watch));
        let states = [states(&split.training)?, states(&split.training_outliers)?];
        drop(scorer);
        let fitted = runtime.run(watch, |stop| {
            let fitted = frozen::fit(&split, states, stop)?;
            checkpoint.put(ModelFile::Trained, fitted.head.to_tensors().to_bytes()?);
            checkpoint.put(ModelFile::Density, fitted.density.to_bytes()?);
            Ok(fitted)
        })?;
        let manifest = &mut checkpoint.manifest;
        set_alarm(manifest, &fitted.labeled, &fitted.trained, options)?;

        let rows = split.training.iter().copied().zip(fitted.labeled).zip(fitted.can_be_judged);
        let signals;
        (split.validation, signals) =
            rows.filter_map(|(row, can_be_judged)| can_be_judged.then_some(row)).unzip();
        self.finish(split, manifest, signals, &fitted.outliers)
    }

    /// Calibrates prevalence and sets of labels on the validation rows, and measures the model.
    fn finish(
        &self,
        split: Split,
        manifest: &mut Manifest,
        signals: Vec<Option<Signals>>,
        outliers: &[Option<Signals>],
    ) -> Result<(Report, Holdout)> {
        let outliers = if split.texts.has_default_outliers { &[] } else { outliers };
        let outlier_signals = outliers.to_vec();
        if signals.is_empty() {
            return Ok((
                Report::UNKNOWN,
                Holdout { split, signals, outlier_signals, measures: Vec::new() },
            ));
        }
        let labeled = |(row, signals): (&Row, &Option<Signals>)| {
            let dirichlet = manifest.dirichlet(signals.as_ref())?;
            let (ood, group) = (manifest.is_ood(&dirichlet), row.grouped.then_some(row.key));
            Ok(LabeledRow { dirichlet, ood, class: row.class.into(), group })
        };
        let held_out: Vec<_> =
            split.validation.iter().zip(&signals).map(labeled).collect::<Result<_>>()?;
        // Agreeing with a teacher says nothing of the truth, so a student keeps the wide intervals of
        // a model on a new domain.
        if split.texts.teacher.is_none() {
            manifest.calibration = Calibration::fit(&split.prior()?, &held_out, self.watch)?;
            manifest.label_scores = LabelScores::of(&held_out);
        }
        let evaluation =
            split.evaluation(manifest, split.validation.iter().zip(&signals), outliers)?;
        Ok((
            evaluation.report()?,
            Holdout { split, signals, outlier_signals, measures: evaluation.measures(self.watch)? },
        ))
    }
}

/// Makes the model flag `false_alarm_rate` of rows like the validation rows.
fn set_alarm(
    manifest: &mut Manifest,
    validation: &[Option<Signals>],
    trained: &[Option<Signals>],
    options: &Options,
) -> Result<()> {
    let (activation, rate) = (manifest.activation, options.false_alarm_rate);
    let rows: Vec<Signals> = validation.iter().flatten().cloned().collect();
    if options.density {
        let has_neighbours = manifest.files.contains_key(&ModelFile::Neighbours);
        let weight = if has_neighbours { Neighbours::WEIGHT } else { 1.0 };
        let trained = Vec::from_iter(trained.iter().flatten().cloned());
        let scale = VacuityScale::fit(&rows, &trained, activation, rate, weight);
        manifest.vacuity_scale = Some(scale.ok_or_else(unreadable)?);
    } else {
        let score = |row| Ok(manifest.basis().ood_score(&manifest.dirichlet(Some(row))?));
        let scores = rows.iter().map(score).collect::<Result<Vec<_>>>()?;
        // Blank text, whose score is 1, stays above it.
        manifest.ood_threshold =
            alarm_threshold(&scores, rate).ok_or_else(unreadable)?.min(1.0f64.next_down());
    }
    Ok(())
}

/// Scores spooled rows, and reports its progress.
pub(super) struct HoldoutScoring<'a> {
    split: &'a Split,
    watch: &'a dyn Watch,
    started: Instant,
    done: usize,
    total: usize,
}

impl<'a> HoldoutScoring<'a> {
    pub fn new(split: &'a Split, total: usize, watch: &'a dyn Watch) -> Self {
        Self { split, watch, started: Instant::now(), done: 0, total }
    }

    pub fn map<T>(
        &mut self,
        rows: &[Row],
        score: impl Fn(&[&str]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::with_capacity(rows.len());
        for rows in rows.chunks(TEXTS_AT_ONCE) {
            let texts =
                rows.iter().map(|row| self.split.texts.read(row)).collect::<Result<Vec<_>>>()?;
            results.extend(score(&texts.iter().map(String::as_str).collect::<Vec<_>>())?);
            self.done += rows.len();
            self.watch.progress(&Progress::since(
                self.started,
                Stage::Calibrating,
                self.done,
                self.total,
            ));
        }
        Ok(results)
    }
}
