//! Whole words as tokens, for the models that are trained from scratch.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::json;

use super::normalised;
use crate::support::memory;
use crate::{Error, Result};

const UNKNOWN: &str = "[UNK]";
/// Longer runs of letters are no words, and would only swell the vocabulary.
const MAX_WORD_BYTES: usize = 64;

/// A numbering of words. The id 0 stands for every unknown word.
pub struct Vocabulary(HashMap<String, u32>);

#[derive(Deserialize)]
struct File {
    model: WordLevel,
}

#[derive(Deserialize)]
struct WordLevel {
    vocab: HashMap<String, u32>,
}

/// Runs of letters and digits, and each other character but white space.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let run = text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(run.max(text.chars().next()?.len_utf8()));
        Some(word)
    })
}

/// Normalises a text, and lowers its case one character at a time, as the `tokenizers` library does.
fn lower_case(text: &str) -> String {
    let text = normalised(text);
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.chars().flat_map(char::to_lowercase).collect()
    }
}

impl Vocabulary {
    /// The `most` commonest words that are among the first `max_tokens` of `least` texts or more.
    pub fn of(
        texts: impl Iterator<Item = Result<String>>,
        max_tokens: usize,
        least: usize,
        most: usize,
    ) -> Result<Self> {
        /// Words first seen after this many others are rare, and are not counted.
        const MAX_COUNTED: usize = 1 << 20;
        memory::require("count the words", 256 * MAX_COUNTED)?;
        let mut counts: HashMap<String, usize> = HashMap::new();
        for text in texts {
            let text = lower_case(&text?);
            let distinct: HashSet<&str> = words(&text).take(max_tokens).collect();
            let has_room = counts.len() < MAX_COUNTED;
            for word in distinct.into_iter().filter(|word| word.len() <= MAX_WORD_BYTES) {
                match counts.get_mut(word) {
                    Some(count) => *count += 1,
                    None if has_room => drop(counts.insert(word.to_owned(), 1)),
                    None => {}
                }
            }
        }
        let mut common: Vec<_> = counts.into_iter().filter(|&(_, count)| count >= least).collect();
        if common.is_empty() {
            let problem = format!("no word is in {least} or more of the labeled texts");
            return Err(Error::unsuitable(problem, "Check text_column, or label more rows."));
        }
        common.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let known = common.into_iter().take(most).map(|(word, _)| word);
        Ok(Self([UNKNOWN.to_owned()].into_iter().chain(known).zip(0..).collect()))
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        memory::require("read the vocabulary", memory::of_json(json))?;
        let File { model: WordLevel { vocab } } = serde_json::from_slice(json)
            .map_err(|cause| Error::malformed("tokenizer.json", cause))?;
        if vocab.is_empty() || vocab.values().any(|&id| id as usize >= vocab.len()) {
            return Err(Error::malformed("tokenizer.json", "its words are not numbered from 0"));
        }
        Ok(Self(vocab))
    }

    /// A `tokenizer.json` with which the `tokenizers` library gives the same ids for a normalised text.
    pub fn to_json(&self) -> Vec<u8> {
        let tokenizer = json!({
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {
                "type": "Split", "behavior": "Removed", "invert": true,
                "pattern": {"Regex": r"[\p{Alphabetic}\p{N}]+|\S"},
            },
            "model": {"type": "WordLevel", "unk_token": UNKNOWN, "vocab": BTreeMap::from_iter(&self.0)},
        });
        tokenizer.to_string().into_bytes()
    }

    /// The number of ids.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn ids(&self, text: &str, max_tokens: usize) -> Vec<u32> {
        let text = lower_case(text);
        words(&text).take(max_tokens).map(|word| self.0.get(word).copied().unwrap_or(0)).collect()
    }
}
