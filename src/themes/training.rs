//! Training a model of themes or of tags from a built-in one, and judging it against the deployed version.

use statrs::statistics::Statistics;

use super::matcher::{self, Shared};
use super::weights::{Learned, Logits};
use super::{Example, Examples, Matcher, Theme, Themes, Weights, regression};
use crate::Result;
use crate::engine::{Runtime, Scorer};
use crate::metrics::{Measure, ThemeEvaluation};
use crate::model::{
    Activation, LabelScores, Manifest, ModelFile, OwnTheme, ThemeTask, VacuityScale,
};
use crate::model::{FileRef, Store};
use crate::opinion::{Dirichlet, folded};
use crate::prevalence::{Calibration, LabeledRow};
use crate::support::memory;
use crate::support::watch::Watch;
use crate::train::TrainingRecord;

const FOLDS: u64 = 5;

/// If the built-in model flags more than this share of the rows, they are not reviews. The flag is then
/// set anew, at the second share.
const MOST_FLAGGED: f64 = 0.1;
const FALSE_ALARM_RATE: f64 = 0.02;

/// Fewer rows than this can neither set a flag nor compare two versions.
const MIN_ROWS: usize = 20;

pub struct TrainedThemes<'a> {
    pub manifest: Manifest,
    pub measures: Vec<Measure>,
    pub record: TrainingRecord,
    file: Vec<u8>,
    base: &'a dyn Store,
    rows: Vec<Example>,
    /// For each theme, the opinion of each row by a fit that has not seen it.
    held_out: Vec<Vec<LabeledRow>>,
}

impl Store for TrainedThemes<'_> {
    fn read(&self, kind: ModelFile, file: &FileRef) -> Result<Vec<u8>> {
        if kind == ModelFile::Themes { Ok(self.file.clone()) } else { self.base.read(kind, file) }
    }
}

/// `base` is a built-in model of themes, and `files` are its files.
pub fn train<'a>(
    mut examples: Examples,
    base: &Scorer,
    files: &'a dyn Store,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<TrainedThemes<'a>> {
    let (themes, mut manifest) = (examples.themes()?, base.manifest().clone());
    examples.trim();
    if examples.seen > examples.rows.len() {
        watch.notice(&format!("training on {} of the {} rows", examples.rows.len(), examples.seen));
    }
    memory::require("train the themes", examples.rows.len() * (12_000 + 200 * themes.len()))?;
    if examples.are_tags {
        manifest.labels = ThemeTask::LABELS_OF_TAGS.map(str::to_owned).to_vec().try_into()?;
        (manifest.calibration, manifest.positive) =
            (Calibration::from_prior(&[0.8, 0.2])?, Some(1));
    }
    let matcher = Matcher::new((&manifest, files), &themes, None, base, runtime, watch)?;
    let texts = Vec::from_iter(examples.rows.iter().map(|row| row.text.as_str()));
    let shared = matcher.shared(&texts, base, runtime, watch)?;
    let (rows, mut shared): (Vec<_>, Vec<_>) =
        examples.rows.into_iter().zip(shared).filter_map(|(row, it)| Some((row, it?))).unzip();

    let mut weights = Weights::clone(&matcher.weights);
    let mean = centre_features(&mut shared, 2 * weights.centre.len());
    refit_flag(&mut manifest, &shared);
    let names = Vec::from_iter(themes.iter().map(|theme| folded(&theme.name)));
    let classes_of =
        |row: &Example| Vec::from_iter(names.iter().map(|it| *row.classes.get(it).unwrap_or(&0)));
    let classes = Vec::from_iter(rows.iter().map(classes_of));
    let fold_of = |row: usize| rows[row].hash % FOLDS;
    let fit_without = |fold: u64| {
        let kept = (0..rows.len()).filter(|&row| fold_of(row) != fold);
        let kept = Vec::from_iter(kept.map(|row| (&shared[row], &classes[row][..])));
        let sizes = [themes.len(), mean.len()];
        runtime.run(watch, |stop| regression::fit(&kept, sizes, !examples.are_tags, stop))
    };
    let by_fold = (0..FOLDS).map(fit_without).collect::<Result<Vec<_>>>()?;
    let terms = fit_without(FOLDS)?;

    let held_out_of = |theme: usize| {
        let labeled = |(row, text): (usize, &Shared)| {
            let logits = matcher::adapted(
                text.logits[theme],
                &by_fold[fold_of(row) as usize][theme],
                &text.features,
            );
            let dirichlet = opinion(&manifest, logits, text)?;
            let (ood, class) = (manifest.is_ood(&dirichlet), classes[row][theme].into());
            Ok(LabeledRow { dirichlet, ood, class, group: rows[row].group })
        };
        shared.iter().enumerate().map(labeled).collect::<Result<Vec<_>>>()
    };
    let held_out = (0..themes.len()).map(held_out_of).collect::<Result<Vec<_>>>()?;
    let own =
        themes.iter().zip(&held_out).map(|(theme, rows)| validated(theme, rows, &manifest, watch));
    let own = own.collect::<Result<_>>()?;
    let mut evaluation = ThemeEvaluation::new(themes.len(), manifest.labels.len());
    for (theme, rows) in held_out.iter().enumerate() {
        rows.iter().for_each(|row| evaluation.add(theme, &row.dirichlet, row.class));
    }
    let measures = evaluation.measures();

    weights.learned = Some(Learned { mean, terms });
    let file = weights.to_json();
    manifest.files.insert(ModelFile::Themes, FileRef::of(&file));
    if let Some(task) = &mut manifest.themes {
        task.own = own;
    }
    let hashes = Vec::from_iter(rows.iter().map(|row| row.hash));
    let record = TrainingRecord::of_themes(examples.seen, &hashes, &measures);
    Ok(TrainedThemes { manifest, measures, record, file, base: files, rows, held_out })
}

