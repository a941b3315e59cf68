//! One of our exports, a sequence classifier, or a state dict, as a model.

use std::collections::BTreeMap;

use candle_core::Device;
use serde::Deserialize;

use super::{MANIFEST, OWN_FOLDER, Source, head_names, torch};
use crate::error::{quoted, within_limit};
use crate::model::source::{MAX_SETTINGS_BYTES, SourceFiles, parse_settings, read_bounded};
use crate::model::{
    Activation, Architecture, Checkpoint, Config, Encoder, Family, Head, MAX_TOKENS,
    MAX_WEIGHT_BYTES, Manifest, Part, Pooling, Tensors, Trained, tokenizer,
};
use crate::opinion::{Labels, MAX_CLASSES, OOD_VACUITY};
use crate::prevalence::Calibration;
use crate::watch::Watch;
use crate::{Error, Result};

/// What Hu and Khan's models were trained with.
const PAPER_TOKENS: usize = 150;

/// What a foreign model's files do not say.
#[derive(Default, PartialEq)]
pub struct ImportOptions {
    pub labels: Option<Vec<String>>,
    pub positive_label: Option<String>,
    pub activation: Option<Activation>,
    pub max_tokens: Option<usize>,
    pub ood_threshold: Option<f64>,
    pub train_prior: Option<Vec<f64>>,
}

/// The files of a model, read but not yet understood.
pub enum Import {
    Own(Checkpoint),
    Foreign(Foreign),
}

pub struct Foreign {
    config_json: Vec<u8>,
    tokenizer_json: Vec<u8>,
    weights: Vec<u8>,
    /// Then the configuration is only its backbone's, and it is taken to be one of the paper's.
    is_state_dict: bool,
}

impl Import {
    /// The configuration and the tokenizer come from `backbone` where one is given.
    pub fn read(source: &Source, backbone: Option<&Source>, watch: &dyn Watch) -> Result<Self> {
        let is_state_dict = source.is_single_file();
        let own_files = source.open(watch)?;
        let backbone_files = backbone.map(|backbone| backbone.open(watch)).transpose()?;
        let backbone_files = backbone_files.as_ref().unwrap_or(&own_files);
        let described = if is_state_dict { backbone_files } else { &own_files };
        // It is read first, because the hub names the commit of a file that exists.
        let config_json = described.read(Part::Config.file_name(), MAX_SETTINGS_BYTES);
        let may_be_export = matches!(source, Source::Path(_)) || config_json.is_ok();
        if !is_state_dict
            && may_be_export
            && let Some(checkpoint) = read_own(&own_files)?
        {
            return Ok(Self::Own(checkpoint));
        }
        let config_json = config_json?;
        let parameters = Config::parse(&config_json)?.parameters();
        within_limit("the model's size in bytes", 4 * parameters, MAX_WEIGHT_BYTES)?;
        let tokenizer_json = tokenizer::read(backbone_files)?;
        let weights = match source {
            Source::Path(file) if is_state_dict => read_bounded(file, MAX_WEIGHT_BYTES)?,
            _ => own_files.read_weights(&[Part::Backbone.file_name(), "pytorch_model.bin"])?,
        };
        Ok(Self::Foreign(Foreign { config_json, tokenizer_json, weights, is_state_dict }))
    }

