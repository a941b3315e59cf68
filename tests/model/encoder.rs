//! Against transformers: tests/reference/encoders.py wrote the fixtures.

use pg_enn::arch::Network;
use pg_enn::arch::bert::{Backbone, Encoder};
use pg_enn::model::{Batch, States};
use pg_enn::support::watch::{Stop, Unwatched};
use serde::Deserialize;

use crate::support::{MINILM, encoder, minilm, tiny};

#[derive(Deserialize)]
struct Reference {
    texts: Vec<String>,
    states: Vec<Expected>,
}

#[derive(Deserialize)]
struct Expected {
    ids: Vec<u32>,
    first: Vec<f32>,
    mean: Vec<f32>,
    summary: Vec<f32>,
}

fn matches_transformers(name: &str, backbone: &Backbone, encoder: &Encoder) {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("fixtures/states.json")).unwrap();
    let reference = Reference::deserialize(&all[name]).unwrap();
    let max_tokens = backbone.config.max_tokens();
    let tokenizer = backbone.config.tokenizer(&backbone.tokenizer_json, max_tokens).unwrap();
    let states = |batch: Batch| encoder.states(&batch, &Stop::default()).unwrap();
    let padded = states(reference.states.iter().map(|expected| &expected.ids).collect());

    for ((text, expected), padded) in reference.texts.iter().zip(&reference.states).zip(padded) {
        assert_eq!(tokenizer.encode(text).unwrap().unwrap(), expected.ids, "{name}: {text}");
        let alone = states([&expected.ids].into_iter().collect()).remove(0);
        for States { first, mean, summary } in [padded, alone] {
            let pairs = (first.iter().zip(&expected.first))
                .chain(mean.iter().zip(&expected.mean))
                .chain(summary.iter().zip(&expected.summary));
            pairs.for_each(|(a, b)| assert!((a - b).abs() < 1e-4, "{name}: {a} is not {b}"));
        }
    }
}

#[test]
fn minilm_matches_transformers_padded_and_unpadded() {
    let backbone = minilm();
    matches_transformers(MINILM, &backbone, &encoder(&backbone));
}

#[test]
fn each_family_matches_transformers_as_read_and_as_written() {
    for family in ["bert", "distilbert", "roberta"] {
        let backbone = tiny(family);
        let read = encoder(&backbone);
        matches_transformers(family, &backbone, &read);
        let written = Encoder::from_tensors(backbone.config, &read.to_tensors().unwrap()).unwrap();
        matches_transformers(family, &backbone, &written);
    }
}

#[test]
#[ignore = "downloads 1.7 GB"]
fn hub_backbones_match_transformers() {
    for name in [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
    ] {
        let backbone = Backbone::from_hub(name, &Unwatched).unwrap();
        matches_transformers(name, &backbone, &encoder(&backbone));
    }
}

#[test]
fn a_text_is_cut_at_the_token_limit_whatever_its_words_are_like() {
    let backbone = minilm();
    let [short, long] =
        [16, 512].map(|limit| backbone.config.tokenizer(&backbone.tokenizer_json, limit).unwrap());
    for word in ["a ", "international ", "antidisestablishmentarianism, ", "東京"] {
        let cut = short.encode(&word.repeat(100_000)).unwrap().unwrap();
        let whole = long.encode(&word.repeat(20)).unwrap().unwrap();
        assert_eq!((cut.len(), &cut[..15]), (16, &whole[..15]), "{word}");
    }
    assert_eq!(short.encode(" \t\n\u{200b}\u{1}").unwrap(), None);
    let separator = short.encode("[SEP]").unwrap().unwrap();
    assert_eq!(separator, short.encode("[ sep ]").unwrap().unwrap());
}
