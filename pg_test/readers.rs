//! Models of n-grams, cascades, teachers and merged labels.

use crate::exchange::classifiers;
use crate::harness::{Db, server_folder, training};

fn ngrams(model: &str, table: &str, options: &str) -> String {
    format!(
        "CALL train_enn('{model}', '{table}', 'other', backbone => 'ngrams', options => '{{{options}}}')"
    )
}

#[test]
fn a_model_of_ngrams_is_evidential_and_explains_itself() {
    let mut db = Db::with_task();
    db.run(&ngrams("m", "labeled", ""));
    db.run("SET enn.model = m");
    db.holds("SELECT avg((enn_label(enn_opinion(text)) = label)::int) > 0.98 FROM labeled");
    db.holds("SELECT avg(enn_is_ood(enn_opinion(text))::int) BETWEEN 0.005 AND 0.12 FROM labeled");
    db.holds("SELECT bool_and(enn_is_ood(enn_opinion(text))) FROM other");
    db.holds("SELECT dissonance('the good food bad') > 3 * dissonance('the good food kind')");
    let strongest =
        "SELECT word, label FROM enn_explain('the room was awful') ORDER BY evidence DESC";
    assert_eq!(db.rows(strongest)[0], "awful|negative");
}

#[test]
fn ngrams_read_a_script_without_spaces() {
    let mut db = Db::with_task();
    db.run(
        "CREATE TABLE japanese AS
         SELECT part || 'は' || degree || verdict AS text, label
         FROM unnest('{部屋, 料理, 接客, 配送, 品質, 値段, 景色, 朝食}'::text[]) AS part,
              unnest('{とても, 本当に, かなり, 少し, やはり}'::text[]) AS degree,
              (VALUES ('良かった', 'positive'), ('最高です', 'positive'), ('素晴らしい', 'positive'),
                      ('悪かった', 'negative'), ('最低です', 'negative'), ('残念でした', 'negative')) AS v (verdict, label)",
    );
    db.run(&ngrams("m", "japanese", ""));
    let labels = "SELECT enn_label(op) FROM unnest(enn_opinions('{温泉が最高でした, 電池が最低でした}', 'm')) AS op";
    assert_eq!(db.rows(labels), ["positive", "negative"]);
}

#[test]
fn a_cascade_passes_on_its_share_and_depends_on_the_text_alone() {
    let mut db = Db::with_task();
    db.run(&training("m", r#""cascade": 0.3, "validation_share": 0.4"#));
    db.run(&ngrams("reader", "labeled", r#""validation_share": 0.4"#));
    db.run(
        "CREATE FUNCTION log_odds(op opinion) RETURNS float8
             RETURN ln(((enn_alpha(op))[2] - 1) / ((enn_alpha(op))[1] - 1));
         SET enn.batching = off;
         CREATE TABLE alone AS SELECT text, label, enn_opinion(text, 'm') AS op FROM labeled;
         RESET enn.batching",
    );
    // A row that the reader answers alone has the odds of the same reader trained by itself.
    db.holds(
        "SELECT avg((abs(log_odds(op) - log_odds(enn_opinion(text, 'reader'))) > 0.01)::int) BETWEEN 0.1 AND 0.4
            AND avg((enn_label(op) = label)::int) > 0.98 FROM alone",
    );
    db.holds("SELECT bool_and(enn_opinion(text, 'm') = op) FROM alone");
    db.fails(&ngrams("n", "labeled", r#""cascade": 0.3"#), "0A000", "pretrained backbone");
}

#[test]
fn both_come_back_from_an_export() {
    let (mut db, mut other) = (Db::with_task(), Db::new());
    db.run(&training("cascade", r#""cascade": 0.5, "clean": true"#));
    db.run(&ngrams("reader", "labeled", ""));
    for model in ["cascade", "reader"] {
        let folder = server_folder();
        db.run(&format!("SELECT enn_export('{model}', '{}')", folder.display()));
        other.run(&format!("SELECT enn_import('{model}', '{}')", folder.display()));
        let opinions =
            format!("SELECT enn_opinions('{{<b>good</b> room, bad good, orbit}}', '{model}')");
        assert_eq!(other.text(&opinions), db.text(&opinions));
    }
}

#[test]
fn a_student_learns_from_a_table_without_labels() {
    let mut db = Db::with_model();
    db.run("CREATE TABLE unlabeled AS SELECT text FROM labeled WHERE id > 100");
    db.run(&ngrams("student", "unlabeled", r#""teacher": "m""#));
    assert!(db.notices().contains("against the teacher's labels"));
    db.holds("SELECT avg((enn_label(enn_opinion(text, 'student')) = label)::int) > 0.95 FROM labeled WHERE id <= 100");
    db.holds(
        "SELECT manifest::jsonb #>> '{calibration, prior}' = 'unvalidated' AND positive_label = 'positive'
         FROM enn.version_entry WHERE model = 'student'",
    );
    db.fails(&ngrams("student", "unlabeled", r#""teacher": "nobody""#), "42704", "\"nobody\"");
}

#[test]
fn a_statement_that_asks_one_reader_for_two_tasks_reads_each_text_once() {
    const TEXTS_READ: &str = "SELECT value::int FROM enn_info() WHERE name = 'texts_read'";
    let (mut db, folder) = (Db::new(), classifiers());
    db.run(&format!(
        r#"SELECT enn_import('three', '{0}/bert'), enn_import('other', '{0}/roberta'),
                  enn_import('two', '{0}/bert', '{{"labels": ["no", "no", "yes"]}}');
           CREATE TABLE t AS SELECT 'a b ' || n AS body FROM generate_series(1, 600) AS n;
           SET max_parallel_workers_per_gather = 0"#,
        folder.display()
    ));
    let alone = db.rows("SELECT enn_opinion(body, 'two') FROM t");
    for batching in ["on", "off"] {
        db.run(&format!("SET enn.batching = {batching}"));
        for (first, reads) in [("three", 600), ("other", 1200)] {
            let before: i32 = db.value(TEXTS_READ);
            let both = db.rows(&format!(
                "SELECT enn_model(enn_opinion(body, '{first}')), enn_opinion(body, 'two') FROM t"
            ));
            assert_eq!(db.value::<i32>(TEXTS_READ) - before, reads, "{first}, {batching}");
            assert_eq!(both, Vec::from_iter(alone.iter().map(|it| format!("{first}|{it}"))));
        }
    }
}

#[test]
fn repeated_labels_on_import_add_up_their_probabilities() {
    let (mut db, bert) = (Db::new(), classifiers().join("bert"));
    db.run(&format!(
        r#"SELECT enn_import('three', '{0}'), enn_import('two', '{0}', '{{"labels": ["no", "no", "yes"]}}')"#,
        bert.display()
    ));
    assert_eq!(
        db.text("SELECT labels, positive_label FROM enn.models WHERE name = 'two'"),
        "{no,yes}|yes"
    );
    db.holds(
        "SELECT abs(enn_probability(enn_opinion('a b', 'two'), 'no') - p[1] - p[2]) < 1e-5
         FROM enn_probabilities(enn_opinion('a b', 'three')) AS p",
    );
}
