//! The engine, on the built-in model.

use std::fs;
use std::sync::LazyLock;

use candle_core::{Device, Tensor};
use pg_enn::arch::WeightFiles;
use pg_enn::engine::{Precision, Runtime, Scorer};
use pg_enn::model::{Batch, Checkpoint, Manifest, ModelFile};
use pg_enn::opinion::Opinion;
use pg_enn::support::watch::Unwatched;
use serde_json::json;

use crate::support::*;

static BUILT_IN: LazyLock<Checkpoint> = LazyLock::new(|| {
    let file = |name: &str| fs::read(in_project("models/sentiment").join(name)).unwrap();
    let manifest = Manifest::from_json(str::from_utf8(&file("manifest.json")).unwrap()).unwrap();
    let backbone = minilm();
    let files = [
        (ModelFile::Config, backbone.config_json),
        (ModelFile::Tokenizer, backbone.tokenizer_json),
        (ModelFile::Backbone, backbone.weights),
    ];
    let ours = [ModelFile::Trained, ModelFile::Density].map(|part| (part, file(part.file_name())));
    Checkpoint { manifest, files: files.into_iter().chain(ours).collect() }
});

static SCORER: LazyLock<Scorer> = LazyLock::new(|| open(&BUILT_IN, &int8(2)));

fn int8(threads: usize) -> Runtime {
    runtime(threads, Precision::Int8)
}

fn opinion(text: &str) -> Opinion {
    SCORER.opinions(&[text], &int8(2), &Unwatched).unwrap().remove(0)
}

/// The demo's reviews, which the model was not trained on.
fn demo_texts(count: usize) -> Vec<&'static str> {
    let rows = include_str!("../../demo/reviews.csv").lines().skip(1).step_by(300 / count);
    rows.map(|row| row.splitn(3, ',').last().unwrap().trim_matches('"')).collect()
}

#[test]
fn an_opinion_is_the_same_in_any_batch_and_on_any_threads() {
    let long = "The staff were kind, but the room was not clean. ".repeat(30);
    let texts = [&demo_texts(20)[..], &["", &long, "ok"]].concat();
    let alone: Vec<Opinion> = texts.iter().map(|text| opinion(text)).collect();
    for threads in [1, 2, 5] {
        assert_eq!(SCORER.opinions(&texts, &int8(threads), &Unwatched).unwrap(), alone);
    }
}

#[test]
fn int8_follows_the_candle_oracle() {
    let (texts, exact) = (demo_texts(30), runtime(2, Precision::F32));
    let oracle = open(&BUILT_IN, &exact).states(&texts, &exact, &Unwatched).unwrap();
    for (fast, oracle) in SCORER.states(&texts, &int8(2), &Unwatched).unwrap().iter().zip(oracle) {
        let (fast, oracle) = (fast.as_ref().unwrap(), oracle.unwrap());
        assert!(cosine(&fast.first, &oracle.first) > 0.98);
        assert!(cosine(&fast.mean, &oracle.mean) > 0.98);
        assert!(cosine(&fast.summary, &oracle.summary) > 0.998);
    }
}

#[test]
fn the_served_logits_are_those_of_the_head_that_was_trained() {
    for pooling in ["mean", "pooled", "pooled_relu", "state"] {
        let model = tiny_model(json!({"pooling": pooling, "epochs": 1}));
        let files = WeightFiles::read(&model.manifest, &model).unwrap();
        let head = files.head(&model.manifest, tiny("bert").config.hidden).unwrap();
        let exact = runtime(1, Precision::F32);
        let scorer = open(&model, &exact);
        let served = scorer.signals(&["good room"], &exact, &Unwatched).unwrap().remove(0).unwrap();

        // A text of one token, whose first and mean state are whichever this head reads.
        let states = scorer.states(&["good room"], &exact, &Unwatched).unwrap().remove(0).unwrap();
        let state = if pooling == "mean" { states.mean } else { states.first };
        let token = Tensor::new(vec![state], &Device::Cpu).unwrap();
        let features = head.features(&token, &Batch::from_iter([[0]])).unwrap();
        let trained = head.output().linear(&features).unwrap().to_vec2::<f32>().unwrap();
        for (&served, &trained) in served.logits.iter().zip(&trained[0]) {
            assert_near(served.into(), trained.into(), 1e-4);
        }
    }
}

#[test]
fn clear_mixed_strange_and_blank_texts_are_told_apart() {
    let clear = opinion("We loved this place. The staff were friendly and the food was delicious.");
    let mixed = opinion("Awful service, wonderful food.");
    let strange = opinion("The treaty was ratified by the senate in 1848.");
    assert_eq!(clear.label(), Some("positive"));
    assert!(clear.dirichlet().vacuity() < 0.1 && clear.dirichlet().dissonance() < 0.1, "{clear}");
    assert!(!mixed.is_ood(), "{mixed}");
    assert!(mixed.dirichlet().dissonance() > 5.0 * clear.dirichlet().dissonance(), "{mixed}");
    assert!(strange.is_ood() && strange.dirichlet().vacuity() > 0.9, "{strange}");
    assert_eq!((opinion(" \n").dirichlet().alpha(), opinion("").is_ood()), (&[1.0, 1.0][..], true));
}

#[test]
fn an_explanation_credits_the_telling_word() {
    let words =
        SCORER.explain("Our room on Monday was filthy", None, &int8(2), &Unwatched).unwrap();
    let top = words.iter().max_by(|a, b| a.evidence.total_cmp(&b.evidence)).unwrap();
    assert_eq!((words.len(), top.position, &*top.word, &*top.label), (6, 6, "filthy", "negative"));
    assert_eq!(SCORER.explain(" ", None, &int8(2), &Unwatched).unwrap(), []);
}

#[test]
fn an_explanation_ends_where_the_model_stops_reading() {
    let scorer = open(&tiny_model(json!({"epochs": 1})), &int8(1));
    assert_eq!(
        scorer.explain(&"good ".repeat(99), None, &int8(1), &Unwatched).unwrap().len(),
        16 - 2
    );
}
