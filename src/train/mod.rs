//! Fine-tuning: from labeled rows and outliers to a calibrated model.

mod adam;
mod calibrate;
mod corpus;
mod dropout;
mod fit;
mod fused;
mod loss;
mod options;
mod plan;
mod split;
mod step;
mod student;

pub use calibrate::Holdout;
pub use corpus::{Corpus, MAX_ROWS};
pub use options::{Deploy, Keys, Loss, Method, Options, Schedule, Tuning, Updates};

pub use student::{Student, Trainable, Trunk};

use self::step::{Example, Learner};
use crate::engine::Runtime;
use crate::error::quoted;
use crate::metrics::Report;
use crate::model::{Backbone, Checkpoint, Encoder, Manifest, Part, Tensors, Tokenizer};
use crate::opinion::{Labels, OOD_VACUITY};
use crate::prevalence::Calibration;
use crate::watch::Watch;
use crate::{Result, os};

pub struct Trained {
    pub checkpoint: Checkpoint,
    /// On the validation rows.
    pub metrics: Report,
    pub holdout: Holdout,
}

pub fn train(
    corpus: Corpus,
    backbone: Backbone,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Trained> {
    let _release = os::ReleaseMemory;
    let Backbone { config, config_json, tokenizer_json, weights } = backbone;
    plan::check_memory(&config, options)?;
    let split = corpus.split(options, watch)?;
    let positive = positive_class(&split.labels, options, watch)?;
    let tokenizer = Tokenizer::new(&tokenizer_json, &config, options.max_tokens)?;
    if options.method.uses_outliers() && split.training_outliers.is_empty() {
        watch.notice(
            "no outliers were given: the model learns nothing of what foreign text looks like, \
             so it will flag less of it, and no AUROC can be measured",
        );
    }

    let mut learner = runtime.run(watch, |stop| {
        let tensors = Tensors::parse(Part::Backbone.file_name(), &weights, runtime.device())?;
        let encoder = Encoder::from_tensors(config, &tensors)?;
        Learner::new(
            Student::new(encoder, split.labels.len(), options, Trunk::of(runtime), stop)?,
            options,
        )
    })?;
    fit::fit(&mut learner, &split, &tokenizer, options, runtime, watch)?;
    let (trained, tuned) = runtime.run(watch, |_| learner.into_student().into_files())?;

    let manifest = Manifest {
        format: Manifest::FORMAT,
        labels: split.labels.clone(),
        positive,
        max_tokens: options.max_tokens,
        pooling: options.pooling,
        activation: options.loss.activation(),
        fading: None,
        ood_threshold: OOD_VACUITY,
        files: Default::default(),
        calibration: Calibration::from_prior(&split.prior())?,
    };
    let mut checkpoint = Checkpoint { manifest, files: Default::default() };
    checkpoint.put(Part::Config, config_json);
    checkpoint.put(Part::Tokenizer, tokenizer_json);
    checkpoint.put(Part::Backbone, tuned.unwrap_or(weights));
    checkpoint.put(Part::Trained, trained);

    let holdout = Holdout(split);
    let metrics = holdout.calibrate(&mut checkpoint, options, runtime, watch)?;
    Ok(Trained { checkpoint, metrics, holdout })
}

/// Of two labels the later one, as in false and true, 0 and 1, or negative and positive.
fn positive_class(labels: &Labels, options: &Options, watch: &dyn Watch) -> Result<Option<usize>> {
    if let Some(label) = &options.positive_label {
        return labels.class_of(label, "the labeled table").map(Some);
    }
    let [_, later] = &labels[..] else { return Ok(None) };
    if !["positive", "true", "1", "yes"].contains(&later.to_lowercase().as_str()) {
        let later = quoted(later);
        watch.notice(&format!("the positive label is {later}; the option positive_label sets it"));
    }
    Ok(Some(1))
}
