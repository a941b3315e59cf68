//! Typed values out of a JSON object of options.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Deploy, KEEP_VERSIONS};
use crate::{Error, Result};

/// It notes which keys it was asked for, so that it can refuse the rest.
pub struct Keys<'a> {
    given: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub fn of(json: &'a Value) -> Result<Self> {
        let given = json.as_object().ok_or_else(|| invalid("options", "a JSON object", json))?;
        Ok(Self { given, known: Vec::new() })
    }

    /// Reads an option that must be one of `allowed`, of which the first is the default. `context`
    /// tells the user why other values are refused.
    pub fn choice<T: Serialize + Copy>(
        &mut self,
        key: &'static str,
        allowed: &[T],
        context: &str,
    ) -> Result<T> {
        let names: Vec<Value> = allowed.iter().map(|choice| json!(choice)).collect();
        let words: Vec<String> =
            names.iter().map(|name| name.to_string().replace('"', "")).collect();
        let expected = match words.split_last() {
            Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
            _ => words.concat(),
        };
        let place = self.read(key, format!("{expected}{context}"), |value| {
            names.iter().position(|name| name == value)
        })?;
        Ok(allowed[place.unwrap_or(0)])
    }

    /// Lists the keys that have a value.
    pub(crate) fn given(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.given.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str())
    }

    pub fn deploy(&mut self) -> Result<Deploy> {
        Ok(self.get("deploy", "if_better, always or never")?.unwrap_or(Deploy::IfBetter))
    }

    pub fn keep_versions(&mut self) -> Result<usize> {
        Ok(self.whole("keep_versions", 1..=10_000)?.unwrap_or(KEEP_VERSIONS))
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