    /// `check` may stop the work.
    pub fn convert(
        self,
        options: &ImportOptions,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Checkpoint> {
        match self {
            Self::Foreign(foreign) => foreign.convert(options, check),
            Self::Own(checkpoint) if *options == ImportOptions::default() => {
                for &part in checkpoint.manifest.files.keys() {
                    check()?;
                    checkpoint.manifest.read(part, &checkpoint)?;
                }
                Ok(checkpoint)
            }
            Self::Own(_) => Err(Error::unsupported(
                "an export of pg_enn is imported as it is",
                "Of the options, only deploy and keep_versions apply to it.",
            )),
        }
    }
}

/// The model in the subfolder that an export of ours has, if there is one.
fn read_own(source: &SourceFiles) -> Result<Option<Checkpoint>> {
    let path = |file| format!("{OWN_FOLDER}/{file}");
    let json = match source.has_folder(OWN_FOLDER) {
        true => Some(source.read(&path(MANIFEST), Manifest::MAX_BYTES)?),
        false => source.read_optional(&path(MANIFEST), Manifest::MAX_BYTES)?,
    };
    let Some(json) = json else { return Ok(None) };
    let json = str::from_utf8(&json).map_err(|cause| Error::malformed(MANIFEST, cause))?;
    let manifest = Manifest::from_json(json)?;
    manifest.check_agreement()?;
    manifest.require_memory("import the model")?;
    let mut files = BTreeMap::new();
    for &part in manifest.files.keys() {
        files.insert(part, source.read(&path(part.file_name()), part.max_bytes())?);
    }
    if let Some(json) = files.get(&Part::Tokenizer) {
        tokenizer::check_limits(json)?;
    }
    Ok(Some(Checkpoint { manifest, files }))
}

/// What `config.json` says of the task.
#[derive(Default, Deserialize)]
struct Task {
    id2label: Option<BTreeMap<usize, String>>,
    problem_type: Option<String>,
}

impl Foreign {
    fn convert(
        self,
        options: &ImportOptions,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Checkpoint> {
        let config = Config::parse(&self.config_json)?;
        let task = self.task()?;
        let tensors = read_tensors(self.weights, check)?;
        let (pooling, head) = read_head(&config, &tensors)?;
        let backbone = Encoder::from_tensors(config, &tensors)?.to_tensors()?;
        check()?;

        let classes = head.output().bias.dim(0)?;
        let labels =
            options.labels.clone().or(task.id2label.map(|labels| labels.into_values().collect()));
        let labels =
            labels.unwrap_or_else(|| (0..classes).map(|class| class.to_string()).collect());
        let prior =
            options.train_prior.clone().unwrap_or_else(|| vec![1.0 / classes as f64; classes]);
        for (what, count) in [("labels", labels.len()), ("shares in train_prior", prior.len())] {
            if count != classes {
                let expected = format!("{classes}, as in the classifier");
                return Err(Error::invalid(format!("the number of {what}"), expected, count));
            }
        }
        let labels = Labels::try_from(labels)?;
        let positive =
            options.positive_label.as_ref().map(|label| labels.class_of(label, "the model"));
        let (activation, tokens) = match self.is_state_dict {
            true => (Activation::Softplus, PAPER_TOKENS),
            false => (Activation::Softmax, MAX_TOKENS),
        };
        let manifest = Manifest {
            format: Manifest::FORMAT,
            architecture: Architecture::Transformer,
            mc_dropout: None,
            labels,
            positive: positive.transpose()?.or((classes == 2).then_some(1)),
            max_tokens: options.max_tokens.unwrap_or(tokens.min(config.max_tokens())),
            pooling,
            activation: options.activation.unwrap_or(activation),
            fading: None,
            ood_threshold: options.ood_threshold.unwrap_or(OOD_VACUITY),
            files: BTreeMap::new(),
            calibration: Calibration::from_prior(&prior)?,
        };
        let mut checkpoint = Checkpoint { manifest, files: BTreeMap::new() };
        checkpoint.put(Part::Config, self.config_json);
        checkpoint.put(Part::Tokenizer, self.tokenizer_json);
        checkpoint.put(Part::Backbone, backbone.to_bytes()?);
        checkpoint.put(Part::Trained, Trained { head, adapters: Vec::new() }.to_bytes()?);
        Ok(checkpoint)
    }

    fn task(&self) -> Result<Task> {
        if self.is_state_dict {
            return Ok(Task::default());
        }
        let task: Task = parse_settings(Part::Config.file_name(), &self.config_json)?;
        match task.problem_type.as_deref() {
            None | Some("single_label_classification") => Ok(task),
            Some(other) => Err(Error::unsupported(
                format!("the problem type {} is not supported", quoted(other)),
                "A model must choose one of its labels.",
            )),
        }
    }
}

fn read_tensors(weights: Vec<u8>, check: &dyn Fn() -> Result<()>) -> Result<Tensors> {
    let stored = match torch::is_torch(&weights) {
        true => torch::state_dict(&weights, check)?,
        false => Tensors::parse("weights", &weights, &Device::Cpu)?,
    };
    let mut tensors = Tensors::default();
    for (name, _) in stored.0.iter().filter(|(_, it)| it.dtype().is_float() && it.elem_count() > 0)
    {
        check()?;
        let tensor = stored.any(name)?;
        if !tensor.sum_all()?.to_scalar::<f32>()?.is_finite() {
            return Err(Error::malformed(
                "model",
                format!("the tensor {} is not finite", quoted(name)),
            ));
        }
        // The prefix is that of a model saved inside `DataParallel`.
        tensors.put(name.strip_prefix("module.").unwrap_or(name), &tensor);
    }
    Ok(tensors)
}

fn read_head(config: &Config, tensors: &Tensors) -> Result<(Pooling, Head)> {
    let [dense, output] = head_names(config.family);
    let Some(bias) = tensors.0.get(&format!("{output}.bias")) else {
        return Err(Error::unsuitable(
            format!("the model is not a sequence classifier: it has no tensor \"{output}.bias\""),
            "To train a classifier on an encoder, give it to train_enn as the backbone.",
        ));
    };
    within_limit("the number of classes", bias.elem_count(), MAX_CLASSES)?;
    let pooling =
        if config.family == Family::DistilBert { Pooling::PooledRelu } else { Pooling::Pooled };
    let output = tensors.affine(output, &[bias.elem_count(), config.hidden])?;
    Ok((
        pooling,
        Head::new(pooling, output, || tensors.affine(dense, &[config.hidden, config.hidden]))?,
    ))
}
