//! Versions: deploying, rolling back, dropping and pruning.

use std::thread;

use crate::harness::{Db, eventually, quickly, training};

const VERSIONS: &str = "SELECT version, deployed FROM enn.versions WHERE model = 'm' ORDER BY 1";
const IN_USE: &str = "SELECT enn_version(enn_opinion('good', 'm'))";

/// Options under which nothing is learnt.
pub const HOPELESS: &str = r#""epochs": 0.01, "learning_rate": 1e-9"#;

#[test]
fn a_worse_version_is_kept_but_not_deployed_and_an_equal_one_is() {
    let mut db = Db::with_model();
    db.run(&training("m", HOPELESS));
    assert!(
        db.notices().contains("version 2 of model \"m\" is kept, but not deployed: its macro_f1")
    );
    assert_eq!(db.rows(VERSIONS), ["1|t", "2|f"]);
    db.holds("SELECT NOT deployed AND message ~ 'macro_f1' FROM enn.runs WHERE version = 2");
    db.run(&training("m", ""));
    assert_eq!(db.rows(VERSIONS), ["1|f", "2|f", "3|t"]);
    db.run(&training("m", &format!(r#"{HOPELESS}, "deploy": "always""#)));
    assert_eq!(db.text(IN_USE), "4");
}

#[test]
fn a_version_that_changes_meaning_is_not_deployed() {
    let mut db = Db::with_task();
    db.run(&format!(
        "CALL train_enn('m', 'labeled', group_column => 'shop', {})",
        quickly(r#""validation_share": 0.6"#)
    ));
    db.run(&training("m", ""));
    assert!(db.notices().contains("would lose the deployed version's calibration"));
    db.run(&training("m", r#""positive_label": "negative""#));
    assert!(db.notices().contains("its positive label changed"));
    db.run("UPDATE labeled SET label = left(label, 3)");
    db.run(&training("m", ""));
    assert!(db.notices().contains(r#"from "negative" and "positive" to "neg" and "pos""#));
    assert_eq!(db.text(IN_USE), "1");
}

#[test]
fn an_undeployed_model_scores_only_by_version() {
    let mut db = Db::with_task();
    db.run(&training("m", r#""deploy": "never""#));
    db.holds("SELECT deployed_version IS NULL FROM enn.models WHERE name = 'm'");
    db.fails(IN_USE, "55000", "no deployed version");
    assert_eq!(db.text("SELECT enn_version(enn_opinion('good', 'm', 1))"), "1");
    db.run("SELECT enn_deploy('m', 1)");
    assert_eq!(db.text(IN_USE), "1");
}

#[test]
fn rollbacks_walk_back_through_the_versions_that_were_deployed() {
    let mut db = Db::with_model();
    db.run(&training("m", HOPELESS));
    (3..=5).for_each(|seed| db.retrain(seed));
    db.run("SELECT enn_drop_model('m', 4)");
    assert_eq!(db.text("SELECT enn_rollback('m')"), "3");
    assert_eq!(db.text("SELECT enn_rollback('m')"), "1");
    db.fails("SELECT enn_rollback('m')", "55000", "no earlier");
    assert_eq!(db.text(IN_USE), "1");
}

#[test]
fn changes_are_transactional() {
    let mut db = Db::with_model();
    db.retrain(1);
    let before = db.text("SELECT enn_opinion('good')");
    db.run("BEGIN; SELECT enn_deploy('m', 1)");
    assert_eq!((db.text(IN_USE), db.session().text(IN_USE)), ("1".into(), "2".into()));
    db.run("SELECT enn_drop_model('m'); ROLLBACK");
    assert_eq!(db.text("SELECT enn_opinion('good')"), before);
}

#[test]
fn dropping_frees_weights_keeps_opinions_usable_and_never_reuses_a_number() {
    let mut db = Db::with_model();
    db.retrain(1);
    db.run("CREATE TABLE kept AS SELECT enn_opinion(text) AS op FROM labeled");
    let uses = "SELECT sum(enn_probability(op, 'positive')), prevalence_posterior(op) FROM kept";
    let before = db.text(uses);
    db.fails("SELECT enn_drop_model('m', 2)", "55006", "is deployed");
    db.run("SELECT enn_drop_model('m')");

    db.holds("SELECT NOT EXISTS (TABLE enn.file_chunk) AND NOT EXISTS (SELECT FROM enn.models WHERE name = 'm')");
    db.holds(&format!("SELECT NOT EXISTS (SELECT FROM pg_ls_dir({CACHE}))"));
    db.fails(IN_USE, "42704", "does not exist");
    assert_eq!(db.session().text(uses), before);
    db.retrain(2);
    assert_eq!(db.rows(VERSIONS), ["3|t"]);
    db.fails("SELECT enn_rollback('m')", "55000", "no earlier");
}

/// The folder of this database's packed models, from the data directory.
pub const CACHE: &str = "'base/pgsql_tmp/pgsql_tmp.pg_enn/' || (SELECT oid FROM pg_database WHERE datname = current_database())";

#[test]
fn versions_share_their_backbone() {
    let mut db = Db::with_model();
    let files = "SELECT count(*) FROM enn.file";
    assert_eq!(db.text(files), "6");
    db.retrain(1);
    assert_eq!(db.text(files), "9");
    db.run("SELECT enn_drop_model('m', 1)");
    assert_eq!(db.text(files), "6");
    assert_eq!(db.session().text(IN_USE), "2");
}

#[test]
fn a_drop_leaves_the_files_that_an_uncommitted_version_needs() {
    let mut db = Db::with_model();
    let mut trainer = db.session();
    trainer.run(&format!("BEGIN; {}", training("twin", "")));
    db.run("SELECT enn_drop_model('m')");
    trainer.run("COMMIT");
    assert_eq!(db.text("SELECT enn_label(enn_opinion('good kind', 'twin'))"), "positive");
}

#[test]
fn a_version_gets_its_files_though_a_drop_was_deleting_them() {
    let mut db = Db::with_model();
    db.run("BEGIN; SELECT enn_drop_model('m')");
    let mut trainer = db.session();
    let blocked = format!("SELECT cardinality(pg_blocking_pids({})) > 0", trainer.pid());
    let running = thread::spawn(move || trainer.run(&training("twin", "")));
    eventually("the training waits for the drop", || db.value(&blocked));
    db.run("COMMIT");
    running.join().unwrap();
    assert_eq!(db.text("SELECT enn_label(enn_opinion('good kind', 'twin'))"), "positive");
}

#[test]
fn pruning_spares_the_deployed_version_and_its_fallback() {
    let mut db = Db::with_model();
    db.retrain(1);
    for _ in 0..3 {
        db.run(&training("m", r#""deploy": "never", "keep_versions": 3"#));
    }
    assert_eq!(db.rows(VERSIONS), ["1|f", "2|t", "5|f"]);
    db.run(&training("m", r#""deploy": "always", "keep_versions": 1"#));
    assert_eq!(db.rows(VERSIONS), ["6|t"]);
}

#[test]
fn bad_arguments_are_named() {
    let mut db = Db::with_model();
    db.fails("SELECT enn_deploy('m', 9)", "42704", "no version 9");
    db.fails("SELECT enn_deploy('m', NULL)", "22004", "version");
    db.fails("SELECT enn_drop_model('m', 9)", "42704", "no version 9");
    db.fails("SELECT enn_rollback('nope')", "42704", "\"nope\"");
    db.fails("SELECT enn_drop_model('sentiment')", "42939", "built in");
    db.fails("SELECT enn_set_owner('m', 'nobody_at_all')", "42704", "nobody_at_all");
}
