//! Labeled rows of themes or of tags, as people save them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Theme, Themes};
use crate::model::{ThemeTask, cut};
use crate::opinion::{Fingerprint, Labels, MAX_NAMES, folded, is_blank};
use crate::support::error::{quoted, within_limit};
use crate::support::memory;
use crate::{Error, Result};

/// The themes that one row mentions, each with its class. Any other is absent.
pub struct Mentions {
    pub are_tags: bool,
    pub themes: Vec<(Theme, u8)>,
}

impl Mentions {
    /// Reads a JSON object of themes, or a JSON array of tags. JSON's null is a missing label.
    pub fn parse(json: &str) -> Result<Option<Self>> {
        let refused = || {
            let expected = r#"an object such as {"price": "negative"}, or an array of tags"#;
            Error::invalid("a row's themes", expected, quoted(json))
        };
        let (are_tags, themes) = match serde_json::from_str(json).map_err(|_| refused())? {
            Value::Null => return Ok(None),
            Value::Object(themes) => {
                let each =
                    themes.iter().map(|(name, it)| Ok((Theme::parse(name)?, class_of(name, it)?)));
                (false, each.collect::<Result<_>>()?)
            }
            Value::Array(tags) => {
                let tags =
                    tags.iter().filter(|it| !it.is_null() && !it.as_str().is_some_and(is_blank));
                let each = tags.map(|it| Ok((Theme::parse(it.as_str().ok_or_else(refused)?)?, 1)));
                (true, each.collect::<Result<_>>()?)
            }
            _ => return Err(refused()),
        };
        Ok(Some(Self { are_tags, themes }))
    }

    /// Gives the class of a theme. One that is named twice is blamed if either blames it.
    pub fn class_of(&self, name: &str) -> u8 {
        let name = folded(name);
        let own = self.themes.iter().filter(|it| it.1 > 0 && folded(&it.0.name) == name);
        own.map(|it| it.1).min().unwrap_or(0)
    }
}

fn class_of(theme: &str, value: &Value) -> Result<u8> {
    let labels = Labels::try_from(ThemeTask::LABELS.map(str::to_owned).to_vec())?;
    match value {
        Value::Null => Ok(0),
        Value::String(label) if labels.is_absent(label) => Ok(0),
        Value::String(label) if folded(label) == "mixed" => Ok(1),
        Value::String(label) => {
            Ok(labels.class_of(label, &format!("the theme {}", quoted(theme)))? as u8)
        }
        other => Err(Error::invalid(
            format!("the label of the theme {}", quoted(theme)),
            "positive, negative, neutral, mixed or absent",
            quoted(&other.to_string()),
        )),
    }
}

/// Ordered by content, so that the order of a table's rows does not change the model.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Example {
    pub(super) hash: u64,
    pub(super) text: String,
    /// The folded name of each theme that it mentions, and its class.
    pub(super) classes: BTreeMap<String, u8>,
    pub(super) group: Option<u64>,
}

/// The rows of a table. Of a large one it keeps those with the lowest hashes.
#[derive(Default)]
pub struct Examples {
    pub(super) rows: Vec<Example>,
    pub(super) seen: usize,
    pub(super) are_tags: bool,
    /// How often each theme was written in each way, by its folded name.
    spellings: BTreeMap<String, BTreeMap<(String, String), usize>>,
}

pub(super) fn hash(text: &str) -> u64 {
    u64::from_be_bytes(Fingerprint::of(text.as_bytes()).0)
}

impl Examples {
    /// A linear term for each theme gains little from more rows than this.
    pub(super) const MAX_ROWS: usize = 10_000;
    const MAX_SPELLINGS: usize = 16;

    pub fn add(&mut self, text: &str, mentions: &Mentions, group: Option<&str>) -> Result<()> {
        let text = cut(text);
        if text.is_empty() {
            return Ok(());
        }
        // An empty object or array says that nothing is mentioned, whichever the others are.
        if !mentions.themes.is_empty() {
            if !self.spellings.is_empty() && self.are_tags != mentions.are_tags {
                let problem = format!("the row {} mixes tags with themes", quoted(text));
                return Err(Error::unsuitable(
                    problem,
                    "Give every row an object, or every row an array.",
                ));
            }
            self.are_tags = mentions.are_tags;
        }
        let mut classes = BTreeMap::new();
        for (Theme { name, description }, _) in &mentions.themes {
            let spellings = self.spellings.entry(folded(name)).or_default();
            let spelling = (name.clone(), description.clone());
            if spellings.len() < Self::MAX_SPELLINGS || spellings.contains_key(&spelling) {
                *spellings.entry(spelling).or_default() += 1;
            }
            within_limit("the number of themes", self.spellings.len(), MAX_NAMES)?;
            classes.insert(folded(name), mentions.class_of(name));
        }
        self.seen += 1;
        self.rows.push(Example {
            hash: hash(text),
            text: text.to_owned(),
            classes,
            group: group.map(hash),
        });
        if self.rows.len().is_multiple_of(1000) {
            self.trim();
            memory::require("hold the labeled rows", 1000 * 4 * crate::model::MAX_TEXT_BYTES)?;
        }
        Ok(())
    }

    pub(super) fn trim(&mut self) {
        self.rows.sort();
        self.rows.truncate(Self::MAX_ROWS);
    }

    /// Gives each theme in its commonest spelling, with the longest description that any row gave it.
    pub fn themes(&self) -> Result<Themes> {
        let theme = |spellings: &BTreeMap<(String, String), usize>| {
            let name = spellings.iter().max_by_key(|it| it.1)?.0.0.clone();
            let description = spellings.keys().map(|it| &it.1).max_by_key(|it| it.len())?.clone();
            Some(Theme { name, description })
        };
        if self.spellings.is_empty() {
            let hint = r#"A row needs a text, and themes such as {"price": "negative"} or tags."#;
            return Err(Error::unsuitable("no row of the labeled table names a theme", hint));
        }
        Themes::new(self.spellings.values().filter_map(theme).collect(), "themes")
    }
}
