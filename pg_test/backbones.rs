//! Backbones outside BERT's family, and an entailment model as a teacher.

use std::fs;
use std::path::Path;

use crate::harness::{Db, server_folder};

/// Copies one of the tiny encoders to where the server can read it.
fn backbone(name: &str) -> String {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/fixtures").join(name);
    let folder = server_folder();
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        fs::write(folder.join(file), fs::read(fixture.join(file)).unwrap()).unwrap();
    }
    folder.display().to_string()
}

fn with_reviews() -> Db {
    let mut db = Db::new();
    db.run(
        "CREATE TABLE reviews AS
         SELECT concat_ws(' ', first, second, mood) AS text, label
         FROM unnest('{the, room, was, very}'::text[]) AS first, unnest('{the, room, was, very}'::text[]) AS second,
              (VALUES ('good', 'up'), ('great', 'up'), ('bad', 'down'), ('awful', 'down')) AS v (mood, label)",
    );
    db
}

#[test]
fn the_model_type_chooses_the_architecture_and_another_connection_scores_alike() {
    let mut db = with_reviews();
    for name in ["modernbert", "model2vec"] {
        db.run(&format!("CALL train_enn('{name}', 'reviews', backbone => '{}')", backbone(name)));
        db.holds(&format!(
            "SELECT avg((enn_label(enn_opinion(text, '{name}')) = label)::int) > 0.8 FROM reviews"
        ));
        let opinion = format!("SELECT enn_opinion('the room was good', '{name}')");
        assert_eq!(db.session().text(&opinion), db.text(&opinion));
    }
}

#[test]
fn an_entailment_model_teaches_labels_from_their_names() {
    let mut db = with_reviews();
    db.run(&format!("SELECT enn_import('nli', '{}')", backbone("deberta")));
    let taught = |options: &str| {
        format!(
            "CALL train_enn('student', 'reviews', backbone => 'ngrams', options => '{{{options}}}')"
        )
    };
    db.run(&taught(
        r#""teacher": "nli", "labels": ["praise: good", "blame: bad"], "hypothesis": "was {}""#,
    ));
    db.holds("SELECT enn_json(enn_opinion('good', 'student'))::jsonb -> 'probabilities' ?& '{praise, blame}'");

    db.fails(&taught(r#""teacher": "nli""#), "0A000", "the option labels");
    db.fails(&taught(r#""labels": ["a", "b"]"#), "0A000", "needs the option \"teacher\"");
    db.fails(&taught(r#""teacher": "nli", "labels": ["a", "a"]"#), "22023", "\"a\" twice");
    db.fails(
        &taught(r#""teacher": "nli", "labels": ["a", "b"], "hypothesis": "x""#),
        "22023",
        "one {}",
    );
    let error =
        db.try_rows(&taught(r#""teacher": "sentiment_fast", "labels": ["a", "b"]"#)).unwrap_err();
    assert!(format!("{error:?}").contains("Only an entailment model"), "{error:?}");
}
