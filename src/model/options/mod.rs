//! The `options` of `train_enn`: their names, domains and defaults.

mod defaults;
mod keys;
mod method;

pub(crate) use defaults::LossDefaults;
pub use defaults::TrainingDefaults;
pub use keys::Keys;
pub use method::TrainingMethod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Activation, MAX_TOKENS, Pooling, Truncation};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Log,
    Squared,
    /// The softmax methods have this loss, since they have no evidence.
    CrossEntropy,
}

impl Loss {
    pub fn activation(self) -> Activation {
        match self {
            Self::Log => Activation::Exp,
            Self::Squared => Activation::Softplus,
            Self::CrossEntropy => Activation::Softmax,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tuning {
    /// Low-rank adaptation (LoRA): the pretrained weights stay frozen.
    Adapter,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Updates {
    /// Each step makes one update, on the sum of the terms.
    Summed,
    /// Each step makes one update for each term, as in the paper's Algorithm 1.
    Alternating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// The learning rate warms up briefly, and then falls in a straight line to zero.
    Linear,
    Constant,
    /// This is the paper's schedule for its GRU. Half the steps see only the labeled rows, and the
    /// rest have a hundredth of the rate.
    TwoStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deploy {
    IfBetter,
    Always,
    Never,
}

/// The default of the option `keep_versions`.
pub const KEEP_VERSIONS: usize = 5;

/// When the encoder stays frozen, and only a head is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freezing {
    Never,
    IfSmall,
    Always,
}

/// Any other option asks for the training loop, and so for tuning.
const OPTIONS_OF_A_FROZEN_ENCODER: [&str; 13] = [
    "tuning",
    "max_tokens",
    "truncation",
    "clean",
    "teacher",
    "labels",
    "hypothesis",
    "seed",
    "positive_label",
    "false_alarm_rate",
    "max_memory_mb",
    "keep_versions",
    "deploy",
];

/// A field that is `None` takes a value that suits the table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Options {
    pub method: TrainingMethod,
    pub loss: Loss,
    pub tuning: Tuning,
    #[serde(skip)]
    pub freezing: Freezing,
    pub pooling: Pooling,
    pub updates: Updates,
    pub schedule: Schedule,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epochs: Option<f64>,
    pub early_stopping: bool,
    /// Whether the rows of rare labels are drawn more often.
    pub oversampling: bool,
    pub batch_size: usize,
    pub learning_rate: f64,
    /// The rate of dropout before the output layer.
    pub dropout: f64,
    pub max_tokens: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta_in: Option<f64>,
    pub beta_oe: f64,
    pub beta_ad: f64,
    pub delta_off: f64,
    pub density: bool,
    /// The penalty of a bag of words. By default it is chosen by cross-validation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub penalty: Option<f64>,
    pub seed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub positive_label: Option<String>,
    pub false_alarm_rate: f64,
    pub max_memory_mb: usize,
    pub keep_versions: usize,
    pub deploy: Deploy,
    pub clean: bool,
    #[serde(skip_serializing_if = "Truncation::is_end")]
    pub truncation: Truncation,
    /// The share of rows that an n-gram reader should pass on to the encoder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cascade: Option<f64>,
    /// The model whose probabilities stand in for the labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher: Option<String>,
    /// The labels that an entailment model is to teach, and the sentence that it reads each of them in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hypothesis: Option<String>,
}

impl Options {
    /// Gives the options that had a meaning in a run whose encoder stayed frozen.
    pub fn of_a_frozen_encoder(&self) -> Value {
        let mut all = json!(self);
        all["tuning"] = json!("frozen");
        OPTIONS_OF_A_FROZEN_ENCODER
            .into_iter()
            .filter_map(|key| Some((key, all.get(key)?.clone())))
            .collect()
    }

    pub fn parse(json: &Value, defaults: impl Into<TrainingDefaults>) -> Result<Self> {
        let defaults: TrainingDefaults = defaults.into();
        let mut keys = Keys::of(json)?;
        let method = keys.choice("method", defaults.methods, defaults.why_these_methods)?;
        let for_method = format!(" for the method {method}");
        let (losses, densities): (&[_], &[_]) = match method.is_evidential() {
            true => (defaults.evidential_losses, &[true, false]),
            false => (&[Loss::CrossEntropy], &[false]),
        };
        let loss = keys.choice("loss", losses, &for_method)?;
        let tuning = match defaults.is_pretrained {
            true => keys.choice("tuning", &["adapter", "full", "frozen"], "")?,
            false => {
                keys.choice("tuning", &["full"], " for a model that is trained from scratch")?
            }
        };
        let of_the_loop = keys.given().find(|key| !OPTIONS_OF_A_FROZEN_ENCODER.contains(key));
        let freezing = match tuning {
            "frozen" => Freezing::Always,
            "adapter" if of_the_loop.is_none() && keys.given().all(|key| key != "tuning") => {
                Freezing::IfSmall
            }
            _ => Freezing::Never,
        };
        let tuning = if tuning == "full" { Tuning::Full } else { Tuning::Adapter };
        // The paper's loss brings the paper's head and loop with it.
        let updates = if loss == Loss::Squared { Updates::Alternating } else { Updates::Summed };
        let LossDefaults { pooling, schedule, dropout, beta_in } = if loss == Loss::Squared {
            defaults.with_squared_loss
        } else {
            defaults.with_other_losses
        };
        let learning_rate = if tuning == Tuning::Adapter { 1e-3 } else { defaults.learning_rate };
        let beta_oe = if method == TrainingMethod::Oe { 0.5 } else { 1.0 };
        let beta_ad = if method == TrainingMethod::Mix { 0.1 } else { 1.0 };
        let delta_off = if method == TrainingMethod::Mrc { 0.001 } else { 0.01 };
        let options = Self {
            method,
            loss,
            tuning,
            freezing,
            pooling: match defaults.is_pooling_fixed {
                true => keys.choice("pooling", &[pooling], &for_method)?,
                false => {
                    keys.get("pooling", "mean, pooled, pooled_relu or state")?.unwrap_or(pooling)
                }
            },
            updates: keys.get("updates", "summed or alternating")?.unwrap_or(updates),
            schedule: keys.get("schedule", "linear, constant or two_stage")?.unwrap_or(schedule),
            epochs: keys.number("epochs", 0.001..=1000.0)?,
            early_stopping: keys.get("early_stopping", "true or false")?.unwrap_or(true),
            oversampling: keys.get("oversampling", "true or false")?.unwrap_or(loss == Loss::Log),
            batch_size: keys.whole("batch_size", 1..=1024)?.unwrap_or(defaults.batch_size),
            learning_rate: keys.number("learning_rate", 1e-12..=1.0)?.unwrap_or(learning_rate),
            dropout: keys.number("dropout", 0.0..=0.9)?.unwrap_or(dropout),
            max_tokens: keys.whole("max_tokens", 3..=MAX_TOKENS)?.unwrap_or(defaults.max_tokens),
            beta_in: keys.number("beta_in", 0.0..=100.0)?.or(beta_in),
            beta_oe: keys.number("beta_oe", 0.0..=100.0)?.unwrap_or(beta_oe),
            beta_ad: keys.number("beta_ad", 0.0..=100.0)?.unwrap_or(beta_ad),
            delta_off: keys.number("delta_off", 0.0..=1.0)?.unwrap_or(delta_off),
            density: keys.choice("density", densities, &for_method)?,
            penalty: keys.number("penalty", 1e-6..=1e6)?,
            seed: keys.whole("seed", 0..=u64::MAX)?.unwrap_or(0),
            validation_share: keys.number("validation_share", 0.001..=0.9)?,
            positive_label: keys.label("positive_label")?,
            false_alarm_rate: keys.number("false_alarm_rate", 0.0001..=0.5)?.unwrap_or(0.05),
            max_memory_mb: keys.whole("max_memory_mb", 1..=1 << 20)?.unwrap_or(4096),
            keep_versions: keys.keep_versions()?,
            deploy: keys.deploy()?,
            clean: keys.get("clean", "true or false")?.unwrap_or(true),
            truncation: match defaults.is_pretrained {
                true => keys.get("truncation", "end or middle")?.unwrap_or_default(),
                false => keys.choice(
                    "truncation",
                    &[Truncation::End],
                    " unless the backbone is pretrained",
                )?,
            },
            cascade: keys.number("cascade", 0.01..=0.99)?,
            teacher: keys.get("teacher", "the name of a model")?,
            labels: keys.get("labels", "an array of strings")?,
            hypothesis: keys.get("hypothesis", "a sentence")?,
        };
        keys.refuse_unknown()?;
        let is_given = |key| keys.given().any(|given| given == key);
        for (key, needed) in [("labels", "teacher"), ("hypothesis", "labels")] {
            if is_given(key) && !is_given(needed) {
                return Err(Error::unsupported(
                    format!("the option \"{key}\" needs the option \"{needed}\""),
                    "It is for an entailment model that teaches labels from their names.",
                ));
            }
        }
        if let Some(key) = of_the_loop.filter(|_| freezing == Freezing::Always) {
            return Err(Error::unsupported(
                format!("the option \"{key}\" has no meaning for a frozen encoder"),
                "Leave it out, or set the option tuning to adapter.",
            ));
        }
        if options.cascade.is_some()
            && !(defaults.is_pretrained && loss == Loss::Log && options.density)
        {
            return Err(Error::unsupported(
                "the option \"cascade\" needs a pretrained backbone, the log loss and the density",
                "Leave the options method, loss and density at their defaults.",
            ));
        }
        Ok(options)
    }
}
