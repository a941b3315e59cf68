//! The files and the open models that the extension keeps, and when it lets go of them.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use crate::harness::{Cluster, Db, eventually, training};
use crate::lifecycle::CACHE;
use crate::training::{ENDLESS, training_backend};

const ROOT: &str = "base/pgsql_tmp/pgsql_tmp.pg_enn";

fn cache_folder(cluster: &Cluster, db: &mut Db) -> PathBuf {
    cluster.data().join(db.text(&format!("SELECT {CACHE}")))
}

/// Each file's name and time of writing, so that a file that was built again counts as another.
fn files(folder: &Path) -> BTreeSet<(PathBuf, i64, i64)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let described = entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    described.map(|(path, meta)| (path, meta.mtime(), meta.mtime_nsec())).collect()
}

#[test]
fn an_old_snapshot_and_a_new_one_keep_each_others_files() {
    let mut db = Db::with_model();
    let folder = cache_folder(&Cluster::shared(), &mut db);
    let version =
        |db: &mut Db| db.text("SELECT enn_unload(); SELECT enn_version(enn_opinion('good', 'm'))");
    let mut old = db.session();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT enn_opinion('good', 'm')");
    db.run(&training("m", r#""seed": 1, "deploy": "always", "keep_versions": 1"#));
    let mut in_turn = || assert_eq!([version(&mut db), version(&mut old)], ["\n2", "\n1"]);
    in_turn();
    let before = files(&folder);
    assert_eq!(before.len(), 2);
    in_turn();
    assert_eq!(files(&folder), before);
}

#[test]
fn a_statement_opens_each_of_its_models_once_and_an_idle_connection_keeps_four() {
    let mut db = Db::with_model();
    (2..=6).for_each(|seed| {
        db.run(&training(
            "m",
            &format!(r#""seed": {seed}, "epochs": 0.1, "deploy": "always", "keep_versions": 9"#),
        ));
    });
    let mut db = db.session();
    let maps = format!("/proc/{}/maps", db.pid());
    let mapped = || fs::read_to_string(&maps).unwrap().matches(".packed").count();
    db.run("BEGIN; SELECT count(enn_opinion(text, 'm', 1 + id % 6)) FROM labeled");
    assert_eq!(mapped(), 6);
    db.run("COMMIT");
    assert_eq!(mapped(), 4);
}

#[test]
fn the_cache_is_built_though_every_statement_times_out_first() {
    let cluster = Cluster::start("");
    let mut db = cluster.database();
    db.run("SELECT enn_info(); SET statement_timeout = '150ms'");
    db.fails("SELECT vacuity('good')", "57014", "timeout");
    let folder = cluster.data().join(ROOT).join("built_in");
    eventually("the cache is built", || {
        db.try_rows("SELECT vacuity('good')").ok();
        files(&folder).iter().any(|file| file.0.extension().is_some_and(|it| it == "packed"))
    });
    eventually("a statement is answered", || db.try_rows("SELECT vacuity('good')").is_ok());
}

#[test]
fn the_cache_of_a_dropped_database_is_removed_when_a_model_is_next_opened() {
    let cluster = Cluster::start("");
    let [mut doomed, mut other] = [(); 2].map(|()| cluster.database());
    for db in [&mut doomed, &mut other] {
        db.add_task();
        db.retrain(1);
    }
    doomed.run("SELECT enn_opinion('good', 'm')");
    let folder = cache_folder(&cluster, &mut doomed);
    assert_eq!(files(&folder).len(), 1);
    other.run(&format!("DROP DATABASE {} WITH (FORCE)", doomed.name));
    other.run("SELECT enn_opinion('good', 'm')");
    assert!(!folder.exists());
}

#[test]
fn a_terminated_training_leaves_no_file() {
    let cluster = Cluster::start("");
    let mut db = cluster.database();
    db.add_task();
    let mut trainer = db.session();
    let running = thread::spawn(move || trainer.client.batch_execute(&training("m", ENDLESS)));
    let pid = training_backend(&mut db);
    let scratch = cluster.data().join(ROOT).join("scratch");
    assert!(!files(&scratch).is_empty());
    db.holds(&format!("SELECT pg_terminate_backend({pid}, 60000)"));
    assert!(running.join().unwrap().is_err());
    assert_eq!(files(&scratch), BTreeSet::new());
}

#[test]
fn a_terminated_export_leaves_its_folder_empty() {
    let mut db = Db::new();
    // The export may finish before the signal arrives. It is then whole, and is tried again.
    eventually("an export is terminated while it writes", || {
        let folder = crate::harness::server_folder();
        let mut exporter = db.session();
        let pid = exporter.pid();
        let sql = format!("SELECT enn_export('sentiment', '{}')", folder.display());
        let running = thread::spawn(move || exporter.client.batch_execute(&sql).map(|()| exporter));
        while files(&folder).is_empty() && !running.is_finished() {
            thread::yield_now();
        }
        db.run(&format!("SELECT pg_terminate_backend({pid}, 60000)"));
        drop(running.join().unwrap());
        let left = files(&folder);
        assert!(left.is_empty() || folder.join("pg_enn/manifest.json").exists(), "{left:?}");
        fs::remove_dir_all(&folder).unwrap();
        left.is_empty()
    });
}
