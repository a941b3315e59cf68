//! The encoders outside BERT's family. tests/reference/backbones.py wrote the fixtures.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::Device;
use pg_enn::Result;
use pg_enn::arch::{self, Import};
use pg_enn::engine::Precision;
use pg_enn::model::exchange::{Export, ImportOptions, Source};
use pg_enn::model::{Checkpoint, Hypotheses, ModelFile, Tensors};
use pg_enn::support::watch::Unwatched;
use pg_enn::train::{self, Trained};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const TRANSFORMERS: [&str; 3] = ["modernbert", "deberta", "mpnet"];

const HUB_ENTAILMENT: &str = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33";

/// The tolerance of each precision. The fixtures' values are around 1, and 16 units do little to average out
/// the rounding.
const PRECISIONS: [(Precision, f64); 2] = [(Precision::F32, 1e-4), (Precision::Int8, 0.1)];

#[derive(Deserialize)]
struct Expected {
    text: String,
    mean: Vec<f64>,
    #[serde(default)]
    logits: Vec<f64>,
    #[serde(default)]
    zero_shot: Vec<f64>,
}

fn expected(name: &str) -> Vec<Expected> {
    let mut all: BTreeMap<String, _> =
        serde_json::from_str(include_str!("fixtures/backbones.json")).unwrap();
    all.remove(name).unwrap()
}

fn texts(rows: &[Expected]) -> Vec<&str> {
    rows.iter().map(|row| &*row.text).collect()
}

fn fixture(name: &str) -> PathBuf {
    in_project("tests/model/fixtures").join(name)
}

fn import(folder: &Path) -> Result<Checkpoint> {
    let import = Import::read(&Source::Path(folder.to_owned()), None, &Unwatched)?;
    import.convert(&ImportOptions::default(), &|| Ok(()))
}

fn train_on(folder: &Path, given: Value) -> Result<Trained> {
    let start = arch::from_pretrained(&Source::Path(folder.to_owned()), &Unwatched)?;
    let options = train::Options::parse(&given, start.defaults())?;
    let corpus = corpus(&reviews(300, 0.5, 1), &foreign(100, 1));
    train::train(corpus, start, &options, &runtime(1, Precision::Int8), &Unwatched)
}

/// A copy of a fixture, whose configuration has these fields instead. A null removes one.
fn edited(name: &str, fields: Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in ["tokenizer.json", "model.safetensors"] {
        fs::copy(fixture(name).join(file), folder.path().join(file)).unwrap();
    }
    let mut config: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(fixture(name).join("config.json")).unwrap()).unwrap();
    config.extend(fields.as_object().unwrap().clone());
    config.retain(|_, value| !value.is_null());
    fs::write(folder.path().join("config.json"), json!(config).to_string()).unwrap();
    folder
}

