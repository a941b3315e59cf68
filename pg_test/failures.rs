//! Cancels, crashes, full disks and damaged caches.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::harness::{Cluster, Db, eventually, succeed, training};
use crate::lifecycle::CACHE;
use crate::training::{ENDLESS, training_backend};

const OPINIONS: &str = "SELECT enn_opinion(text, 'm') FROM labeled ORDER BY id";

/// Long texts, for the real encoder.
const LONG: &str = "CREATE TABLE long AS
    SELECT repeat(text || ' ', 30) || n AS text, label FROM labeled, generate_series(1, 50) AS n";

/// The best of three, so that a busy machine does not fail it.
#[track_caller]
fn assert_within_a_second(what: &str, mut delay: impl FnMut() -> Duration) {
    assert!((0..3).any(|_| delay() < Duration::from_secs(1)), "slow to stop: {what}");
}

#[test]
fn a_timeout_stops_scoring_within_a_second() {
    let mut db = Db::with_task();
    db.run(LONG);
    for query in [
        "SELECT sum(vacuity(text)) FROM long",
        "SELECT enn_opinions(array_agg(text)) FROM long",
        "SELECT prevalence_posterior(text) FROM long",
        "SET LOCAL enn.precision = f32; SELECT enn_evaluate('sentiment', 'long')",
    ] {
        assert_within_a_second(query, || {
            let (start, timeout) = (Instant::now(), Duration::from_secs(1));
            db.fails(&format!("SET LOCAL statement_timeout = '1s'; {query}"), "57014", "timeout");
            start.elapsed() - timeout
        });
    }
    assert_eq!(db.text("SELECT enn_model(enn_opinion('good'))"), "sentiment");
}

#[test]
fn a_cancel_or_a_timeout_stops_training_within_a_second() {
    let mut db = Db::with_model();
    db.run(LONG);
    let before = db.text(OPINIONS);
    let call = "CALL train_enn('m', 'long')";
    assert_within_a_second("a cancel", || {
        let mut trainer = db.session();
        let running = thread::spawn(move || trainer.fails(call, "57014", "user request"));
        let pid = training_backend(&mut db);
        let start = Instant::now();
        db.run(&format!("SELECT pg_cancel_backend({pid})"));
        running.join().unwrap();
        start.elapsed()
    });
    db.run("SET statement_timeout = '2s'");
    assert_within_a_second("a timeout", || {
        let start = Instant::now();
        db.fails(call, "57014", "timeout");
        start.elapsed() - Duration::from_secs(2)
    });
    db.run("RESET statement_timeout");
    assert_eq!(db.text(OPINIONS), before);
    assert_eq!(db.text("SELECT DISTINCT status FROM enn.runs WHERE id > 1"), "interrupted");
}

/// Signals a backend in the middle of a training. Returns a connection made afterwards.
fn kill_a_training(cluster: &Cluster, signal: &str) -> Db {
    let mut db = cluster.database();
    db.add_task();
    db.retrain(1);
    let before = db.text(OPINIONS);
    let mut trainer = db.session();
    let running = thread::spawn(move || trainer.client.batch_execute(&training("m", ENDLESS)));
    let pid = training_backend(&mut db);
    succeed(cluster.command("sh").args(["-c", &format!("kill -{signal} {pid}")]));
    assert!(running.join().unwrap().is_err());
    if signal == "KILL" {
        eventually("the server has recovered", || {
            cluster.log().matches("ready to accept").count() == 2
        });
    }

    let mut db = db.session();
    let statuses = "SELECT status FROM enn.runs ORDER BY id";
    eventually("the run is seen to have ended", || {
        db.rows(statuses) == ["succeeded", "interrupted"]
    });
    assert_eq!(db.text(OPINIONS), before);
    db
}

#[test]
fn a_killed_training_leaves_the_old_version_serving() {
    let cluster = Cluster::start("");
    kill_a_training(&cluster, "KILL").retrain(2);
}

#[test]
fn a_terminated_training_does_not_restart_the_server() {
    let cluster = Cluster::start("");
    kill_a_training(&cluster, "TERM").retrain(2);
    assert!(!cluster.log().contains("reinitializing"), "{}", cluster.log());
}

/// A limit on the size of a backend's files stands in for a full disk: its writes fail part way,
/// and it needs no right to mount anything. The WAL's segments fit under the limit.
#[test]
fn a_full_disk_loses_nothing_and_leaves_the_old_version_serving() {
    let cluster = Cluster::start("");
    let mut db = cluster.database();
    db.add_task();
    db.retrain(1);
    db.run(LONG);
    db.run("CREATE VIEW few AS TABLE labeled LIMIT 20");
    let before = db.text(OPINIONS);
    let mut cramped = db.session();
    succeed(cluster.command("prlimit").args([
        "--fsize=2000000",
        "--pid",
        &cramped.pid().to_string(),
    ]));

    cramped.fails("CALL train_enn('m', 'long')", "58030", "temporary file");
    // PostgreSQL 15 takes a short write for a full disk. Later ones retry, and meet the limit.
    let is_15 = db.text("SHOW server_version_num").starts_with("15");
    cramped.fails(
        r#"CALL train_enn('m', 'few', options => '{"epochs": 0.1}')"#,
        if is_15 { "53100" } else { "XX000" },
        "could not extend",
    );
    assert_eq!(
        db.rows("SELECT status FROM enn.runs ORDER BY id"),
        ["succeeded", "failed", "failed"]
    );
    assert_eq!(db.text("SELECT count(*) FROM enn.file"), "6");
    assert_eq!(cramped.text(OPINIONS), before);

    let built_in = "SELECT enn_opinion('a fine hotel')";
    assert_eq!(cramped.text(built_in), db.text(built_in));
    assert!(cramped.notices().contains("could not write the model cache"));
    db.retrain(2);
}

#[test]
fn a_damaged_or_deleted_cache_is_rebuilt() {
    let mut db = Db::with_model();
    let before = db.text(OPINIONS);
    let folder = Cluster::shared().data().join(db.text(&format!("SELECT {CACHE}")));
    let file: PathBuf = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let intact = fs::read(&file).unwrap();
    let mut flipped = intact.clone();
    flipped[intact.len() / 2] ^= 1;
    let overwrite = |content: &[u8]| {
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        fs::write(&file, content).unwrap();
    };
    let damages: [&dyn Fn(); 5] = [
        &|| overwrite(&flipped),
        &|| overwrite(&intact[..100]),
        &|| overwrite(b""),
        &|| fs::remove_file(&file).unwrap(),
        &|| fs::remove_dir_all(&folder).unwrap(),
    ];
    for damage in damages {
        damage();
        assert_eq!(db.text(OPINIONS), before, "in a connection that had it mapped");
        // That connection has no need to replace a file that was only deleted.
        db.session().run(OPINIONS);
        damage();
        assert_eq!(db.session().text(OPINIONS), before, "in a new connection");
        assert!(fs::read(&file).unwrap() == intact);
    }
}

#[test]
fn a_damaged_catalog_is_an_error_and_never_a_wrong_opinion() {
    let mut db = Db::with_model();
    db.run("UPDATE enn.file_chunk SET content = overlay(content PLACING 'x' FROM 9)");
    db.session().fails(OPINIONS, "22000", "SHA-256");
    db.run("UPDATE enn.version_entry SET manifest = replace(manifest, 'negative', 'neutral')");
    db.session().fails(OPINIONS, "XX001", "was altered");
    db.run("SELECT enn_drop_model('m')");
}
