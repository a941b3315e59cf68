//! A `tokenizer.json` for the many BERT classifiers that were saved with only a `vocab.txt`.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::files::{SAVE_AS_FAST, SETTINGS, Settings};
use crate::model::source::parse_settings;
use crate::support::error::{quoted, within_limit};
use crate::support::memory;
use crate::{Error, Result};

pub(super) const ADDED_TOKENS: &str = "added_tokens.json";
const MAX_LINES: usize = 1 << 20;

/// `added` is the content of `added_tokens.json`, if there is one.
pub(super) fn tokenizer_json(
    vocabulary: &[u8],
    settings: &Settings,
    added: Option<&[u8]>,
) -> Result<Vec<u8>> {
    check_is_plain_wordpiece(settings)?;
    let tokens =
        str::from_utf8(vocabulary).map_err(|cause| Error::malformed("vocab.txt", cause))?;
    let lines = tokens.lines().count();
    within_limit("the number of lines in vocab.txt", lines, MAX_LINES)?;
    memory::require("parse vocab.txt", 16 * tokens.len() + 320 * lines)?;
    let vocabulary: Map<_, _> =
        tokens.lines().zip(0u32..).map(|(token, id)| (token.to_owned(), json!(id))).collect();
    let special = |setting, default| {
        let named = settings.others.get(setting).map(|it| it.get("content").unwrap_or(it));
        let token = named.and_then(Value::as_str).unwrap_or(default);
        match vocabulary.get(token) {
            Some(id) => Ok(json!([token, id])),
            None => Err(Error::malformed("vocab.txt", format!("it has no {}", quoted(token)))),
        }
    };
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": added_tokens(&vocabulary, settings, added)?,
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": settings.tokenize_chinese_chars.unwrap_or(true),
            "strip_accents": settings.strip_accents,
            "lowercase": settings.do_lower_case.unwrap_or(true),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": special("cls_token", "[CLS]")?,
            "sep": special("sep_token", "[SEP]")?,
        },
        "model": {
            "type": "WordPiece",
            "unk_token": special("unk_token", "[UNK]")?[0],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    });
    Ok(tokenizer.to_string().into_bytes())
}

/// Other classes, such as `BertJapaneseTokenizer`, split words by programs that we do not have.
fn check_is_plain_wordpiece(settings: &Settings) -> Result<()> {
    let problem = if let Some(class) = settings.other_class() {
        format!("the tokenizer_class {}", quoted(class))
    } else if settings.do_basic_tokenize == Some(false) {
        "do_basic_tokenize set to false".to_owned()
    } else if settings.never_split.as_ref().is_some_and(|words| !words.is_empty()) {
        "never_split".to_owned()
    } else {
        return Ok(());
    };
    let problem = format!("the model has {problem}, which is not supported with only a vocab.txt");
    Err(Error::unsupported(problem, SAVE_AS_FAST))
}

/// The tokens that were added after pretraining. Newer versions of transformers list them in the
/// settings, with how each is matched, and older ones only in `added_tokens.json`.
fn added_tokens(
    vocabulary: &Map<String, Value>,
    settings: &Settings,
    file: Option<&[u8]>,
) -> Result<Vec<Value>> {
    let listed: BTreeMap<String, usize> = parse_settings(ADDED_TOKENS, file.unwrap_or(b"{}"))?;
    let mut by_id: BTreeMap<_, _> =
        listed.into_iter().map(|(token, id)| (id, json!({"content": token}))).collect();
    let described = settings.others.get("added_tokens_decoder").and_then(Value::as_object);
    for (id, token) in described.into_iter().flatten() {
        by_id.insert(id.parse().map_err(|cause| Error::malformed(SETTINGS, cause))?, token.clone());
    }
    let (mut tokens, mut next_id) = (Vec::new(), vocabulary.len());
    for (id, token) in by_id {
        let content = token["content"].as_str().unwrap_or_default();
        let flag = |name, default| token.get(name).and_then(Value::as_bool).unwrap_or(default);
        // The tokenizers crate numbers new tokens in order, whatever ids they are given.
        let known_id = vocabulary.get(content).and_then(Value::as_u64).map(|id| id as usize);
        if id != known_id.unwrap_or(next_id) {
            let cause = format!("the token {} cannot have the id {id}", quoted(content));
            return Err(Error::malformed(ADDED_TOKENS, cause));
        }
        next_id += usize::from(known_id.is_none());
        // A special token in a user's text is only text.
        let is_special = flag("special", known_id.is_some() && content.starts_with('['));
        if !(is_special && known_id.is_some()) {
            tokens.push(json!({
                "id": id,
                "content": content,
                "special": is_special,
                "normalized": flag("normalized", !is_special),
                "single_word": flag("single_word", false),
                "lstrip": flag("lstrip", false),
                "rstrip": flag("rstrip", false),
            }));
        }
    }
    Ok(tokens)
}
