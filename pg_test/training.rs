//! `train_enn`, `enn_evaluate`, and the record of runs.

use std::thread;

use crate::harness::{Db, eventually, quickly, training};

/// Options for a run that goes on until it is stopped.
pub const ENDLESS: &str = r#""epochs": 1000, "batch_size": 1, "early_stopping": false"#;

/// Waits until a run is training, and returns its backend.
pub fn training_backend(db: &mut Db) -> String {
    let query = "SELECT pid FROM enn.progress WHERE stage = 'training'";
    eventually("a run is training", || !db.text(query).is_empty());
    db.text(query)
}

#[test]
fn a_trained_model_learns_its_task_and_flags_foreign_text() {
    let mut db = Db::with_model();
    let notices = db.notices();
    assert!(
        notices.contains(" left") && notices.ends_with("version 1 of model \"m\" is deployed"),
        "{notices}"
    );
    assert_eq!(
        db.text("SELECT deployed_version, labels, positive_label, owner FROM enn.models WHERE name = 'm'"),
        "1|{negative,positive}|positive|postgres"
    );
    let figures = db.rows(
        "SELECT metric, CASE WHEN metric IN ('ece', 'fpr90') THEN value < 0.2 ELSE value > 0.9 END
         FROM enn_evaluate('m', 'labeled', 'other') LIMIT 6",
    );
    assert_eq!(figures, ["accuracy|t", "macro_f1|t", "ece|t", "auroc|t", "aupr|t", "fpr90|t"]);
    assert_eq!(db.text("SELECT count(*) FROM enn_evaluate('m', 'labeled')"), "12");
    db.holds(
        "SELECT (metrics ->> 'macro_f1')::float8 > 0.9 AND options ->> 'epochs' = '4.0'
         FROM enn.versions WHERE model = 'm'",
    );
    assert_eq!(db.text("SELECT model, status, version, deployed FROM enn.runs"), "m|succeeded|1|t");
}

