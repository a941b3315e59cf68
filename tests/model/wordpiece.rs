//! The fast path for BERT's tokenizer, against the `tokenizers` library.

use std::sync::LazyLock;

use pg_enn::model::Tokenizer;
use proptest::prelude::*;
use serde_json::{Value, json};
use tokenizers::TruncationParams;

use crate::shared::seeded_cases;
use crate::support::minilm;

const MAX_TOKENS: usize = 24;

/// MiniLM's own tokenizer, and a cased one to which its capitals are unknown.
static BOTH: LazyLock<[(Tokenizer, tokenizers::Tokenizer); 2]> = LazyLock::new(|| {
    let backbone = minilm();
    [true, false].map(|lowercase| {
        let mut json: Value = serde_json::from_slice(&backbone.tokenizer_json).unwrap();
        json["normalizer"]["lowercase"] = json!(lowercase);
        let json = json.to_string();
        let mut library = tokenizers::Tokenizer::from_bytes(&json).unwrap();
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
        library.with_padding(None).with_truncation(Some(truncation)).unwrap();
        library.set_encode_special_tokens(true);
        (backbone.config.tokenizer(json.as_bytes(), MAX_TOKENS).unwrap(), library)
    })
});

proptest! {
    #![proptest_config(seeded_cases(1000))]

    #[test]
    fn the_ids_are_those_of_the_library(
        text in "(Hotel|unbelievably|\\[SEP\\]|##ing|q{99,102}|[ -~]{1,4}|[ \t\n\r]| |[\u{0}-\u{1f}\u{7f}]|[é’東😀\u{301}\u{a0}İ]){0,24}"
    ) {
        // No more than 32 bytes are read for each token.
        let text = text.trim();
        let text = &text[..text.floor_char_boundary(32 * MAX_TOKENS)];
        for (ours, library) in &*BOTH {
            let expected = library.encode(text, true).unwrap().get_ids().to_vec();
            prop_assert_eq!(ours.encode(text).unwrap(), Some(expected).filter(|ids| ids.len() > 2));
        }
    }
}
