//! What is fitted after the weights, with the engine that will serve: the density, the scale of
//! evidence, and the calibration of prevalence.

use std::time::Instant;

use super::corpus::Row;
use super::split::{Split, unreadable};
use super::{cascade, temperature};
use crate::Result;
use crate::arch::Architecture;
use crate::engine::{Runtime, Scorer};
use crate::metrics::{Evaluation, Report, alarm_threshold};
use crate::model::options::{Options, TrainingMethod};
use crate::model::{Checkpoint, Density, Fading, Head, LabelScores, Manifest, ModelFile, Signals};
use crate::opinion::{Fingerprint, Origin};
use crate::prevalence::{Calibration, LabeledRow};
use crate::watch::{Progress, Stage, Watch};

/// Training rows that the density is fitted on, unless the classes are many.
const DENSITY_ROWS: usize = 4000;
const DENSITY_ROWS_PER_CLASS: usize = 30;

/// No more than this many texts are in memory at once.
const TEXTS_AT_ONCE: usize = 256;

/// The rows of a finished run, kept so that another version can be tried on the same ones.
pub struct Holdout(pub(super) Split);

impl Holdout {
    /// Measures another model on the same validation rows. It must have the labels of the run.
    pub fn evaluate(
        &self,
        scorer: &Scorer,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Report> {
        let mut scoring =
            self.scoring(self.0.validation.len() + self.0.validation_outliers.len(), watch);
        let validation =
            scoring.map(&self.0.validation, |texts| scorer.signals(texts, runtime, watch))?;
        let outliers = scoring
            .map(&self.0.validation_outliers, |texts| scorer.signals(texts, runtime, watch))?;
        self.report(scorer.manifest(), &validation, &outliers)
    }

    pub(super) fn calibrate(
        &self,
        architecture: &dyn Architecture,
        checkpoint: &mut Checkpoint,
        options: &Options,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Report> {
        let split = &self.0;
        let open = |checkpoint: &Checkpoint| {
            let origin = Origin::new("unnamed".to_owned(), 1, Fingerprint::of(&[]))?;
            Scorer::open_as(
                architecture,
                checkpoint.manifest.clone(),
                origin,
                checkpoint,
                None,
                runtime,
                watch,
            )
        };
        let has_density = options.density && !architecture.is_linear();
        let sample = if has_density { self.density_rows() } else { Vec::new() };
        let mut scoring = self.scoring(
            sample.len() + split.validation.len() + split.validation_outliers.len(),
            watch,
        );

        if has_density {
            let scorer = open(checkpoint)?;
            let summaries = scoring.map(&sample, |texts| {
                let states = scorer.states(texts, runtime, watch)?;
                Ok(states.into_iter().map(|states| Some(states?.summary)).collect())
            })?;
            let mut classes = vec![Vec::new(); split.labels.len()];
            for (row, summary) in sample.iter().zip(summaries) {
                classes[usize::from(row.class)].extend(summary);
            }
            if classes.iter().all(Vec::is_empty) {
                return Err(unreadable());
            }
            let density = runtime.run(watch, |_| Density::fit(&classes)?.to_bytes())?;
            checkpoint.put(ModelFile::Density, density);
        }

        let scorer = open(checkpoint)?;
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
            cascade::add_reader(split, share, by_encoder, checkpoint, options, runtime, watch)?;
        }
        let manifest = &mut checkpoint.manifest;
        set_alarm(manifest, &validation, options)?;

        let labeled = |(row, signals): (&Row, &Option<Signals>)| {
            let dirichlet = manifest.dirichlet(signals.as_ref())?;
            let (ood, group) = (manifest.is_ood(&dirichlet), row.grouped.then_some(row.key));
            Ok(LabeledRow { dirichlet, ood, class: row.class.into(), group })
        };
        let held_out: Vec<_> =
            split.validation.iter().zip(&validation).map(labeled).collect::<Result<_>>()?;
        // Agreeing with a teacher says nothing of the truth, so a student keeps the wide intervals of
        // a model on a new domain.
        if split.texts.teacher.is_none() {
            manifest.calibration = Calibration::fit_watched(&split.prior()?, &held_out, watch)?;
            manifest.label_scores = LabelScores::of(&held_out);
        }
        self.report(manifest, &validation, &outliers)
    }

    /// An even spread of the training rows, which leaves no class out.
    fn density_rows(&self) -> Vec<Row> {
        let Split { training, labels, .. } = &self.0;
        let share = DENSITY_ROWS as f64 / training.len() as f64;
        let mut seen = vec![0; labels.len()];
        let chosen = |&(i, row): &(usize, &Row)| {
            seen[usize::from(row.class)] += 1;
            seen[usize::from(row.class)] <= DENSITY_ROWS_PER_CLASS
                || (i as f64 * share).fract() < share
        };
        training.iter().enumerate().filter(chosen).map(|(_, row)| *row).collect()
    }

    fn report(
        &self,
        manifest: &Manifest,
        validation: &[Option<Signals>],
        outliers: &[Option<Signals>],
    ) -> Result<Report> {
        let classes = (self.0.labels.iter())
            .map(|label| manifest.labels.class_of(label, "the model"))
            .collect::<Result<Vec<_>>>()?;
        let mut evaluation = Evaluation::new(manifest.labels.len(), manifest.basis());
        for (row, signals) in self.0.validation.iter().zip(validation) {
            evaluation.add(&manifest.dirichlet(signals.as_ref())?, classes[usize::from(row.class)]);
        }
        for signals in outliers {
            evaluation.add_outlier(&manifest.dirichlet(signals.as_ref())?);
        }
        evaluation.report()
    }

    fn scoring<'a>(&'a self, total: usize, watch: &'a dyn Watch) -> HoldoutScoring<'a> {
        HoldoutScoring { split: &self.0, watch, started: Instant::now(), done: 0, total }
    }
}

/// Makes the model flag `false_alarm_rate` of rows like the validation rows.
fn set_alarm(
    manifest: &mut Manifest,
    validation: &[Option<Signals>],
    options: &Options,
) -> Result<()> {
    let (activation, rate) = (manifest.activation, options.false_alarm_rate);
    let rows: Vec<Signals> = validation.iter().flatten().cloned().collect();
    if options.density {
        manifest.fading = Some(Fading::fit(&rows, activation, rate).ok_or_else(unreadable)?);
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
struct HoldoutScoring<'a> {
    split: &'a Split,
    watch: &'a dyn Watch,
    started: Instant,
    done: usize,
    total: usize,
}

impl HoldoutScoring<'_> {
    fn map<T>(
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
