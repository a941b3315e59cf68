//! A `tokenizer.json` for the many BERT classifiers that were saved with only a `vocab.txt`.

use serde_json::{Map, Value, json};

use crate::{Error, Result};

/// `settings` is the content of `tokenizer_config.json`, if there is one.
pub fn tokenizer_json(vocabulary: &[u8], settings: Option<&[u8]>) -> Result<Vec<u8>> {
    let settings: Value = serde_json::from_slice(settings.unwrap_or(b"{}"))
        .map_err(|cause| Error::malformed("tokenizer_config.json", cause))?;
    let tokens =
        str::from_utf8(vocabulary).map_err(|cause| Error::malformed("vocab.txt", cause))?;
    let vocabulary: Map<_, _> =
        tokens.lines().zip(0u32..).map(|(token, id)| (token.to_owned(), json!(id))).collect();
    let special = |token| match vocabulary.get(token) {
        Some(id) => Ok(json!([token, id])),
        None => Err(Error::malformed("vocab.txt", format!("it has no {token}"))),
    };
    special("[UNK]")?;
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": settings["tokenize_chinese_chars"].as_bool().unwrap_or(true),
            "strip_accents": settings["strip_accents"].as_bool(),
            "lowercase": settings["do_lower_case"].as_bool().unwrap_or(true),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": special("[CLS]")?, "sep": special("[SEP]")?},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    });
    Ok(tokenizer.to_string().into_bytes())
}
