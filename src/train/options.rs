//! The `options` of `train_enn`: their names, domains and defaults.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::{Activation, MAX_TOKENS, Pooling};
use crate::{Error, Result};

/// Which terms join the fit (Hu and Khan 2021, eq. 14).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Enn,
    EnnOe,
    EnnAd,
    Mix,
}

impl Method {
    pub fn uses_outliers(self) -> bool {
        matches!(self, Self::EnnOe | Self::Mix)
    }

    pub fn uses_off_manifold(self) -> bool {
        matches!(self, Self::EnnAd | Self::Mix)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Log,
    Squared,
}

impl Loss {
    pub fn activation(self) -> Activation {
        match self {
            Self::Log => Activation::Exp,
            Self::Squared => Activation::Softplus,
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
    pub fn parse(json: &Value) -> Result<Self> {
        let mut keys = Keys::of(json)?;
        let method = keys.get("method", "enn, enn_oe, enn_ad or mix")?.unwrap_or(Method::Mix);
        let loss = keys.get("loss", "log or squared")?.unwrap_or(Loss::Log);
        let tuning = keys.get("tuning", "adapter or full")?.unwrap_or(Tuning::Adapter);
        // The paper's loss brings the paper's head and loop with it.
        let (pooling, updates, schedule, dropout) = match loss {
            Loss::Log => (Pooling::Mean, Updates::Summed, Schedule::Linear, 0.1),
            Loss::Squared => (Pooling::Pooled, Updates::Alternating, Schedule::Constant, 0.3),
        };
        let learning_rate = if tuning == Tuning::Full { 5e-5 } else { 1e-3 };
        let beta_ad = if method == Method::EnnAd { 1.0 } else { 0.1 };
        let options = Self {
            method,
            loss,
            tuning,
            pooling: keys.get("pooling", "mean, pooled or pooled_relu")?.unwrap_or(pooling),
            updates: keys.get("updates", "summed or alternating")?.unwrap_or(updates),
            schedule: keys.get("schedule", "linear or constant")?.unwrap_or(schedule),
            epochs: keys.number("epochs", 0.001..=1000.0)?,
            early_stopping: keys.get("early_stopping", "true or false")?.unwrap_or(true),
            batch_size: keys.whole("batch_size", 1..=1024)?.unwrap_or(32),
            learning_rate: keys.number("learning_rate", 1e-12..=1.0)?.unwrap_or(learning_rate),
            dropout: keys.number("dropout", 0.0..=0.9)?.unwrap_or(dropout),
            max_tokens: keys.whole("max_tokens", 3..=MAX_TOKENS)?.unwrap_or(128),
            beta_in: keys.number("beta_in", 0.0..=100.0)?,
            beta_oe: keys.number("beta_oe", 0.0..=100.0)?.unwrap_or(1.0),
            beta_ad: keys.number("beta_ad", 0.0..=100.0)?.unwrap_or(beta_ad),
            delta_off: keys.number("delta_off", 0.0..=1.0)?.unwrap_or(0.01),
            density: keys.get("density", "true or false")?.unwrap_or(true),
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

/// Reads options out of a JSON object, noting which keys it was asked for.
pub struct Keys<'a> {
    given: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub fn of(json: &'a Value) -> Result<Self> {
        let given = json.as_object().ok_or_else(|| invalid("options", "a JSON object", json))?;
        Ok(Self { given, known: Vec::new() })
    }

    pub fn deploy(&mut self) -> Result<Deploy> {
        Ok(self.get("deploy", "if_better, always or never")?.unwrap_or(Deploy::IfBetter))
    }

    pub fn keep_versions(&mut self) -> Result<usize> {
        Ok(self.whole("keep_versions", 1..=10_000)?.unwrap_or(5))
    }

    /// A JSON null asks for the default, as an SQL NULL does.
    fn read<T>(
        &mut self,
        key: &'static str,
        expected: impl Display,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.known.push(key);
        let refuse = |value| invalid(&format!("the option \"{key}\""), &expected, value);
        (self.given.get(key).filter(|value| !value.is_null()))
            .map(|value| convert(value).ok_or_else(|| refuse(value)))
            .transpose()
    }

    pub fn get<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
        expected: &str,
    ) -> Result<Option<T>> {
        self.read(key, expected, |value| T::deserialize(value).ok())
    }

    pub fn number(&mut self, key: &'static str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = format!("a number from {:?} to {:?}", range.start(), range.end());
        self.read(key, expected, |value| value.as_f64().filter(|number| range.contains(number)))
    }

    pub fn whole<T: DeserializeOwned + PartialOrd + Display>(
        &mut self,
        key: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.read(key, expected, |value| T::deserialize(value).ok().filter(|n| range.contains(n)))
    }

    /// A label column may hold booleans or integers, so its values may be given as such.
    pub fn label(&mut self, key: &'static str) -> Result<Option<String>> {
        self.read(key, "a label", |value| match value {
            Value::String(label) => Some(label.clone()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            _ => None,
        })
    }

    pub fn refuse_unknown(&self) -> Result<()> {
        let Some(key) = self.given.keys().find(|key| !self.known.contains(&key.as_str())) else {
            return Ok(());
        };
        let start = key[..key.floor_char_boundary(64)].to_lowercase();
        let likeness = |known: &str| strsim::jaro_winkler(&start, known);
        let nearest = self.known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        Err(Error::UnknownOption { key: key.clone(), nearest: nearest.unwrap_or_default() })
    }
}

fn invalid(name: &str, expected: impl Display, value: &Value) -> Error {
    Error::invalid(name, expected, format!("{:.200}", value.to_string()))
}