/// Subtracts the mean of the rows' features from each, and gives that mean.
fn centre_features(rows: &mut [Shared], width: usize) -> Vec<f32> {
    let (mut mean, share) = (vec![0.0; width], (rows.len() as f32).recip());
    rows.iter().for_each(|row| super::vectors::add_scaled(&mut mean, share, &row.features));
    rows.iter_mut()
        .for_each(|row| row.signals.distance = matcher::centre(&mut row.features, &mean));
    mean
}

fn vacuity_log_odds(manifest: &Manifest, row: &Shared) -> f64 {
    manifest
        .vacuity_scale
        .as_ref()
        .map_or(0.0, |it| it.vacuity_log_odds(&row.signals, Activation::Exp))
}

fn opinion(manifest: &Manifest, logits: Logits, row: &Shared) -> Result<Dirichlet> {
    matcher::opinion_of(logits, manifest.labels.len(), vacuity_log_odds(manifest, row))
}

fn refit_flag(manifest: &mut Manifest, rows: &[Shared]) {
    let flagged = rows.iter().filter(|row| vacuity_log_odds(manifest, row) > 0.0).count();
    if rows.len() >= MIN_ROWS && flagged as f64 > MOST_FLAGGED * rows.len() as f64 {
        let signals = Vec::from_iter(rows.iter().map(|row| row.signals.clone()));
        let scale = VacuityScale::fit(&signals, &[], Activation::Exp, FALSE_ALARM_RATE, 2.0);
        manifest.vacuity_scale = scale.or(manifest.vacuity_scale.take());
    }
}

fn validated(
    theme: &Theme,
    rows: &[LabeledRow],
    manifest: &Manifest,
    watch: &dyn Watch,
) -> Result<OwnTheme> {
    let mut shares = vec![1.0; manifest.labels.len()];
    rows.iter().for_each(|row| shares[row.class] += 1.0);
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
    // So few rows leave the model much as it was, and so its errors too.
    let calibration = match rows.len() < MIN_ROWS {
        true => manifest.calibration.clone(),
        false => Calibration::fit(&shares, rows, watch)?,
    };
    let Theme { name, description } = theme.clone();
    Ok(OwnTheme { name, description, calibration, label_scores: LabelScores::of(rows) })
}

impl TrainedThemes<'_> {
    /// Says why this model should not replace `old`, whose themes it has too, if it should not.
    pub fn objection_to_replacing(
        &self,
        (old, files, record): (&Scorer, &dyn Store, &TrainingRecord),
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Option<String>> {
        /// Two trainings on much the same rows differ by about this much, in AUC or in log loss.
        const MARGIN: f64 = 0.02;
        /// An equally good version falls this many standard errors behind in one run of twenty.
        const CHANCE: f64 = 1.645;
        let unseen =
            (0..self.rows.len()).filter(|&row| record.has_not_seen_text(self.rows[row].hash));
        let unseen = Vec::from_iter(unseen);
        let can_compare = unseen.len() >= MIN_ROWS;

        // Scrambled labels make both versions look equally bad. They show in an AUC that has lost half
        // of its lead over guessing.
        for new in &self.measures {
            let Some(before) = record.auc(new.name) else { continue };
            let has_collapsed = new.value < before.midpoint(0.5) && new.value + MARGIN < before;
            if has_collapsed || !can_compare && new.upper + MARGIN < before {
                let (name, value) = (new.name, new.value);
                return Ok(Some(format!(
                    "its {name} is {value:.3}, and the deployed version's was at least {before:.3} when it was trained"
                )));
            }
        }
        let themes = old.manifest().themes.as_deref().and_then(Themes::own);
        let Some(themes) = themes.filter(|_| can_compare) else {
            return Ok((5 * self.record.rows() < 4 * record.rows()).then(|| {
                format!(
                    "a comparison needs {MIN_ROWS} rows that the deployed version has not trained on, and there are {}",
                    unseen.len()
                )
            }));
        };

        let texts = Vec::from_iter(unseen.iter().map(|&row| self.rows[row].text.as_str()));
        let by_old = Matcher::new((old.manifest(), files), &themes, None, old, runtime, watch)?
            .verdicts(&texts, old, runtime, watch)?;
        let place_of = |theme: &Theme| self.manifest.themes.as_ref()?.place_of(&theme.name);
        let places = Vec::from_iter(themes.iter().map(place_of));
        let losses = Vec::from_iter(unseen.iter().zip(&by_old).map(|(&row, verdicts)| {
            let extra = verdicts.iter().zip(&places).filter_map(|(old, place)| {
                let new = &self.held_out[(*place)?][row];
                Some(
                    (old.dirichlet.probabilities()[new.class]
                        / new.dirichlet.probabilities()[new.class])
                        .ln(),
                )
            });
            extra.mean()
        }));
        let (loss, rows) = (losses.iter().mean(), losses.len());
        Ok((loss > MARGIN.max(CHANCE * losses.std_dev() / (rows as f64).sqrt())).then(|| {
            format!("its log loss is {loss:.3} above the deployed version's, on {rows} rows that neither has trained on")
        }))
    }
}
