//! A sequence classifier of transformers, or a state dict of the paper's code, as a model.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Kind, bert};
use crate::model::exchange::{ImportOptions, read_tensors};
use crate::model::source::parse_settings;
use crate::model::{
    Activation, Affine, ArchitectureName, Checkpoint, Head, MAX_TOKENS, Manifest, ModelFile,
    Pooling, PositiveHints, Tensors, Truncation,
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

/// What an architecture makes of such a classifier's tensors.
pub(super) struct Classifier {
    pub architecture: ArchitectureName,
    /// The most tokens that it can read.
    pub positions: usize,
    pub backbone: Tensors,
    /// Any layers between the backbone and the head. They are stored beside the head.
    pub layers: Tensors,
    pub pooling: Pooling,
    pub head: Head,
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
    pub(crate) fn convert(
        self,
        options: &ImportOptions,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Checkpoint> {
        let (task, tensors) = (self.task()?, read_tensors(self.weights, check)?);
        let Classifier { architecture, positions, backbone, mut layers, pooling, head } =
            match Kind::of(&self.config_json)? {
                Kind::Bert(config) => bert::classifier(config, tensors)?,
                Kind::Other(family) => family.classifier(&self.config_json, tensors)?,
            };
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
            architecture,
            mc_dropout: None,
            positive: positive.transpose()?.or_else(|| PositiveHints::default().choose(&labels).0),
            labels,
            max_tokens: options.max_tokens.unwrap_or(tokens.min(positions)),
            pooling,
            activation: options.activation.unwrap_or(activation),
            vacuity_scale: None,
            ood_threshold: options.ood_threshold.unwrap_or(OOD_VACUITY),
            files: BTreeMap::new(),
            calibration: Calibration::from_prior(&prior)?,
            clean: false,
            truncation: Truncation::End,
            cascade: None,
            themes: None,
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
        layers.0.extend(head.to_tensors().0);
        checkpoint.put(ModelFile::Trained, layers.to_bytes()?);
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

/// Reads the output layer of that name, which has as many classes as it has rows.
pub(super) fn output_layer(tensors: &Tensors, name: &str, hidden_size: usize) -> Result<Affine> {
    let Some(bias) = tensors.0.get(&format!("{name}.bias")) else {
        return Err(Error::unsuitable(
            format!("the model is not a sequence classifier: it has no tensor \"{name}.bias\""),
            "To train a classifier on an encoder, give it to train_enn as the backbone.",
        ));
    };
    within_limit("the number of classes", bias.elem_count(), MAX_CLASSES)?;
    tensors.affine(name, &[bias.elem_count(), hidden_size])
}
