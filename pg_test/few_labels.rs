//! Small tables, labels as spreadsheets save them, and the positive label.

use std::io::Write;

use crate::harness::{Db, training};

const WORDS: &str = "backbone => 'bag_of_words'";

/// The demo's reviews as `labeled (n, text, label)`.
fn with_reviews() -> Db {
    let mut db = crate::prevalence::with_reviews();
    db.run(
        "CREATE TABLE labeled AS
         SELECT n, text, CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END AS label FROM demo WHERE stars <> 3",
    );
    db
}

#[test]
fn one_description_for_each_label_gives_a_model_and_a_warning() {
    let mut db = Db::new();
    db.run(
        "CREATE TABLE described (text, label) AS VALUES ('bad customer service', 'service'), ('my flight is late', 'late'),
             ('my flight was cancelled', 'cancelled'), ('my luggage is lost', 'luggage'), ('problem booking a flight', 'booking')",
    );
    db.run("CALL train_enn('m', 'described')");
    let notices = db.notices();
    assert!(
        notices.contains("frozen encoder") && notices.contains("nothing could validate"),
        "{notices}"
    );
    db.holds("SELECT bool_and(enn_label(enn_opinion(text, 'm')) = label) FROM described");
    assert_eq!(
        db.text("SELECT enn_label(enn_opinion('They cannot find my suitcase', 'm'))"),
        "luggage"
    );
    assert_eq!(
        db.text("SELECT metrics, options ->> 'tuning' FROM enn.versions WHERE model = 'm'"),
        "{}|frozen"
    );
    db.fails("SELECT enn_label_set(enn_opinion('late', 'm'))", "55000", "enn_calibrate");
}

#[test]
fn a_small_table_is_cross_validated_and_its_retrains_are_judged_fairly() {
    let mut db = with_reviews();
    db.run("CREATE TABLE few AS SELECT * FROM labeled WHERE n % 3 = 0; CREATE VIEW rest AS SELECT * FROM labeled WHERE n % 3 = 1");
    db.run("CALL train_enn('m', 'few')");
    db.holds(
        "SELECT (metrics ->> 'accuracy_n')::int = (SELECT count(*) FROM few)
            AND abs((metrics ->> 'accuracy')::float8 - value) < 0.15 AND value > 0.7
         FROM enn.versions, enn_evaluate('m', 'rest') WHERE model = 'm' AND metric = 'accuracy'",
    );
    db.holds("SELECT avg(enn_is_ood(enn_opinion(text, 'm'))::int) < 0.2 FROM rest");
    db.holds("SELECT enn_is_ood(enn_opinion('2024-05-02 03:14:07 WARN pool exhausted', 'm'))");

    // The deployed version knows these rows by heart, which must not count against a new one.
    db.run("CALL train_enn('m', 'few')");
    db.run("INSERT INTO few TABLE rest");
    db.run("CALL train_enn('m', 'few')");
    db.run("UPDATE few SET label = CASE WHEN hashtext(text) % 2 = 0 THEN 'positive' ELSE 'negative' END");
    db.notices();
    db.run("CALL train_enn('m', 'few')");
    assert!(db.notices().contains("no better than the commonest label"));
    assert_eq!(db.text("SELECT array_agg(deployed ORDER BY id) FROM enn.runs"), "{t,t,t,f}");
    db.fails(
        r#"CALL train_enn('m', 'few', options => '{"tuning": "frozen", "epochs": 2}')"#,
        "0A000",
        "\"epochs\"",
    );
}

#[test]
fn blank_labels_and_a_header_are_left_out() {
    let mut db = Db::with_task();
    db.run(r"INSERT INTO labeled (text, label) VALUES ('review', 'verdict'), ('good', ''), ('bad', E' \u200b')");
    db.run(&format!("CALL train_enn('m', 'labeled', {WORDS})"));
    let notices = db.notices();
    assert!(
        notices.contains("skipped 2 rows") && notices.contains("left out \"verdict\""),
        "{notices}"
    );
    assert_eq!(db.text("SELECT labels FROM enn.models WHERE name = 'm'"), "{negative,positive}");

    db.run("CREATE VIEW few AS (SELECT text, label FROM labeled WHERE id < 21) UNION ALL VALUES ('Text', 'Label')");
    db.run(&format!("CALL train_enn('few', 'few', {WORDS})"));
    assert_eq!(db.text("SELECT labels FROM enn.models WHERE name = 'few'"), "{negative,positive}");
}

#[test]
fn losing_a_stray_label_is_no_change_of_meaning() {
    let mut db = Db::with_task();
    db.run("INSERT INTO labeled (text, label) VALUES ('the the', 'stray'), ('the very', 'stray')");
    db.run(&format!("CALL train_enn('m', 'labeled', {WORDS})"));
    db.run("DELETE FROM labeled WHERE text = 'the the'");
    db.run(&format!("CALL train_enn('m', 'labeled', {WORDS})"));
    assert_eq!(
        db.text("SELECT deployed_version, labels FROM enn.models WHERE name = 'm'"),
        "2|{negative,positive}"
    );
}

