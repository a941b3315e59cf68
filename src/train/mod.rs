//! Training: from labeled rows and outliers to a calibrated model. It knows no architecture.

mod adam;
mod calibrate;
mod cascade;
mod corpus;
mod density;
mod fit;
mod frozen;
mod guard;
mod holdout;
mod logistic;
mod loss;
pub mod mislabeled;
mod plan;
mod record;
mod split;
mod step;
mod suggest;
mod temperature;
mod trainable;
mod word_profiles;

pub use corpus::{Corpus, MAX_ROWS};
#[cfg(feature = "pg")]
pub(crate) use corpus::{TableFacts, Teacher};
pub use holdout::Holdout;
pub use record::TrainingRecord;
pub use suggest::{Reason, Suggester, Suggestion};
pub use trainable::TrainableModel;
pub use word_profiles::ReadMeOfTexts;

use self::calibrate::Calibrator;
use self::split::Split;
use self::step::Learner;
use crate::Result;
use crate::arch::{Architecture, Description, Setup, Started, StartingPoint, Untrained, Weights};
use crate::engine::{ReleaseGpuMemory, Runtime};
use crate::metrics::Report;
pub use crate::model::options::Options;
use crate::model::options::TrainingMethod;
use crate::model::{Checkpoint, Head, Manifest, ModelFile};
use crate::opinion::OOD_VACUITY;
use crate::prevalence::Calibration;
use crate::support::os;
use crate::support::watch::Watch;

pub struct Trained {
    pub checkpoint: Checkpoint,
    /// The model's figures on the validation rows. They are NaN if nothing could validate it.
    pub metrics: Report,
    pub holdout: Holdout,
    pub record: TrainingRecord,
}

/// `options` must have been parsed with the defaults of `start`.
pub fn train(
    corpus: Corpus,
    start: Box<dyn StartingPoint>,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<Trained> {
    let _release = (os::ReleaseMemory, ReleaseGpuMemory);
    let (split, architecture) = (Split::new(corpus, options, watch)?, start.architecture());
    let manifest = Manifest {
        format: Manifest::FORMAT,
        architecture: architecture.name(),
        labels: split.labels.clone(),
        positive: positive_class(&split, options, watch)?,
        max_tokens: options.max_tokens,
        pooling: options.pooling,
        activation: options.loss.activation(),
        mc_dropout: (options.method == TrainingMethod::McDropout).then_some(options.dropout as f32),
        vacuity_scale: None,
        ood_threshold: OOD_VACUITY,
        files: Default::default(),
        calibration: Calibration::from_prior(&split.prior()?)?,
        clean: options.clean,
        truncation: options.truncation,
        cascade: None,
        themes: None,
        merged: None,
        converted_from: None,
        before_update: None,
        label_scores: None,
        trained_rows: None,
    };
    remark_on_outliers(options.method, &split, watch);
    let mut checkpoint = Checkpoint { manifest, files: Default::default() };
    let calibrator = Calibrator { architecture, options, runtime, watch };
    let has_room = !runtime.may_fall_back() || start.fits_gpu(options, runtime.cpu().gpu_bytes);
    let hardware =
        if architecture.uses_gpu() && has_room { runtime.hardware(watch)? } else { runtime.cpu() };
    let classes = split.labels.len();
    let (metrics, holdout) = if split.is_frozen {
        watch.notice(&format!(
            "{} rows are few, so a head is trained on the frozen encoder, and cross-validated; \
             the option tuning set to \"adapter\" tunes the encoder instead",
            split.training.len()
        ));
        runtime.run(watch, |stop| {
            start.freeze(&Setup { options, classes, hardware, stop, rows: &split }, &mut checkpoint)
        })?;
        calibrator.by_cross_validation(split, &mut checkpoint)?
    } else {
        let started = runtime.run(watch, |stop| {
            start.start(&Setup { options, classes, hardware, stop, rows: &split }, &mut checkpoint)
        })?;
        let (weights, head) = match started {
            Started::Untrained(untrained) => {
                let model = Description::read(&checkpoint.manifest, &checkpoint)?;
                descend(architecture, &model, *untrained, &split, options, runtime, watch)?
            }
            Started::Fitted { weights, head, notice } => {
                notice.inspect(|notice| watch.notice(notice));
                (weights, head)
            }
        };
        runtime.run(watch, |_| store(weights, head, &mut checkpoint))?;
        calibrator.on_held_out_rows(split, &mut checkpoint)?
    };
    let macro_f1 = Some(metrics.macro_f1).filter(|it| !it.is_nan());
    let record = TrainingRecord::of(&holdout.split, macro_f1, options.teacher.clone());
    Ok(Trained { checkpoint, metrics, holdout, record })
}

/// Puts a head on the network, and trains both by gradient descent.
fn descend(
    architecture: &dyn Architecture,
    description: &Description,
    untrained: Untrained,
    split: &Split,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<(Weights, Head)> {
    let (tokenizer, hidden_size) =
        (architecture.tokenizer(description)?, architecture.hidden_size(description)?);
    let (micro_batch, is_padded) = (untrained.micro_batch, untrained.is_padded);
    let mut learner = runtime.run(watch, |_| {
        let model = TrainableModel::new(untrained, hidden_size, split.labels.len(), options)?;
        Ok(Learner::new(model, options, micro_batch, is_padded)?.with_order(split.order.clone()))
    })?;
    fit::fit(&mut learner, split, &*tokenizer, options, runtime, watch)?;
    runtime.run(watch, |_| learner.into_model().finish())
}

fn store(
    Weights { backbone, mut trained }: Weights,
    head: Head,
    checkpoint: &mut Checkpoint,
) -> Result<()> {
    if let Some(backbone) = backbone {
        checkpoint.put(ModelFile::Backbone, backbone.to_bytes()?);
    }
    trained.0.extend(head.to_tensors().0);
    checkpoint.put(ModelFile::Trained, trained.to_bytes()?);
    Ok(())
}

fn remark_on_outliers(method: TrainingMethod, split: &Split, watch: &dyn Watch) {
    let has_outliers = !split.training_outliers.is_empty() || !split.validation_outliers.is_empty();
    if has_outliers && !method.uses_outliers() {
        watch.notice(&format!(
            "the method {method} ignores the outlier table in training, and only measures AUROC on it"
        ));
    }
}

fn positive_class(split: &Split, options: &Options, watch: &dyn Watch) -> Result<Option<usize>> {
    let labels = &split.labels;
    if let Some(label) = &options.positive_label {
        return labels.class_of(label, "the labeled table").map(Some);
    }
    let mut hints = split.texts.hints.clone();
    if let Some(teacher) = &split.texts.teacher {
        hints.deployed = hints.deployed.or_else(|| Some(labels[teacher.positive?].clone()));
    }
    let (class, notice) = hints.choose(labels);
    notice.inspect(|notice| watch.notice(notice));
    Ok(class)
}
