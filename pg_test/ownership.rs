//! A model belongs to a role, whatever becomes of the role's name.

use std::process::Command;
use std::thread;

use crate::harness::{Cluster, Db, eventually, server_folder, succeed, training};

const OWNER: &str = "SELECT owner FROM enn.models WHERE name = 'm'";

/// A database in which a new role has trained the model `m`, and that role's name.
fn owned_model() -> (Db, String) {
    let mut db = Db::with_task();
    let ann = db.trainer("ann");
    db.session_as(&ann).run(&training("m", ""));
    (db, ann)
}

#[test]
fn a_renamed_owner_keeps_the_model_and_a_namesake_gets_nothing() {
    let (mut db, ann) = owned_model();
    db.run(&format!("ALTER ROLE {ann} RENAME TO {ann}_2; CREATE ROLE {ann} LOGIN"));
    assert_eq!(db.text(OWNER), format!("{ann}_2"));
    assert_eq!(db.text("SELECT DISTINCT pg_typeof(owner) FROM enn.models"), "text");
    db.session_as(&ann).fails("SELECT enn_drop_model('m')", "42501", "must be owner");
    assert_eq!(db.session_as(&format!("{ann}_2")).text("SELECT enn_deploy('m', 1)"), "1");
}

#[test]
fn the_model_of_a_dropped_role_serves_on_and_a_superuser_can_give_it_away() {
    let (mut db, ann) = owned_model();
    db.run(&format!("DROP ROLE {ann}; CREATE ROLE {ann} LOGIN"));
    let mut namesake = db.session_as(&ann);
    namesake.fails("SELECT enn_drop_model('m')", "42501", "Its owner was dropped");
    assert_eq!(namesake.text("SELECT enn_label(enn_opinion('good kind', 'm'))"), "positive");
    db.run(&format!("SELECT enn_set_owner('m', '{ann}')"));
    namesake.run("SELECT enn_drop_model('m')");
}

#[test]
fn a_dump_names_the_owner_as_it_is_now_and_restores_without_it() {
    let (mut db, ann) = owned_model();
    db.run(&format!("ALTER ROLE {ann} RENAME TO {ann}_2"));
    let dump = server_folder().join("dump.sql");
    succeed(Cluster::shared().command("pg_dump").args(["-d", &db.name, "-f"]).arg(&dump));

    let target = Cluster::start("");
    let mut restored = target.empty_database("");
    let mut psql = Command::new("psql");
    psql.env("PGHOST", target.folder()).args(["-X", "-v", "ON_ERROR_STOP=1", "-d", &restored.name]);
    succeed(psql.arg("-f").arg(&dump));
    let opinion = "SELECT enn_opinion('good kind', 'm')";
    assert_eq!(restored.text(opinion), db.text(opinion));
    assert_eq!(restored.text(OWNER), format!("{ann}_2"));

    restored.run(&format!("CREATE ROLE {ann} LOGIN; CREATE ROLE {ann}_2 LOGIN"));
    restored.session_as(&ann).fails("SELECT enn_drop_model('m')", "42501", "must be owner");
    restored.session_as(&format!("{ann}_2")).run("SELECT enn_drop_model('m')");
}

#[test]
fn a_stranger_cannot_copy_or_export_a_model_while_it_is_dropped() {
    let folder = server_folder();
    // The statement takes its snapshot, and then waits in its argument until the drop is over.
    let name = "'m' || pg_advisory_xact_lock(1)::text";
    for sql in [
        format!("CALL enn_calibrate('mine', 'labeled', 'shop', from_model => {name})"),
        format!("SELECT enn_export({name}, '{}')", folder.display()),
    ] {
        let mut db = Db::with_model();
        let role = db.role("stranger", "IN ROLE enn_trainer, pg_write_server_files");
        let mut stranger = db.session_as(&role);
        let waits = format!("SELECT cardinality(pg_blocking_pids({})) > 0", stranger.pid());
        db.run("SELECT pg_advisory_lock(1)");
        let running = thread::spawn(move || {
            stranger.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
            stranger.fails(&sql, "42501", "must be owner");
        });
        eventually("the stranger waits", || db.value(&waits));
        db.run("SELECT enn_drop_model('m')");
        db.run("SELECT pg_advisory_unlock(1)");
        running.join().unwrap();
        assert_eq!(db.text("SELECT count(*) FROM enn.file"), "0");
    }
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}