#[track_caller]
fn assert_all_near<T: Copy + Into<f64>>(found: &[T], expected: &[f64], tolerance: f64, name: &str) {
    let found = Vec::from_iter(found.iter().map(|&it| it.into()));
    let is_near = found.iter().zip(expected).all(|(a, b): (&f64, _)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{name}: {found:?} is not {expected:?}");
}

fn assert_gives_the_logits_of(name: &str, model: &Checkpoint) {
    let rows = expected(name);
    for (precision, tolerance) in PRECISIONS {
        let runtime = runtime(2, precision);
        let scorer = open(model, &runtime);
        let states = scorer.states(&texts(&rows), &runtime, &Unwatched).unwrap();
        let signals = scorer.signals(&texts(&rows), &runtime, &Unwatched).unwrap();
        for ((row, states), signals) in rows.iter().zip(states).zip(signals) {
            assert_all_near(&states.unwrap().mean, &row.mean, tolerance, name);
            assert_all_near(&signals.unwrap().logits, &row.logits, tolerance, name);
        }
    }
}

#[test]
fn a_classifier_gives_the_logits_of_transformers_and_is_exported_as_it_came() -> Result<()> {
    for name in TRANSFORMERS {
        let model = import(&fixture(name))?;
        assert_gives_the_logits_of(name, &model);
        let folder = tempfile::tempdir().unwrap();
        Export::of(model)?.write(folder.path(), &Unwatched)?;
        let [exported, original] = [folder.path(), &fixture(name)].map(|folder| {
            let file = fs::read(folder.join("model.safetensors")).unwrap();
            let tensors = Tensors::parse("", &file, &Device::Cpu).unwrap().0;
            BTreeMap::from_iter(tensors.into_iter().map(|(name, tensor)| (name, values(&tensor))))
        });
        assert!(exported == original, "{name}");
        fs::remove_dir_all(folder.path().join("pg_enn")).unwrap();
        assert_gives_the_logits_of(name, &import(folder.path())?);
    }
    Ok(())
}

#[test]
fn modernbert_is_also_read_as_version_4_of_transformers_wrote_it() -> Result<()> {
    let fields = json!({
        "layer_types": null, "rope_parameters": null,
        "global_attn_every_n_layers": 3, "global_rope_theta": 160000.0, "local_rope_theta": 10000.0,
    });
    assert_gives_the_logits_of("modernbert", &import(edited("modernbert", fields).path())?);
    Ok(())
}

#[test]
fn static_embeddings_give_the_mean_that_model2vec_gives() -> Result<()> {
    let model = train_on(&fixture("model2vec"), json!({"tuning": "frozen", "max_tokens": 150}))?;
    let rows = expected("model2vec");
    for (precision, _) in PRECISIONS {
        let runtime = runtime(1, precision);
        let states =
            open(&model.checkpoint, &runtime).states(&texts(&rows), &runtime, &Unwatched)?;
        for (row, states) in rows.iter().zip(states) {
            assert_all_near(&states.unwrap().mean, &row.mean, 2e-3, &row.text);
        }
    }
    assert_refused(import(&fixture("model2vec")), "not a sequence classifier");
    Ok(())
}

#[test]
fn every_tensor_of_every_backbone_is_trained_and_the_model_learns() -> Result<()> {
    for name in TRANSFORMERS.into_iter().chain(["model2vec"]) {
        let tuned = |tuning| {
            let given = json!({
                "tuning": tuning, "max_tokens": 16, "epochs": 2, "batch_size": 8, "learning_rate": 0.01,
            });
            let Trained { checkpoint, metrics, .. } = train_on(&fixture(name), given).unwrap();
            assert!(metrics.accuracy > 0.9, "{name} {tuning}: {metrics:?}");
            [ModelFile::Backbone, ModelFile::Trained]
                .map(|file| Tensors::parse("", &checkpoint.files[&file], &Device::Cpu).unwrap().0)
        };
        let ([frozen, adapters], [full, _]) = (tuned("adapter"), tuned("full"));
        let ups = Vec::from_iter(adapters.iter().filter(|(name, _)| name.ends_with(".up")));
        assert!(
            !ups.is_empty() && ups.iter().all(|(_, up)| values(up).iter().any(|&it| it != 0.0))
        );
        // The table of static embeddings is stored in another form than it came in.
        for (tensor, after) in full.iter().filter(|_| name != "model2vec") {
            let before = &frozen[&format!("{}.{tensor}", name.replace("modernbert", "model"))];
            assert!(values(before) != values(after), "{name}: {tensor}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "downloads 1.2 GB"]
fn hub_backbones_of_the_other_families_match_transformers() -> Result<()> {
    for name in
        [HUB_ENTAILMENT, "answerdotai/ModernBERT-base", "sentence-transformers/all-mpnet-base-v2"]
    {
        let start = arch::from_pretrained(&Source::Hub(name.into()), &Unwatched)?;
        let given = json!({"tuning": "frozen", "max_tokens": 256, "clean": false});
        let options = train::Options::parse(&given, start.defaults())?;
        let corpus = corpus(&reviews(30, 0.5, 1), &foreign(10, 1));
        let model =
            train::train(corpus, start, &options, &runtime(1, Precision::Int8), &Unwatched)?;
        let rows = expected(name);
        for (precision, least) in [(Precision::F32, 0.999_99), (Precision::Int8, 0.99)] {
            let runtime = runtime(1, precision);
            let scorer = open(&model.checkpoint, &runtime);
            for (row, states) in
                rows.iter().zip(scorer.states(&texts(&rows), &runtime, &Unwatched)?)
            {
                let expected = Vec::from_iter(row.mean.iter().map(|&it| it as f32));
                let cosine = cosine(&states.unwrap().mean[..expected.len()], &expected);
                assert!(cosine > least, "{name} in {precision:?}: {cosine} for {}", row.text);
            }
        }
    }
    Ok(())
}

#[test]
fn a_configuration_that_asks_for_another_computation_is_refused() {
    for (name, fields, words) in [
        ("deberta", json!({"conv_kernel_size": 3}), "conv_kernel_size 3"),
        ("deberta", json!({"pos_att_type": "c2p"}), "pos_att_type"),
        ("deberta", json!({"position_buckets": -1}), "position_buckets must be from 4"),
        ("modernbert", json!({"hidden_activation": "silu"}), "hidden_activation \"silu\""),
        ("modernbert", json!({"num_hidden_layers": 3}), "\"layers.2.attn.Wqkv.weight\" is missing"),
        ("mpnet", json!({"num_attention_heads": 0}), "the number of heads"),
        ("mpnet", json!({"model_type": "t5"}), "architecture \"t5\""),
    ] {
        assert_refused(import(edited(name, fields).path()), words);
    }
}

fn assert_follows_the_zero_shot_pipeline(name: &str, model: &Checkpoint, int8_tolerance: f64) {
    let labels = ["good", "very_bad", "money: tax"].map(String::from);
    let hypotheses = Hypotheses::new(&labels, Some("the room was {}")).unwrap();
    assert_eq!(hypotheses.labels()[..], ["good", "very_bad", "money"]);
    let rows = expected(name);
    for (precision, tolerance) in [(Precision::F32, 1e-4), (Precision::Int8, int8_tolerance)] {
        let runtime = runtime(1, precision);
        let scorer = open(model, &runtime);
        let found = scorer.zero_shot(&texts(&rows), &hypotheses, &runtime, &Unwatched).unwrap();
        for (row, found) in rows.iter().zip(found) {
            assert_all_near(&found.probabilities(), &row.zero_shot, tolerance, name);
        }
    }
}

#[test]
fn an_entailment_model_gives_the_probabilities_of_the_zero_shot_pipeline() -> Result<()> {
    for name in TRANSFORMERS.into_iter().chain(["bert_pairs"]) {
        assert_follows_the_zero_shot_pipeline(name, &import(&fixture(name))?, 0.005);
    }
    Ok(())
}

#[test]
#[ignore = "downloads 150 MB"]
fn hub_backbones_include_an_entailment_model() -> Result<()> {
    let import = Import::read(&Source::Hub(HUB_ENTAILMENT.into()), None, &Unwatched)?;
    let model = import.convert(&ImportOptions::default(), &|| Ok(()))?;
    assert_follows_the_zero_shot_pipeline(HUB_ENTAILMENT, &model, 0.05);
    Ok(())
}
