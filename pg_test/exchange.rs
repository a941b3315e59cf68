//! `enn_export` and `enn_import`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::harness::{Db, copy_for_server, server_folder, succeed, tiny_backbone, training};

type Logits = BTreeMap<String, Vec<f64>>;

/// Under this option the logits can be read back from the strengths.
const EXP: &str = r#""activation": "exp""#;

/// Written by `tests/reference/classifiers.py`.
pub fn classifiers() -> PathBuf {
    copy_for_server(Path::new("pg_test/fixtures/classifiers"))
}

fn expected(family: &str) -> Logits {
    let json = include_str!("fixtures/classifiers/logits.json");
    serde_json::from_str::<BTreeMap<String, Logits>>(json).unwrap().remove(family).unwrap()
}

fn import(model: &str, source: &Path, options: &str) -> String {
    format!("SELECT enn_import('{model}', '{}', '{{{options}}}')", source.display())
}

fn export(db: &mut Db, model: &str) -> PathBuf {
    let folder = server_folder().join("export");
    db.run(&format!("SELECT enn_export('{model}', '{}')", folder.display()));
    folder
}

fn evidence(db: &mut Db, model: &str, text: &str) -> Vec<f64> {
    db.run("SET enn.precision = f32");
    let alpha: Vec<f64> = db.value(&format!("SELECT enn_alpha(enn_opinion('{text}', '{model}'))"));
    alpha.iter().map(|alpha| alpha - 1.0).collect()
}

#[track_caller]
fn assert_logits(db: &mut Db, model: &str, logits: &Logits, activation: fn(f64) -> f64) {
    assert!(!logits.is_empty());
    for (text, logits) in logits {
        let found = evidence(db, model, text);
        assert_eq!(found.len(), logits.len());
        for (found, wanted) in found.iter().zip(logits.iter().copied().map(activation)) {
            assert!(
                (found - wanted).abs() < 1e-6 + 2e-4 * wanted,
                "{model}, {text}: {found}, not {wanted}"
            );
        }
    }
}

fn softplus(logit: f64) -> f64 {
    logit.exp().ln_1p()
}

