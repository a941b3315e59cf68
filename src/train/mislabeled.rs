//! How well a row's label agrees with a model, by which wrong labels are found.
//!
//! A model has partly learned its training rows by heart, wrong labels included. So these judge each row
//! by a new fit to the other folds of its table.

use std::path::Path;

use rayon::prelude::*;

use super::frozen::{self, FOLDS};
use super::logistic::{Example, Linear};
use super::{Corpus, Options};
use crate::arch::StartingPoint;
use crate::engine::{Runtime, Scorer};
use crate::model::{Checkpoint, Head, ModelFile, Signals, Store};
use crate::opinion::{Fingerprint, Origin};
use crate::support::watch::Watch;
use crate::{Error, Result};

/// A text, and the class of its label.
pub type Labeled<'a> = (&'a str, usize);

#[derive(Clone, Copy)]
pub struct Agreement {
    /// The probability of the row's own label.
    pub probability: f64,
    /// The likeliest other class.
    pub rival: usize,
}

impl Agreement {
    /// `probabilities` has some of the classes, each with its probability.
    fn of(class: usize, probabilities: impl Iterator<Item = (usize, f64)>) -> Self {
        let (own, others): (Vec<_>, Vec<_>) = probabilities.partition(|it| it.0 == class);
        Self {
            probability: own.first().map_or(0.0, |it| it.1),
            rival: others.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(class, |it| it.0),
        }
    }

    /// The odds of the classes decide, so that a text is no suspect for being unfamiliar.
    fn with_signals(class: usize, signals: &Signals) -> Self {
        Self::of(class, signals.log_probabilities().map(f64::exp).enumerate())
    }
}

/// Judges the rows by the model as it is. A blank text gets `None`, here and below.
pub fn by_model(
    rows: &[Labeled],
    scorer: &Scorer,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Vec<Option<Agreement>>> {
    let signals = scorer.signals(&Vec::from_iter(rows.iter().map(|row| row.0)), runtime, watch)?;
    Ok(rows
        .iter()
        .zip(signals)
        .map(|(row, it)| Some(Agreement::with_signals(row.1, &it?)))
        .collect())
}

/// The copies of a text share a fold.
fn fold_of(text: &str) -> usize {
    usize::from(Fingerprint::of(text.as_bytes()).0[7]) % FOLDS
}

fn too_few() -> Error {
    Error::unsuitable("the rows are too few for cross-validation", "Label more rows.")
}

/// Opens the model without its adapters, which have seen the wrong labels, if it has any.
fn untuned(
    scorer: &Scorer,
    store: &dyn Store,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Option<Scorer>> {
    let manifest = scorer.manifest();
    manifest.require_memory("load the model without its adapters")?;
    let Some(tuned) = manifest.read_optional(ModelFile::Trained, store)? else { return Ok(None) };
    let head = Head::without_adapters(&tuned)?;
    if head == tuned {
        return Ok(None);
    }
    let mut model = Checkpoint::load(manifest.clone(), store)?;
    model.put(ModelFile::Trained, head);
    Scorer::open(model.manifest.clone(), Origin::unnamed(), &model, None, runtime, watch).map(Some)
}

/// Encodes each text once, and fits a linear head for each fold. `store` has the files of `scorer`.
pub fn by_new_heads(
    rows: &[Labeled],
    scorer: &Scorer,
    store: &dyn Store,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Vec<Option<Agreement>>> {
    let untuned = untuned(scorer, store, runtime, watch)?;
    let scorer = untuned.as_ref().unwrap_or(scorer);
    let states = scorer.states(&Vec::from_iter(rows.iter().map(|row| row.0)), runtime, watch)?;
    let features = Vec::from_iter(states.into_iter().map(|it| Some(frozen::features(it?.mean))));
    let (folds, own) =
        rows.iter().map(|row| (fold_of(row.0), row.1)).unzip::<_, _, Vec<_>, Vec<_>>();
    let classes = scorer.manifest().labels.len();
    let one_hot = |class| Vec::from_iter((0..classes).map(|it| f32::from(it == class)));
    let targets = Vec::from_iter((0..classes).map(one_hot));
    let heads = runtime.run(watch, |stop| {
        let head = |fold| {
            let example = |row: usize| {
                Some(Example {
                    features: features[row].as_ref()?,
                    targets: &targets[own[row]],
                    weight: 1.0,
                })
            };
            let examples = Vec::from_iter(
                (0..own.len()).filter(|&row| folds[row] != fold).filter_map(example),
            );
            if examples.is_empty() {
                Err(too_few())
            } else {
                Linear::fit(&examples, None, frozen::PENALTY, stop)
            }
        };
        (0..FOLDS).into_par_iter().map(head).collect::<Result<Vec<_>>>()
    })?;
    let judge = |row: usize| {
        watch.check()?;
        let logits = features[row].as_ref().map(|it| heads[folds[row]].logits(it));
        Ok(logits.map(|it| Agreement::with_signals(own[row], &Signals::of_logits(it))))
    };
    (0..rows.len()).map(judge).collect()
}

/// Trains a whole model from `start` for each fold.
pub fn by_new_models(
    rows: &[Labeled],
    start: impl Fn() -> Box<dyn StartingPoint>,
    spool_folder: &Path,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Vec<Option<Agreement>>> {
    let watch = &Quiet(watch);
    let options = serde_json::json!({"method": "enn", "validation_share": 0.001});
    let options = Options::parse(&options, start().defaults())?;
    let mut agreements = vec![None; rows.len()];
    for fold in 0..FOLDS {
        let (judged, others): (Vec<_>, Vec<_>) =
            (0..rows.len()).partition(|&row| fold_of(rows[row].0) == fold);
        let mut corpus = Corpus::new(spool_folder)?;
        for (text, class) in others.into_iter().map(|row| rows[row]) {
            watch.check()?;
            corpus.add_labeled(text, &format!("#{class}"), None)?;
        }
        let model = super::train(corpus, start(), &options, runtime, watch)?.checkpoint;
        // A fold may lack some of the labels.
        let classes =
            model.manifest.labels.iter().map(|label| label[1..].parse().map_err(|_| too_few()));
        let classes = classes.collect::<Result<Vec<usize>>>()?;
        let scorer =
            Scorer::open(model.manifest.clone(), Origin::unnamed(), &model, None, runtime, watch)?;
        for some in judged.chunks(runtime.texts_at_once()) {
            let texts = Vec::from_iter(some.iter().map(|&row| rows[row].0));
            for (&row, signals) in some.iter().zip(scorer.signals(&texts, runtime, watch)?) {
                agreements[row] = signals.map(|it| {
                    Agreement::of(
                        rows[row].1,
                        classes.iter().copied().zip(it.log_probabilities().map(f64::exp)),
                    )
                });
            }
        }
    }
    Ok(agreements)
}

/// It passes a cancel on, and keeps the remarks of a training from the user.
struct Quiet<'a>(&'a dyn Watch);

impl Watch for Quiet<'_> {
    fn check(&self) -> Result<()> {
        self.0.check()
    }
}
