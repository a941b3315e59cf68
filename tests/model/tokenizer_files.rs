//! A backbone's tokenizer files are honoured as transformers honours them, or refused.

use std::fs;

use pg_enn::Result;
use pg_enn::arch::bert::Backbone;
use serde_json::{Value, json};

use crate::support::{assert_refused, tiny};

const VOCABULARY: (&str, &str) =
    ("vocab.txt", "[UNK]\n[PAD]\n[CLS]\n[SEP]\ncafe\ncafé\nCafé\nCafe\n");
const SETTINGS: &str = "tokenizer_config.json";

/// A backbone with these files beside its configuration, and its weights unless they are sharded.
fn backbone_with(files: &[(&str, &str)]) -> Result<Backbone> {
    let (folder, bert) = (tempfile::tempdir().unwrap(), tiny("bert"));
    fs::write(folder.path().join("config.json"), bert.config_json).unwrap();
    if !files.iter().any(|(name, _)| name.ends_with("index.json")) {
        fs::write(folder.path().join("model.safetensors"), bert.weights).unwrap();
    }
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    Backbone::from_folder(folder.path())
}

/// The ids of `text`, without the special tokens around them.
fn ids(files: &[(&str, &str)], text: &str) -> Vec<u32> {
    let backbone = backbone_with(files).unwrap();
    let tokenizer = backbone.config.tokenizer(&backbone.tokenizer_json, 16).unwrap();
    let ids = tokenizer.encode(text).unwrap().unwrap();
    ids[1..ids.len() - 1].to_vec()
}

#[test]
fn case_and_accents_follow_the_settings_beside_either_kind_of_vocabulary() {
    let fast = String::from_utf8(backbone_with(&[VOCABULARY]).unwrap().tokenizer_json).unwrap();
    for vocabulary in [VOCABULARY, ("tokenizer.json", &fast)] {
        for (settings, id) in [
            (json!({}), 4),
            (json!({"strip_accents": false}), 5),
            (json!({"do_lower_case": false}), 6),
            (json!({"do_lower_case": false, "strip_accents": true}), 7),
        ] {
            let found = ids(&[vocabulary, (SETTINGS, &settings.to_string())], "Café");
            assert_eq!(found, [id], "{settings} beside {}", vocabulary.0);
        }
    }
}

#[test]
fn added_tokens_get_their_own_ids() {
    assert_eq!(ids(&[VOCABULARY], "latte cafe"), [0, 4]);
    assert_eq!(ids(&[VOCABULARY, ("added_tokens.json", r#"{"latte": 8}"#)], "latte cafe"), [8, 4]);
    let misnumbered = ("added_tokens.json", r#"{"latte": 9}"#);
    assert_refused(backbone_with(&[VOCABULARY, misnumbered]), "cannot have the id 9");
}

#[test]
fn a_token_may_be_as_long_as_modernberts_longest() {
    let with_token = |bytes| format!("{}{}\n", VOCABULARY.1, "a".repeat(bytes));
    assert_eq!(ids(&[("vocab.txt", &with_token(1025))], "cafe"), [4]);
    assert_refused(backbone_with(&[("vocab.txt", &with_token(4001))]), "length of a token");
}

#[test]
fn files_that_cannot_be_honoured_are_refused_with_advice() {
    let japanese = (SETTINGS, r#"{"tokenizer_class": "BertJapaneseTokenizer"}"#);
    assert_refused(backbone_with(&[VOCABULARY, japanese]), "\"BertJapaneseTokenizer\"");
    let mut config: Value = serde_json::from_slice(&tiny("bert").config_json).unwrap();
    config["tokenizer_class"] = json!("BertJapaneseTokenizer");
    let config = ("config.json", &*config.to_string());
    assert_refused(backbone_with(&[VOCABULARY, config]), "\"BertJapaneseTokenizer\"");
    let overruling = (SETTINGS, r#"{"tokenizer_class": "BertTokenizer"}"#);
    assert_eq!(ids(&[VOCABULARY, config, overruling], "cafe"), [4]);
    assert_refused(backbone_with(&[("vocab.json", "{}"), ("merges.txt", "")]), "use_fast=True");
    let sharded = ("model.safetensors.index.json", "{}");
    assert_refused(backbone_with(&[VOCABULARY, sharded]), "max_shard_size");
}