#[test]
fn the_installed_encoder_is_the_default_backbone_and_needs_no_file_role() {
    let mut db = Db::with_task();
    let trainer = db.role("trainer", "IN ROLE enn_trainer");
    db.run("DELETE FROM labeled WHERE id > 40");
    let mut trainer = db.session_as(&trainer);
    trainer.run(r#"CALL train_enn('m', 'labeled', options => '{"epochs": 1}')"#);
    assert!(!trainer.notices().contains("outliers"));
    db.holds("SELECT bytes > 80e6 FROM enn.versions WHERE model = 'm'");
    assert_eq!(db.text("SELECT enn_model(enn_opinion('good', 'm'))"), "m");
}

#[test]
fn rows_with_a_null_are_skipped_and_counted() {
    let mut db = Db::with_task();
    db.run(
        "INSERT INTO labeled (text, label) VALUES (NULL, 'positive'), ('good', NULL), (NULL, NULL)",
    );
    db.run(&training("m", ""));
    assert!(db.notices().contains("skipped 3 rows of public.labeled whose text or label is NULL"));
}

#[test]
fn labels_may_be_enums_booleans_or_integers() {
    let mut db = Db::with_task();
    db.run(
        "CREATE TYPE mood AS ENUM ('negative', 'positive');
         CREATE VIEW typed AS SELECT text, label::mood AS mood, label = 'positive' AS happy,
                                     (9 + id % 2)::smallint AS score FROM labeled",
    );
    for (column, labels) in
        [("mood", "{negative,positive}"), ("happy", "{false,true}"), ("score", "{9,10}")]
    {
        db.run(&format!(
            "CALL train_enn('{column}', 'typed', label_column => '{column}', {})",
            quickly("")
        ));
        assert_eq!(
            db.text(&format!("SELECT labels FROM enn.models WHERE name = '{column}'")),
            labels
        );
    }
}

#[test]
fn bad_input_is_named_and_makes_no_model() {
    let mut db = Db::with_task();
    db.run(
        "CREATE VIEW empty AS TABLE labeled LIMIT 0;
         CREATE VIEW one_class AS SELECT * FROM labeled WHERE label = 'positive';
         CREATE VIEW scores AS SELECT text, id / 7.0 AS label FROM labeled;
         CREATE VIEW two_texts AS SELECT text AS a, text AS b FROM other;
         CREATE VIEW many AS SELECT 'good' AS text, generate_series(1, 1001) AS label",
    );
    for (arguments, options, code, words) in [
        ("'m', 'empty'", "", "22000", "empty"),
        ("'m', 'one_class'", "", "22000", "only one class"),
        ("'m', 'many'", "", "54000", "limit of 1000"),
        ("'m', 'scores'", "", "42804", "not a whole number"),
        ("'m', 'labeled', 'empty'", "", "22000", "outlier table public.empty"),
        ("'m', 'labeled', 'two_texts'", "", "42703", r#"Its columns are "a" and "b""#),
        ("'m', 'labeled', text_column => 'txt'", "", "42703", "\"txt\""),
        ("'m', 'labeled', text_column => 'id'", "", "42804", "\"id\""),
        ("'m', 'labeled', group_column => 'shp'", "", "42703", "\"shp\""),
        ("'m', 1::regclass", "", "42P01", "OID 1"),
        ("'m', NULL", "", "22004", "labeled"),
        ("NULL, 'labeled'", "", "22004", "model"),
        ("'', 'labeled'", "", "22023", "name"),
        ("repeat('m', 256), 'labeled'", "", "54000", "limit of 255"),
        ("'sentiment', 'labeled'", "", "42939", "built in"),
        ("'m', 'labeled'", r#""epocs": 1"#, "22023", "Did you mean \"epochs\""),
        ("'m', 'labeled'", r#""epochs": -1"#, "22023", "-1"),
        ("'m', 'labeled'", r#""positive_label": "yes""#, "22023", "\"yes\""),
        ("'m', 'labeled'", r#""max_memory_mb": 1"#, "54000", "memory"),
    ] {
        db.fails(&format!("CALL train_enn({arguments}, {})", quickly(options)), code, words);
    }
    db.fails("CALL train_enn('m', 'labeled', backbone => '/no/such')", "58P01", "/no/such");
    db.fails("CALL train_enn('m', 'labeled', backbone => '../up')", "22023", "hub name");
    db.holds("SELECT NOT EXISTS (TABLE enn.model_entry) AND NOT EXISTS (TABLE enn.file)");
    let first_run = db.text("SELECT status, message FROM enn.runs ORDER BY id LIMIT 1");
    assert!(first_run.starts_with("failed|the labeled table is empty"), "{first_run}");
}

#[test]
fn evaluation_refuses_labels_that_the_model_lacks() {
    let mut db = Db::with_model();
    db.run("UPDATE labeled SET label = 'neutral' WHERE id IN (7, 8)");
    db.fails("SELECT enn_evaluate('m', 'labeled')", "22023", "no label \"neutral\"");
    db.fails(
        "DELETE FROM labeled; SELECT enn_evaluate('m', 'labeled')",
        "22000",
        "no labeled rows",
    );
}

#[test]
fn training_works_where_it_cannot_commit() {
    let mut db = Db::with_task();
    let call = training("m", r#""deploy": "always""#);
    db.run(&format!("BEGIN; {call}"));
    assert_eq!(db.text("SELECT enn_version(enn_opinion('good', 'm'))"), "1");
    db.run("ROLLBACK");
    db.holds("SELECT NOT EXISTS (TABLE enn.runs) AND NOT EXISTS (TABLE enn.file)");

    db.run(&format!("SET work_mem = '8MB'; {call}"));
    db.run(&format!("DO $$ BEGIN {call}; END $$"));
    db.run(&format!("DO $$ BEGIN {call}; EXCEPTION WHEN division_by_zero THEN NULL; END $$"));
    db.run(&format!(
        "DO $$ DECLARE n int; BEGIN FOR n IN VALUES (1), (2) LOOP {call}; END LOOP; END $$"
    ));
    db.run(&format!(
        "CREATE PROCEDURE nightly() SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN {call}; END $$"
    ));
    db.run("CALL nightly()");
    db.client.execute(&call, &[]).unwrap();
    assert_eq!(db.text("SELECT deployed_version FROM enn.models WHERE name = 'm'"), "7");
}

#[test]
fn a_run_is_visible_exclusive_and_holds_back_no_vacuum() {
    let mut db = Db::with_model();
    let mut trainer = db.session();
    let running = thread::spawn(move || {
        trainer.fails(&training("m", ENDLESS), "57014", "cancel");
        trainer
    });
    let pid = training_backend(&mut db);
    db.holds("SELECT model = 'm' AND done < total AND time_left IS NOT NULL FROM enn.progress");
    assert_eq!(db.rows("SELECT status FROM enn.runs ORDER BY id"), ["succeeded", "running"]);
    db.holds(&format!(
        "SELECT backend_xmin IS NULL AND backend_xid IS NULL FROM pg_stat_activity WHERE pid = {pid}"
    ));
    db.run("BEGIN; LOCK labeled NOWAIT; COMMIT");
    db.fails(&training("m", ""), "55P03", "already being trained");
    db.run(&training("another", ""));

    db.run(&format!("SELECT pg_cancel_backend({pid})"));
    let _still_connected = running.join().unwrap();
    db.holds("SELECT NOT EXISTS (TABLE enn.progress)");
    assert_eq!(db.text("SELECT status FROM enn.runs WHERE id = 2"), "interrupted");
    db.retrain(1);
}

#[test]
fn progress_shows_a_run_that_has_committed_nothing() {
    let mut db = Db::with_task();
    let mut trainer = db.session();
    let running = thread::spawn(move || {
        trainer.client.batch_execute(&format!("BEGIN; {}", training("new", ENDLESS)))
    });
    let pid = training_backend(&mut db);
    assert_eq!(db.text("SELECT model FROM enn.progress"), "new");
    db.run(&format!("SELECT pg_terminate_backend({pid})"));
    assert!(running.join().unwrap().is_err());
    eventually("the run is gone", || db.text("TABLE enn.progress").is_empty());
}
