//! What a new `tokenizer.json` may hold, so that parsing it and reading a text take bounded work.
//! Each limit is several times what the largest multilingual encoders need.

use serde_json::Value;

use super::growth::Growth;
use super::malformed;
use crate::support::error::{quoted, within_limit};
use crate::support::memory;
use crate::{Error, Result};

const MAX_VALUES: usize = 1 << 21;
const MAX_VOCABULARY_BYTES: usize = 8 << 20;
const MAX_STRING_BYTES: usize = 1000;
/// ModernBERT has a token of 512 spaces, which takes 1,024 bytes.
const MAX_TOKEN_BYTES: usize = 4000;
const MAX_WORD_CHARACTERS: usize = 256;
const MAX_STEPS: usize = 16;
const MAX_SPECIAL_TOKENS: usize = 8;

/// The look-ahead of GPT-2's pattern, which many tokenizers share. It takes linear time.
const HARMLESS_LOOK_AHEAD: &str = r"\s+(?!\S)";

pub(crate) fn check_limits(json: &[u8]) -> Result<()> {
    within_limit("the number of values in tokenizer.json", memory::json_values(json), MAX_VALUES)?;
    memory::require("parse tokenizer.json", memory::of_json(json))?;
    let tokenizer: Value = serde_json::from_slice(json).map_err(malformed)?;
    check_model(&tokenizer["model"])?;
    check_pre_tokenizer(&tokenizer["pre_tokenizer"])?;
    check_post_processor(&tokenizer["post_processor"], "single", 1)?;
    check_post_processor(&tokenizer["post_processor"], "pair", 2)?;
    for part in ["normalizer", "pre_tokenizer", "decoder"] {
        let mut regexes = Vec::new();
        visit(&tokenizer[part], &mut |value| regexes.extend(value["Regex"].as_str()));
        within_limit(format!("the number of patterns in the {part}"), regexes.len(), MAX_STEPS)?;
        regexes.into_iter().try_for_each(check_regex)?;
    }
    Growth::read(json).map(drop)
}

fn check_model(model: &Value) -> Result<()> {
    let (mut longest, mut total) = (0, 0);
    visit(model, &mut |value| {
        let keys = value.as_object().into_iter().flat_map(|object| object.keys());
        for text in keys.map(String::as_str).chain(value.as_str()) {
            (longest, total) = (longest.max(text.len()), total + text.len());
        }
    });
    // A Unigram model lists its pieces, and builds a trie with a hash table for each of their bytes.
    // Freeing it recurses as deep as its longest piece.
    let is_unigram = model["vocab"].is_array();
    let most = if is_unigram { MAX_STRING_BYTES } else { MAX_TOKEN_BYTES };
    within_limit("the length of a token in bytes", longest, most)?;
    within_limit("the size of the vocabulary in bytes", total, MAX_VOCABULARY_BYTES)?;
    // WordPiece takes time that is cubic in a word's length.
    let word = model["max_input_chars_per_word"].as_u64().unwrap_or(0) as usize;
    within_limit("max_input_chars_per_word", word, MAX_WORD_CHARACTERS)?;
    memory::require("build the vocabulary", if is_unigram { 256 * total } else { 0 })
}

fn check_pre_tokenizer(pre_tokenizer: &Value) -> Result<()> {
    let (mut steps, mut lengthening) = (0, 0);
    visit(pre_tokenizer, &mut |value| {
        steps += usize::from(value["type"].is_string());
        lengthening +=
            usize::from(value["type"] == "ByteLevel" || value["replacement"].is_string());
    });
    within_limit("the number of pre-tokenizers", steps, MAX_STEPS)?;
    within_limit("the number of ByteLevel and Metaspace pre-tokenizers", lengthening, 2)
}

/// It is applied to every piece that truncation cuts off, and to each pair of pieces if the text
/// appears twice in its template.
fn check_post_processor(post_processor: &Value, template: &str, most_texts: usize) -> Result<()> {
    let (mut texts, mut special_tokens) = (0, 0);
    visit(post_processor, &mut |value| {
        special_tokens += 2 * usize::from(value["cls"].is_array());
        for piece in value[template].as_array().into_iter().flatten() {
            let name = piece["SpecialToken"]["id"].as_str();
            let ids = name.and_then(|name| value["special_tokens"][name]["ids"].as_array());
            texts += usize::from(name.is_none());
            special_tokens += ids.map_or(0, Vec::len);
        }
    });
    within_limit("the number of times that the post-processor repeats a text", texts, most_texts)?;
    within_limit("the number of special tokens around a text", special_tokens, MAX_SPECIAL_TOKENS)
}

/// A pattern that needs backtracking can take exponential time, and cannot be interrupted.
fn check_regex(regex: &str) -> Result<()> {
    within_limit("the length of a tokenizer's pattern in bytes", regex.len(), MAX_STRING_BYTES)?;
    let plain: Vec<_> = regex.split('|').filter(|&it| it != HARMLESS_LOOK_AHEAD).collect();
    regex_syntax::parse(&plain.join("|")).map(drop).map_err(|_| {
        Error::unsupported(
            format!("the pattern {} of tokenizer.json is not supported", quoted(regex)),
            "A pattern must be valid without look-around and backreferences.",
        )
    })
}

/// Calls `see` with a value and with everything in it. serde_json has bounded the depth.
fn visit<'a>(value: &'a Value, see: &mut impl FnMut(&'a Value)) {
    see(value);
    match value {
        Value::Array(items) => items.iter().for_each(|item| visit(item, see)),
        Value::Object(fields) => fields.values().for_each(|field| visit(field, see)),
        _ => {}
    }
}
