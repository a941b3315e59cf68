//! A sequence classifier of transformers, or a state dict of the paper's code, as a model.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Config, Encoder, Family};
use crate::model::exchange::{ImportOptions, read_tensors};
use crate::model::source::parse_settings;
use crate::model::{
    Activation, ArchitectureName, Checkpoint, Head, MAX_TOKENS, MAX_WEIGHT_BYTES, Manifest,
    ModelFile, Pooling, PositiveHints, Tensors, Truncation,
};
use crate::opinion::{Labels, MAX_CLASSES, OOD_VACUITY};
use crate::prevalence::Calibration;
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

/// Hu and Khan's models were trained on this many tokens of each text.
const PAPER_TOKENS: usize = 150;

/// The files of a classifier that was not made by this extension.
pub struct Foreign {
    pub(crate) config_json: Vec<u8>,
    pub(crate) tokenizer_json: Vec<u8>,
    pub(crate) weights: Vec<u8>,
    /// Then the configuration is only its backbone's, and it is taken to be one of the paper's.
    pub(crate) is_state_dict: bool,
}

/// The fields of `config.json` that describe the classification task.
#[derive(Default, Deserialize)]
struct Task {
    id2label: Option<BTreeMap<usize, Label>>,
    problem_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a label must be a string or a whole number")]
enum Label {
    Name(String),
    Number(i64),
}

impl From<Label> for String {
    fn from(label: Label) -> Self {
        match label {
            Label::Name(name) => name,
            Label::Number(number) => number.to_string(),
        }
    }
}

impl Foreign {
    /// Refuses a model by its configuration alone, so that its weights need not be downloaded.
    pub(crate) fn check_config(json: &[u8]) -> Result<()> {
        let parameters = Config::parse(json)?.parameters();
        within_limit("the model's size in bytes", 4 * parameters, MAX_WEIGHT_BYTES)
    }

    pub(crate) fn convert(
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

        let outputs = head.output().bias.dim(0)?;
        let own_labels =
            task.id2label.map(|labels| labels.into_values().map(String::from).collect());
        let names: Vec<String> = (options.labels.clone().or(own_labels))
            .unwrap_or_else(|| (0..outputs).map(|class| class.to_string()).collect());
        require_count("labels", names.len(), outputs, "as in the classifier")?;
        let (labels, class_of_output) = merge_repeats(names)?;
        let classes = labels.len();
        let prior = options.train_prior.clone().unwrap_or_else(|| {
            let mut counts = vec![0.0; classes];
            class_of_output.iter().for_each(|&class| counts[class] += 1.0);
            counts.iter().map(|count| count / outputs as f64).collect()
        });
        require_count("shares in train_prior", prior.len(), classes, "one for each label")?;
        let positive =
            options.positive_label.as_ref().map(|label| labels.class_of(label, "the model"));
        let (activation, tokens) = match self.is_state_dict {
            true => (Activation::Softplus, PAPER_TOKENS),
            false => (Activation::Softmax, MAX_TOKENS),
        };
        let manifest = Manifest {
            format: Manifest::FORMAT,
            architecture: ArchitectureName::Transformer,
            mc_dropout: None,
            positive: positive.transpose()?.or_else(|| PositiveHints::default().choose(&labels).0),
            labels,
            max_tokens: options.max_tokens.unwrap_or(tokens.min(config.max_tokens())),
            pooling,
            activation: options.activation.unwrap_or(activation),
            vacuity_scale: None,
            ood_threshold: options.ood_threshold.unwrap_or(OOD_VACUITY),
            files: BTreeMap::new(),
            calibration: Calibration::from_prior(&prior)?,
            clean: false,
            truncation: Truncation::End,
            cascade: None,
            merged: (classes < outputs).then_some(class_of_output),
            converted_from: None,
            before_update: None,
            label_scores: None,
            trained_rows: None,
        };
        let mut checkpoint = Checkpoint { manifest, files: BTreeMap::new() };
        checkpoint.put(ModelFile::Config, self.config_json);
        checkpoint.put(ModelFile::Tokenizer, self.tokenizer_json);
        checkpoint.put(ModelFile::Backbone, backbone.to_bytes()?);
        checkpoint.put(ModelFile::Trained, head.to_tensors().to_bytes()?);
        Ok(checkpoint)
    }

    fn task(&self) -> Result<Task> {
        if self.is_state_dict {
            return Ok(Task::default());
        }
        let task: Task = parse_settings(ModelFile::Config.file_name(), &self.config_json)?;
        match task.problem_type.as_deref() {
            None | Some("single_label_classification") => Ok(task),
            Some(other) => Err(Error::unsupported(
                format!("the problem type {} is not supported", quoted(other)),
                "A model must choose one of its labels.",
            )),
        }
    }
}

fn require_count(what: &str, count: usize, expected: usize, reason: &str) -> Result<()> {
    if count == expected {
        return Ok(());
    }
    Err(Error::invalid(format!("the number of {what}"), format!("{expected}, {reason}"), count))
}

/// Gives the distinct labels in the order of their first appearance, and the class of each output.
fn merge_repeats(names: Vec<String>) -> Result<(Labels, Vec<usize>)> {
    let mut distinct = Vec::new();
    let class_of = |name| {
        distinct.iter().position(|known| *known == name).unwrap_or_else(|| {
            distinct.push(name);
            distinct.len() - 1
        })
    };
    let classes = names.into_iter().map(class_of).collect();
    Ok((distinct.try_into()?, classes))
}

fn read_head(config: &Config, tensors: &Tensors) -> Result<(Pooling, Head)> {
    let [dense, output] = config.family.head_names();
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