#[test]
fn swapped_columns_are_an_error_that_says_so() {
    let mut db = Db::with_task();
    db.run(
        "CREATE VIEW many AS SELECT label, text || n AS text FROM labeled, generate_series(1, 4) AS n;
         CREATE VIEW long AS SELECT label, repeat(text, 99) AS text FROM labeled",
    );
    for table in ["labeled", "many", "long"] {
        db.fails(
            &format!("CALL train_enn('m', '{table}', NULL, 'label', 'text')"),
            "22000",
            "swapped",
        );
    }
}

#[test]
fn whole_numbers_in_any_numeric_column_are_labels() {
    let mut db = Db::with_task();
    for kind in ["float4", "float8", "numeric(3, 2)"] {
        db.run(&format!(
            "DROP VIEW IF EXISTS typed;
             CREATE VIEW typed AS SELECT text, (CASE WHEN id = 1 THEN 'NaN' ELSE 1.0 - id % 2 END)::{kind} AS label FROM labeled"
        ));
        db.run(&format!("CALL train_enn('m', 'typed', {WORDS})"));
        assert_eq!(
            db.text("SELECT labels, positive_label FROM enn.models WHERE name = 'm'"),
            "{0,1}|1"
        );
    }
    db.holds("SELECT (prevalence_posterior(p, 0.5)).n = 2 FROM unnest('{1.0000001, -1e-9}'::float8[]) AS p");
}

#[test]
fn the_positive_label_follows_names_then_an_enum_and_a_retrain_keeps_it() {
    let mut db = Db::with_task();
    db.run(
        "CREATE TYPE verdict AS ENUM ('poor', 'fine'); CREATE TYPE backwards AS ENUM ('yes', 'no')",
    );
    for (i, (positive, negative, kind)) in [
        ("Positive", "negative", "text"),
        ("TRUE", "false", "text"),
        ("fine", "poor", "verdict"),
        ("yes", "no", "backwards"),
        ("5", "1", "int"),
    ]
    .into_iter()
    .enumerate()
    {
        db.run(&format!(
            "CREATE VIEW v{i} AS SELECT text, (CASE WHEN id % 2 = 0 THEN '{positive}' ELSE '{negative}' END)::{kind} AS label FROM labeled"
        ));
        db.run(&format!("CALL train_enn('m{i}', 'v{i}', {WORDS})"));
        assert_eq!(
            db.text(&format!("SELECT positive_label FROM enn.models WHERE name = 'm{i}'")),
            positive
        );
    }
    db.run(&training("m", r#""positive_label": "negative""#));
    db.run(&training("m", ""));
    assert_eq!(
        db.text("SELECT deployed_version, positive_label FROM enn.models WHERE name = 'm'"),
        "2|negative"
    );
}

#[test]
fn an_import_reads_the_positive_label_and_integer_labels() {
    let (mut db, bert) = (Db::new(), crate::exchange::classifiers().join("bert"));
    let import = |model: &str, options: &str| {
        format!("SELECT enn_import('{model}', '{}', '{{{options}}}')", bert.display())
    };
    db.run(&import("named", r#""labels": ["POSITIVE", "NEGATIVE", "NEGATIVE"]"#));
    let mut config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(bert.join("config.json")).unwrap()).unwrap();
    config["id2label"] = serde_json::json!({"0": 1, "1": 3, "2": 5});
    std::fs::write(bert.join("config.json"), config.to_string()).unwrap();
    db.run(&import("numbered", ""));
    let models = db.rows("SELECT labels, positive_label FROM enn.models WHERE owner IS NOT NULL");
    assert_eq!(models, ["{POSITIVE,NEGATIVE}|POSITIVE", "{1,3,5}|"]);
}

#[test]
fn without_an_outlier_table_the_default_one_sharpens_the_flag() {
    let mut db = with_reviews();
    db.run("CREATE TABLE other (text text)");
    let mut writer = db.client.copy_in("COPY other FROM STDIN CSV HEADER").unwrap();
    writer.write_all(include_bytes!("../demo/other_text.csv")).unwrap();
    writer.finish().unwrap();
    db.run("CALL train_enn('m', 'labeled', backbone => 'ngrams')");
    assert!(!db.notices().contains("outliers"));
    db.run(r#"CALL train_enn('plain', 'labeled', backbone => 'ngrams', options => '{"method": "enn_ad"}')"#);
    db.holds("SELECT NOT metrics ? 'auroc' FROM enn.versions WHERE model = 'm'");
    db.holds(
        "SELECT avg(enn_is_ood(enn_opinion(text, 'm'))::int) > avg(enn_is_ood(enn_opinion(text, 'plain'))::int) FROM other",
    );
}
