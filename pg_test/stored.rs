//! What each release stored. A fixture is a dump, so it holds the catalog's tables, the manifests and
//! the files of models, and values as text beside their binary forms.

use std::fs;
use std::process::Command;

use crate::harness::{Cluster, Db, succeed, training};

const FIRST: &str = "pg_test/fixtures/stored.sql";
const THIRD: &str = "pg_test/fixtures/stored-0.3.0.sql";
const SECOND: &str = "pg_test/fixtures/stored-0.2.0.sql";

/// Restores a dump, and checks that its models still give the opinions that it holds.
fn restored(dump: &str) -> Db {
    let mut db = Cluster::shared().empty_database("");
    succeed(Command::new("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", &db.name, "-f", dump]));
    // The casts give a value as an updated database still has it on disk.
    db.run(
        "SET enn.precision = f32;
         CREATE CAST (bytea AS prevalence_sketch) WITHOUT FUNCTION;
         CREATE CAST (bytea AS prevalence_audit) WITHOUT FUNCTION",
    );
    db.holds(
        "SELECT bool_and(enn.opinion_send(op) = bytes AND abs(enn_ood_score(again) - enn_ood_score(op)) < 1e-3
                     AND abs(enn_probability(again, NULL) - enn_probability(op, NULL)) < 1e-3)
         FROM opinions, enn_opinion(text, enn_model(op), enn_version(op)) AS again",
    );
    db
}

#[test]
fn what_the_first_release_stored_is_still_read() {
    restored(FIRST).holds(
        "SELECT bytes::prevalence_sketch = sketch
                AND abs((enn_prevalence(sketch, method => 'pcc')).estimate - estimate) < 1e-6 FROM sketches",
    );
}

#[test]
fn what_the_second_release_stored_is_still_read() {
    let mut db = restored(SECOND);
    db.holds("SELECT count(DISTINCT enn_model(op)) = 9 FROM opinions");
    db.holds("SELECT bool_and(enn_label_set(op, 0.9) = labels) FROM label_sets");
    db.holds(
        "SELECT count(*) = 3 AND bool_and(bytes::prevalence_sketch = sketch
                    AND enn.sketch_hash(bytes::prevalence_sketch) = enn.sketch_hash(sketch)
                    AND abs(now.estimate - s.estimate) < 0.02 AND now.lower > s.lower - 0.02)
         FROM sketches AS s, enn_prevalence(sketch, 'positive') AS now",
    );
    db.holds(
        "SELECT audits.bytes::prevalence_audit = audit
                AND abs((enn_prevalence(enn_adjust(plain.sketch, audit))).estimate - adjusted.estimate) < 0.02
                AND enn.state_sketch(state) = plain.sketch
         FROM audits, states, sketches AS plain, sketches AS adjusted
         WHERE (plain.name, adjusted.name) = ('plain', 'adjusted')",
    );
    let catalog = "SELECT name, deployed_version, owner FROM enn.models WHERE name IN ('cascade', 'sentiment')";
    assert_eq!(db.rows(&format!("{catalog} ORDER BY 1")), ["cascade|1|postgres", "sentiment|1|"]);
}

#[test]
fn what_the_third_release_stored_is_still_read() {
    let mut db = restored(THIRD);
    // The dump leaves out the files that its model of tags shares with a built-in one, and this stores them again.
    db.run(
        "CREATE VIEW tagged (text, label) AS VALUES ('Cold soup', ARRAY['food']);
         CALL train_enn('same_files', 'tagged', backbone => 'themes_fast')",
    );
    db.holds("SELECT count(*) = 4 AND bool_and(bytes::prevalence_sketch = sketch) FROM sketches");
    db.holds("SELECT bool_and(bytes::prevalence_audit = audit) FROM audits");
    db.holds(
        "SELECT count(*) = 4 AND bool_and(enn.opinion_send(said.op) = bytes
                AND abs(enn_probability(again.op, 'absent') - enn_probability(said.op, 'absent')) < 1e-3)
         FROM said, enn_themes(text, ARRAY[theme], enn_model(said.op)) AS again",
    );
    db.holds(
        "SELECT enn.opinion_send(op) = bytes AND enn_probability(op, 'price') > 0.5 FROM chosen",
    );
    assert_eq!(db.text("SELECT target, model FROM enn.watches"), "watched|ngrams");
}