#[test]
fn an_export_comes_back_as_the_same_model_in_another_database() {
    let mut db = Db::with_model();
    let folder = export(&mut db, "m");
    let mut other = Db::new();
    assert_eq!(other.text(&import("m", &folder, "")), "1");
    let opinion = "SELECT enn_opinion('the food was tasty', 'm')";
    assert_eq!(other.text(opinion), db.text(opinion));
    other.fails(&import("m", &folder, r#""max_tokens": 9"#), "0A000", "as it is");
    db.fails(&format!("SELECT enn_export('m', '{}')", folder.display()), "58030", "not empty");
}

#[test]
fn classifiers_of_each_family_give_the_logits_of_transformers() {
    let (mut db, fixtures) = (Db::new(), classifiers());
    for family in ["bert", "distilbert", "roberta"] {
        db.run(&import(family, &fixtures.join(family), EXP));
        assert_logits(&mut db, family, &expected(family), f64::exp);
    }
    assert_eq!(db.text("SELECT labels FROM enn.models WHERE name = 'bert'"), "{low,middle,high}");

    let bert = fixtures.join("bert");
    fs::remove_file(bert.join("model.safetensors")).unwrap();
    fs::copy(fixtures.join("zip.pt"), bert.join("pytorch_model.bin")).unwrap();
    db.run(&import("pickled", &bert, EXP));
    assert_logits(&mut db, "pickled", &expected("bert"), f64::exp);
}

#[test]
fn a_classifier_gives_its_probabilities_and_claims_no_evidence() {
    let mut db = Db::new();
    db.run(&import("m", &classifiers().join("bert"), ""));
    for (text, logits) in expected("bert") {
        let first = logits[0].exp() / logits.iter().map(|logit| logit.exp()).sum::<f64>();
        db.holds(&format!(
            "SET enn.precision = f32; SELECT abs(enn_probability(op, 'low') - {first}) < 1e-4 AND vacuity(op) IS NULL
             FROM enn_opinion('{text}', 'm') AS op"
        ));
    }
}

#[test]
fn state_dicts_of_both_formats_give_the_papers_evidence() {
    let (mut db, fixtures) = (Db::new(), classifiers());
    let options =
        format!(r#""backbone": "{}", "labels": ["a", "b", "c"]"#, fixtures.join("bert").display());
    for file in ["zip.pt", "old.pt"] {
        db.run(&import(file, &fixtures.join(file), &options));
        assert_logits(&mut db, file, &expected("bert"), softplus);
    }
    assert_eq!(db.text("SELECT labels FROM enn.models WHERE name = 'old.pt'"), "{a,b,c}");
}

/// Trains each kind of head on each family, and checks `logits_of` its export against it.
fn check_exports(logits_of: impl Fn(&mut Db, &Path, &[&str]) -> Logits) {
    let (mut db, fixtures) = (Db::with_task(), classifiers());
    let tokenizer = export_tokenizer(&mut db, &fixtures);
    for family in ["bert", "distilbert", "roberta"] {
        let backbone = fixtures.join(family);
        fs::copy(&tokenizer, backbone.join("tokenizer.json")).unwrap();
        for pooling in ["mean", "pooled", "pooled_relu", "state"] {
            let model = format!("{family} {pooling}");
            db.run(&format!(
                r#"CALL train_enn('{model}', 'labeled', backbone => '{}',
                     options => '{{"pooling": "{pooling}", "density": false, "max_tokens": 9, "epochs": 1}}')"#,
                backbone.display()
            ));
            let folder = export(&mut db, &model);
            let logits =
                logits_of(&mut db, &folder, &["good", "the food was bad", &"good room ".repeat(9)]);
            assert_logits(&mut db, &model, &logits, f64::exp);
        }
    }
}

fn export_tokenizer(db: &mut Db, fixtures: &Path) -> PathBuf {
    db.run(&import("with a vocabulary", &fixtures.join("bert"), ""));
    export(db, "with a vocabulary").join("tokenizer.json")
}

#[test]
fn the_stock_classifier_in_an_export_gives_the_same_logits() {
    check_exports(|db, folder, texts| {
        fs::remove_dir_all(folder.join("pg_enn")).unwrap();
        db.run(&import("stock", folder, &format!(r#"{EXP}, "max_tokens": 9"#)));
        let logits = |text: &&str| {
            (text.to_string(), evidence(db, "stock", text).iter().map(|e| e.ln()).collect())
        };
        texts.iter().map(logits).collect()
    });
}

#[test]
#[ignore = "needs ENN_PYTHON, a Python with torch and transformers"]
fn transformers_gives_the_same_logits_with_an_export() {
    let logits_of = |folder: &Path, texts: &[&str]| -> Logits {
        let mut python = Command::new(env::var("ENN_PYTHON").unwrap());
        let json = succeed(python.arg("tests/reference/export_logits.py").arg(folder).args(texts));
        serde_json::from_str(&json).unwrap()
    };
    check_exports(|_, folder, texts| logits_of(folder, texts));

    // The built-in model's evidence fades, which leaves only the difference of its logits.
    let mut db = Db::new();
    let texts = ["Wonderful food, and friendly staff!", "The room was cold [SEP] and dirty."];
    // Version 2 is a cascade, whose opinions are not its encoder's alone.
    db.run("SELECT enn_deploy('sentiment', 1)");
    for (text, logits) in logits_of(&export(&mut db, "sentiment"), &texts) {
        let found = evidence(&mut db, "sentiment", &text);
        assert!(((found[1] / found[0]).ln() - (logits[1] - logits[0])).abs() < 1e-3, "{text}");
    }
}

#[test]
fn an_import_with_other_labels_is_not_deployed() {
    let mut db = Db::with_model();
    db.run(&import("m", &classifiers().join("bert"), ""));
    assert!(
        db.notices().contains("version 2 of model \"m\" is kept, but not deployed: its labels")
    );
    db.run(&training("m", ""));
    assert_eq!(db.text("SELECT enn_version(enn_opinion('good'))"), "3");
}

#[test]
fn a_pickle_that_would_run_a_command_is_refused() {
    let (mut db, fixtures) = (Db::new(), classifiers());
    let (file, trace) = (fixtures.join("hostile.pt"), server_folder().join("trace"));
    let command = format!("touch {}", trace.display());
    let length = (command.len() as u32).to_le_bytes();
    let preamble = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N.";
    let call = b"}X\x01\0\0\0wcos\nsystem\nX";
    fs::write(&file, [&preamble[..], call, &length, command.as_bytes(), b"\x85Rs.]."].concat())
        .unwrap();
    let options = format!(r#""backbone": "{}""#, fixtures.join("bert").display());
    db.fails(
        &import("m", &file, &options),
        "0A000",
        "the entry \"w\" of the PyTorch file is not a tensor",
    );
    assert!(!trace.exists());
}

#[test]
fn bad_imports_and_exports_are_named_and_store_nothing() {
    let (mut db, bert) = (Db::new(), classifiers().join("bert"));
    db.fails(&import("m", Path::new("/no/such"), ""), "58P01", "/no/such");
    db.fails(&import("m", tiny_backbone(), ""), "22000", "not a sequence classifier");
    db.fails(&import("m", &bert, r#""labels": ["a", "b"]"#), "22023", "3, as in the classifier");
    db.fails(&import("m", &bert, r#""lables": []"#), "22023", "Did you mean \"labels\"");
    db.fails(&import("m", &bert, r#""positive_label": "top""#), "22023", "\"top\"");
    db.fails(&import("m", &bert, r#""train_prior": [1, 2, -1]"#), "22023", "prior");
    db.fails(&import("m", &bert, r#""max_tokens": 100"#), "22023", "max_tokens");
    db.fails(&import("sentiment", &bert, ""), "42939", "built in");
    fs::write(bert.join("config.json"), r#"{"model_type": "gpt2"}"#).unwrap();
    db.fails(&import("m", &bert, ""), "0A000", "\"gpt2\"");
    db.fails("SELECT enn_export('sentiment', 'relative')", "22023", "absolute path");
    db.fails("SELECT enn_export('nope', '/no/such')", "42704", "\"nope\"");
    db.holds("SELECT NOT EXISTS (TABLE enn.file)");
}
