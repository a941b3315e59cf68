//! Fine-tuning: from labeled rows and outliers to a calibrated model.

mod adam;
mod calibrate;
mod corpus;
mod fit;
mod fused;
mod initialiser;
mod keys;
mod loss;
mod method;
mod options;
mod plan;
mod readme;
mod split;
mod step;
mod student;
mod temperature;
mod transformer;
pub mod words;

pub use calibrate::Holdout;
pub use corpus::{Corpus, MAX_ROWS};
pub use initialiser::Trainable;
pub use keys::Keys;
pub use method::Method;
pub use options::{Deploy, Loss, Options, Schedule, Tuning, Updates};
pub use readme::{Profiles, ReadMe};
pub use student::Student;
pub use transformer::Trunk;

use self::split::Split;
use self::step::{Example, Learner};
use crate::engine::Runtime;
use crate::error::quoted;
use crate::metrics::Report;
use crate::model::{
    self, Architecture, Backbone, Body, Checkpoint, Encoder, Manifest, Part, Tensors, Tokenizer,
};
use crate::opinion::{Labels, OOD_VACUITY};
use crate::prevalence::Calibration;
use crate::watch::Watch;
use crate::{Result, os};

/// As many as the paper's GRU knows.
const GRU_WORDS: usize = 10_000;

/// What training starts from.
pub enum Start<B = Backbone> {
    Pretrained(B),
    Gru,
    BagOfWords,
}

impl<B> Start<B> {
    pub fn architecture(&self) -> Architecture {
        match self {
            Self::Pretrained(_) => Architecture::Transformer,
            Self::Gru => Architecture::Gru,
            Self::BagOfWords => Architecture::BagOfWords,
        }
    }
}

pub struct Trained {
    pub checkpoint: Checkpoint,
    /// On the validation rows.
    pub metrics: Report,
    pub holdout: Holdout,
}

/// `options` were parsed for the architecture of `start`.
pub fn train(
    corpus: Corpus,
    start: Start,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Trained> {
    let _release = os::ReleaseMemory;
    let split = corpus.split(options, watch)?;
    let manifest = Manifest {
        format: Manifest::FORMAT,
        architecture: start.architecture(),
        labels: split.labels.clone(),
        positive: positive_class(&split.labels, options, watch)?,
        max_tokens: options.max_tokens,
        pooling: options.pooling,
        activation: options.loss.activation(),
        mc_dropout: (options.method == Method::McDropout).then_some(options.dropout as f32),
        fading: None,
        ood_threshold: OOD_VACUITY,
        files: Default::default(),
        calibration: Calibration::from_prior(&split.prior())?,
    };
    remark_on_outliers(options.method, &split, watch);
    let mut checkpoint = Checkpoint { manifest, files: Default::default() };
    let (trained, body) = fit_weights(start, &split, &mut checkpoint, options, runtime, watch)?;
    runtime.run(watch, |_| {
        if let Some(body) = body {
            checkpoint.put(Part::Backbone, body.to_tensors()?.to_bytes()?);
        }
        trained.to_bytes().map(|file| checkpoint.put(Part::Trained, file))
    })?;
    drop(trained);
    let holdout = Holdout(split);
    let metrics = holdout.calibrate(&mut checkpoint, options, runtime, watch)?;
    Ok(Trained { checkpoint, metrics, holdout })
}

/// Puts the files that training does not change in `checkpoint`, and returns what it changed.
fn fit_weights(
    start: Start,
    split: &Split,
    checkpoint: &mut Checkpoint,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<(model::Trained, Option<Body>)> {
    let (classes, max_tokens) = (split.labels.len(), options.max_tokens);
    let (tokenizer, mut learner) = match start {
        Start::BagOfWords => {
            let (vocabulary, trained, body) = words::train(split, options, runtime, watch)?;
            checkpoint.put(Part::Tokenizer, vocabulary.to_json());
            return Ok((trained, Some(body)));
        }
        Start::Gru => runtime.run(watch, |stop| {
            let vocabulary = split.vocabulary(max_tokens, GRU_WORDS, stop)?;
            let student = Student::gru(vocabulary.size(), classes, options)?;
            checkpoint.put(Part::Tokenizer, vocabulary.to_json());
            Ok((
                Tokenizer::Words { vocabulary, max_tokens },
                Learner::new(student, options, plan::GRU_PIECE)?,
            ))
        })?,
        Start::Pretrained(Backbone { config, config_json, tokenizer_json, weights }) => {
            let piece = plan::piece(&config, options, runtime)?;
            let tokenizer = Tokenizer::new(&tokenizer_json, &config, max_tokens)?;
            let learner = runtime.run(watch, |stop| {
                let tensors =
                    Tensors::parse(Part::Backbone.file_name(), &weights, runtime.device())?;
                let encoder = Encoder::from_tensors(config, &tensors)?;
                checkpoint.put(Part::Config, config_json);
                checkpoint.put(Part::Tokenizer, tokenizer_json);
                if options.tuning == Tuning::Adapter {
                    checkpoint.put(Part::Backbone, weights);
                }
                Learner::new(
                    Student::new(encoder, classes, options, Trunk::of(runtime), stop)?,
                    options,
                    piece,
                )
            })?;
            (tokenizer, learner)
        }
    };
    fit::fit(&mut learner, split, &tokenizer, options, runtime, watch)?;
    runtime.run(watch, |_| learner.into_student().finish())
}

fn remark_on_outliers(method: Method, split: &Split, watch: &dyn Watch) {
    let has_outliers = !split.training_outliers.is_empty() || !split.validation_outliers.is_empty();
    match (method.uses_outliers(), has_outliers) {
        (true, false) => watch.notice(
            "no outliers were given: the model learns nothing of what foreign text looks like, \
             so it will flag less of it, and no AUROC can be measured",
        ),
        (false, true) => watch.notice(&format!(
            "the method {method} ignores the outlier table in training, and only measures AUROC on it"
        )),
        _ => {}
    }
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
