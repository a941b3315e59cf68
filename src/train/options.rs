//! The `options` of `train_enn`: their names, domains and defaults.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Keys, Method};
use crate::Result;
use crate::model::{Activation, Architecture, MAX_TOKENS, Pooling};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Log,
    Squared,
    /// Of the methods that have no evidence.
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
    Adapter,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Updates {
    /// One on the sum of the terms.
    Summed,
    /// One for each term: the paper's Algorithm 1.
    Alternating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// A short warm-up, then down to zero.
    Linear,
    Constant,
    /// The paper's for its GRU: half the steps on the labeled rows, then a hundredth of the rate.
    TwoStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deploy {
    IfBetter,
    Always,
    Never,
}

/// A field that is `None` takes a value that suits the table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Options {
    pub method: Method,
    pub loss: Loss,
    pub tuning: Tuning,
    pub pooling: Pooling,
    pub updates: Updates,
    pub schedule: Schedule,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epochs: Option<f64>,
    pub early_stopping: bool,
    /// Whether the rows of rare labels are dealt more often.
    pub oversampling: bool,
    pub batch_size: usize,
    pub learning_rate: f64,
    /// Before the output layer.
    pub dropout: f64,
    pub max_tokens: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta_in: Option<f64>,
    pub beta_oe: f64,
    pub beta_ad: f64,
    pub delta_off: f64,
    pub density: bool,
    /// Of a bag of words. By default it is chosen by cross-validation.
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
}

impl Options {
    pub fn parse(json: &Value, architecture: Architecture) -> Result<Self> {
        let (is_gru, is_bag) =
            (architecture == Architecture::Gru, architecture == Architecture::BagOfWords);
        let mut keys = Keys::of(json)?;
        let method = match is_bag {
            true => keys.choice("method", &Method::OF_WORDS, " for a bag of words")?,
            false => {
                keys.choice("method", &Method::NEURAL, " unless the backbone is bag_of_words")?
            }
        };
        let for_method = format!(" for the method {method}");
        let (losses, densities): (&[_], &[_]) = match method.is_evidential() {
            true => (&[Loss::Log, Loss::Squared], &[true, false]),
            false => (&[Loss::CrossEntropy], &[false]),
        };
        let loss = keys.choice("loss", losses, &for_method)?;
        let tuning = match architecture.is_transformer() {
            true => keys.choice("tuning", &[Tuning::Adapter, Tuning::Full], "")?,
            false => {
                keys.choice("tuning", &[Tuning::Full], " for a model that is trained from scratch")?
            }
        };
        // The paper's loss brings the paper's head and loop with it.
        let updates = if loss == Loss::Squared { Updates::Alternating } else { Updates::Summed };
        let (pooling, schedule, dropout) = match loss {
            Loss::Squared if is_gru => (Pooling::State, Schedule::TwoStage, 0.1),
            _ if is_gru => (Pooling::State, Schedule::Linear, 0.1),
            Loss::Squared => (Pooling::Pooled, Schedule::Constant, 0.3),
            Loss::Log | Loss::CrossEntropy => (Pooling::Mean, Schedule::Linear, 0.1),
        };
        let (learning_rate, batch_size) = match tuning {
            _ if is_gru => (0.01, 128),
            Tuning::Full => (5e-5, 32),
            Tuning::Adapter => (1e-3, 32),
        };
        let beta_in = (is_gru && loss == Loss::Squared).then_some(0.1);
        let beta_oe = if method == Method::Oe { 0.5 } else { 1.0 };
        let beta_ad = if method == Method::Mix { 0.1 } else { 1.0 };
        let delta_off = if method == Method::Mrc { 0.001 } else { 0.01 };
        let options = Self {
            method,
            loss,
            tuning,
            pooling: match is_bag {
                true => keys.choice("pooling", &[Pooling::State], &for_method)?,
                false => {
                    keys.get("pooling", "mean, pooled, pooled_relu or state")?.unwrap_or(pooling)
                }
            },
            updates: keys.get("updates", "summed or alternating")?.unwrap_or(updates),
            schedule: keys.get("schedule", "linear, constant or two_stage")?.unwrap_or(schedule),
            epochs: keys.number("epochs", 0.001..=1000.0)?,
            early_stopping: keys.get("early_stopping", "true or false")?.unwrap_or(true),
            oversampling: keys.get("oversampling", "true or false")?.unwrap_or(loss == Loss::Log),
            batch_size: keys.whole("batch_size", 1..=1024)?.unwrap_or(batch_size),
            learning_rate: keys.number("learning_rate", 1e-12..=1.0)?.unwrap_or(learning_rate),
            dropout: keys.number("dropout", 0.0..=0.9)?.unwrap_or(dropout),
            max_tokens: keys.whole("max_tokens", 3..=MAX_TOKENS)?.unwrap_or(if is_bag {
                MAX_TOKENS
            } else {
                128
            }),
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
        };
        keys.refuse_unknown()?;
        Ok(options)
    }
}