#[test]
#[ignore = "writes a release's fixture, which never changes afterwards"]
fn write_the_stored_fixture() {
    let mut db = Db::with_task();
    let classifier = crate::exchange::classifiers().join("bert");
    db.run("SET enn.precision = f32");
    db.run(&training("tuned", ""));
    db.run(&training("cascade", r#""cascade": 0.3, "clean": true, "truncation": "middle""#));
    db.run(&format!(
        r#"CALL train_enn('ngrams', 'labeled', 'other', backbone => 'ngrams');
           CREATE VIEW few AS SELECT text, CASE WHEN id % 3 = 0 THEN 'other' ELSE label END AS label FROM labeled LIMIT 90;
           CALL train_enn('frozen', 'labeled', 'other', backbone => '{}', options => '{{"tuning": "frozen"}}');
           CALL train_enn('three', 'few', 'other', backbone => 'ngrams', options => '{{"positive_label": "positive"}}');
           SELECT enn_import('merged', '{}', '{{"labels": ["negative", "negative", "positive"]}}');
           CREATE TABLE scored AS
           SELECT id, shop::text, CASE WHEN id <= 100 THEN label END AS checked, enn_opinion(text, 'cascade') AS op FROM labeled
           UNION ALL (SELECT NULL, '0', NULL, enn_opinion(text, 'cascade') FROM other LIMIT 9);
           CALL enn_calibrate('calibrated', 'scored', NULL, 'op', 'checked', from_model => 'cascade');

           CREATE TABLE opinions AS SELECT text, op, enn.opinion_send(op) AS bytes
           FROM ((SELECT text FROM labeled LIMIT 6) UNION ALL (TABLE other LIMIT 2)) AS texts,
                unnest('{{tuned, cascade, ngrams, frozen, three, merged, calibrated, sentiment, sentiment_fast}}'::text[]) AS model,
                enn_opinion(text, model) AS op;
           CREATE TABLE label_sets AS SELECT op, enn_label_set(op, 0.9) AS labels FROM opinions WHERE enn_model(op) = 'cascade';
           CREATE TABLE audits AS SELECT audit, enn.audit_send(audit) AS bytes
           FROM (SELECT enn_audit(op, checked, shop) AS audit FROM scored) AS audited;
           CREATE AGGREGATE state_of(opinion) (SFUNC = enn.add_opinion, STYPE = enn.prevalence_state);
           CREATE TABLE states AS SELECT state_of(op) AS state FROM scored;
           CREATE TABLE sketches AS SELECT name, sketch, enn.sketch_send(sketch) AS bytes, estimate, lower
           FROM (SELECT 'plain', prevalence_agg(op) FROM scored
                 UNION ALL SELECT 'adjusted', enn_adjust(prevalence_agg(op), (SELECT audit FROM audits)) FROM scored
                 UNION ALL SELECT 'three', prevalence_agg(enn_opinion(text, 'three')) FROM few) AS sketched (name, sketch),
                enn_prevalence(sketch, 'positive');
           CREATE VIEW tagged AS SELECT text, array_remove(ARRAY[label], 'negative') AS label FROM labeled LIMIT 30;
           CALL train_enn('tags', 'tagged', backbone => 'themes_fast');
           CREATE TABLE said AS SELECT text, theme, op, enn.opinion_send(op) AS bytes
           FROM (SELECT text FROM labeled LIMIT 2) AS texts, unnest('{{themes, tags}}'::text[]) AS model,
                enn_themes(text, '{{positive}}', model);
           INSERT INTO sketches SELECT 'theme', sketch, enn.sketch_send(sketch)
           FROM (SELECT prevalence_agg(op, 1.5) AS sketch FROM said WHERE enn_model(op) = 'tags') AS t;
           CREATE TABLE chosen AS SELECT op, enn.opinion_send(op) AS bytes FROM enn_classify('Far too expensive', '{{price, staff}}') AS op;
           CREATE TABLE watched (text text, op opinion);
           CALL enn_watch('watched', 'text', 'op', 'ngrams');
           SELECT enn_deploy('sentiment', 1);
           WITH gone AS (
               DELETE FROM enn.file USING enn.version_entry, jsonb_each(manifest::jsonb -> 'files')
               WHERE model = 'tags' AND key <> 'themes.json' AND sha256 = value ->> 'sha256' RETURNING sha256)
           DELETE FROM enn.file_chunk WHERE sha256 IN (TABLE gone);
           DROP TABLE labeled, other, scored CASCADE;
           DROP AGGREGATE state_of(opinion)"#,
        crate::harness::tiny_backbone().display(),
        classifier.display()
    ));
    let dump = succeed(Cluster::shared().command("pg_dump").args(["--no-owner", "-d", &db.name]));
    let is_needed =
        |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.contains("restrict ");
    let file = format!("pg_test/fixtures/stored-{}.sql", env!("CARGO_PKG_VERSION"));
    assert!(!fs::exists(&file).unwrap(), "{file} is released");
    fs::write(file, dump.lines().filter(is_needed).collect::<Vec<_>>().join("\n") + "\n").unwrap();
}
