//! A watch through what happens to servers, tables and roles.

use std::process::Command;

use crate::harness::{Cluster, Db, eventually, server_folder, succeed};
use crate::watch::{
    IS_CURRENT, WATCH, WORKER, training, until, until_error, until_idle, with_inbox,
};

#[test]
fn it_follows_renames_and_shows_what_was_dropped() {
    let mut db = with_inbox(Db::new());
    let ann = db.role("ann", "IN ROLE postgres");
    db.session_as(&ann).run(WATCH);
    db.run(&format!(
        "ALTER ROLE {ann} RENAME TO {ann}_2; CREATE SCHEMA moved;
         ALTER TABLE inbox RENAME body TO words; ALTER TABLE inbox RENAME op TO mood;
         ALTER TABLE inbox ALTER words TYPE varchar(200);
         ALTER TABLE inbox RENAME TO mail; ALTER TABLE mail SET SCHEMA moved"
    ));
    let are_current =
        "SELECT bool_and(mood IS NOT DISTINCT FROM enn_opinion(words, 'm')) FROM moved.mail";
    until(&mut db, are_current);
    db.session().holds("UPDATE moved.mail SET words = 'awful' WHERE id = 2 RETURNING mood IS NULL");
    until(&mut db, are_current);
    assert_eq!(db.text("SELECT target, opinion_column FROM enn.watches"), "moved.mail|mood");

    db.run(&format!("DROP ROLE {ann}_2"));
    until_error(&mut db, "does not exist: call enn_watch");
    db.run("CALL enn_watch('moved.mail', 'words', 'mood'); SELECT enn_drop_model('m')");
    db.run("INSERT INTO moved.mail VALUES (401, 'good')");
    until_error(&mut db, "model \"m\" does not exist");
    db.run(&training(2));
    until(&mut db, are_current);

    db.run("ALTER TABLE moved.mail DROP words");
    db.holds("UPDATE moved.mail SET views = 1 WHERE id = 2 RETURNING mood IS NOT NULL");
    until_error(&mut db, "was dropped");
    db.run("ALTER TABLE moved.mail ADD words text; CALL enn_watch('moved.mail', 'words', 'mood')");
    assert_eq!(db.text("SELECT last_error FROM enn.watches"), "");
    db.run("DROP TABLE moved.mail");
    assert_eq!(db.text("TABLE enn.watches"), "");
    db.run("DROP EXTENSION pg_enn");
    until_idle(&mut db);
}

#[test]
fn a_row_that_fails_or_is_locked_stops_no_other_and_is_not_tried_for_ever() {
    let mut db = with_inbox(Db::new());
    db.run(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF NEW.id = 9 THEN RETURN NULL; END IF;
             IF NEW.id = 8 THEN NEW.op := NULL; RETURN NEW; END IF;
             PERFORM nextval('public.tries');
             RAISE 'row % is sacred', NEW.id;
         END $$;
         CREATE TRIGGER object BEFORE UPDATE ON inbox FOR EACH ROW WHEN (NEW.id IN (7, 8, 9))
             EXECUTE FUNCTION object()",
    );
    let mut holder = db.session();
    db.run(&format!("BEGIN; {WATCH}; COMMIT"));
    holder.run("BEGIN; SELECT FROM inbox WHERE id = 300 FOR UPDATE");
    until(&mut db, "SELECT count(op) >= 396 FROM inbox");
    holder.run("COMMIT");
    until(&mut db, "SELECT count(op) = 397 FROM inbox");
    until_idle(&mut db);
    // Halving 400 rows down to one takes ten tries.
    db.holds("SELECT last_value <= 20 FROM tries");
    assert_eq!(db.text("SELECT pending, last_error FROM enn.watches"), "3|row 7 is sacred");

    db.run("DROP TRIGGER object ON inbox");
    until(&mut db, "SELECT pending = 0 AND last_error IS NULL FROM enn.watches");
    db.holds(IS_CURRENT);
}

#[test]
fn a_revoked_right_to_the_table_shows_and_a_new_owner_ends_the_askers_rights() {
    let mut db = with_inbox(Db::new());
    let (ann, bob) = (db.role("ann", ""), db.role("bob", ""));
    db.run(&format!(
        "GRANT CREATE ON SCHEMA public TO {ann}; ALTER TABLE inbox OWNER TO {ann};
         REVOKE UPDATE ON inbox FROM {ann}; DELETE FROM inbox WHERE id > 20; SELECT enn_grant('m', 'public')"
    ));
    db.session_as(&ann).run(WATCH);
    until_error(&mut db, "permission denied for table inbox");
    db.run(&format!("ALTER TABLE inbox OWNER TO {bob}; GRANT ALL ON inbox TO {bob}"));
    until_error(&mut db, "must be owner");
    assert_eq!(db.text("SELECT count(op) FROM inbox"), "0");
}

#[test]
fn a_slow_trigger_makes_the_batches_smaller() {
    let mut db = with_inbox(Db::new());
    db.run(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM pg_sleep(0.02); NEW.views := txid_current(); RETURN NEW;
         END $$;
         CREATE TRIGGER dawdle BEFORE UPDATE ON inbox FOR EACH ROW EXECUTE FUNCTION dawdle()",
    );
    db.run(WATCH);
    until(&mut db, "SELECT count(op) > 50 FROM inbox");
    // No more than 25 rows fit in half a second.
    db.holds(
        "SELECT count(*) <= 25 FROM inbox WHERE op IS NOT NULL GROUP BY views ORDER BY views OFFSET 1 LIMIT 1",
    );
    db.run("DROP TABLE inbox");
}

#[test]
fn a_dump_carries_it_and_one_that_lacks_a_part_restores_too() {
    let mut db = with_inbox(Db::new());
    db.run("ALTER TABLE inbox DROP id; CREATE TABLE second AS TABLE inbox; CREATE TABLE gone (LIKE inbox)");
    for table in ["inbox", "second", "gone"] {
        db.run(&WATCH.replace("inbox", table));
    }
    db.run("DROP TABLE gone");
    let restored = |selection: &str, first: &str| {
        let (mut target, dump) =
            (Cluster::shared().empty_database(""), server_folder().join("dump.sql"));
        target.run(first);
        succeed(
            Cluster::shared().command("pg_dump").args([selection, "-d", &db.name, "-f"]).arg(&dump),
        );
        succeed(
            Command::new("psql")
                .args(["-X", "-v", "ON_ERROR_STOP=1", "-d", &target.name, "-f"])
                .arg(&dump),
        );
        target
    };
    let mut most = restored("--exclude-table=second", "");
    most.holds("INSERT INTO inbox VALUES ('good') RETURNING op IS NULL");
    most.run("UPDATE inbox SET body = 'awful ' || body");
    until(&mut most, IS_CURRENT);
    assert_eq!(most.text("SELECT target, pending FROM enn.watches"), "inbox|0");

    let mut alone = restored("--table=inbox", "CREATE EXTENSION pg_enn");
    until_error(&mut alone, "call enn_watch again");
    alone.run("CALL enn_watch('inbox', 'body', 'op', 'sentiment_fast')");
    until(&mut alone, "SELECT pending = 0 AND last_error IS NULL FROM enn.watches");
    alone.holds(
        "SELECT bool_and(op IS NOT DISTINCT FROM enn_opinion(body, 'sentiment_fast')) FROM inbox",
    );
}

#[test]
fn it_waits_for_a_slot_a_restart_and_a_promotion() {
    let primary = Cluster::start("max_worker_processes = 0");
    let mut db = with_inbox(primary.database());
    db.run(WATCH);
    assert!(db.notices().contains("max_worker_processes"));
    db.run("INSERT INTO inbox VALUES (401, 'good')");
    assert_eq!(
        db.text("SELECT pending, last_error ~ 'max_worker_processes' FROM enn.watches"),
        "401|t"
    );

    primary.configure("max_worker_processes = 8");
    primary.control("restart");
    let standby = primary.start_standby();
    let mut replica = standby.connect(&db.name);
    assert_eq!(replica.text("SELECT pending, last_error FROM enn.watches"), "401|");
    assert_eq!(replica.text(&format!("{IS_CURRENT}; {WORKER}")), "f");
    standby.control("promote");
    replica.run("INSERT INTO inbox VALUES (402, 'good')");
    until(&mut replica, "SELECT count(op) = 402 FROM inbox");

    let mut db = primary.connect(&db.name);
    db.run("SELECT enn_opinion('good', 'm')");
    until(&mut db, "SELECT count(op) = 401 FROM inbox");
}

#[test]
fn a_busy_worker_makes_way_for_ddl_and_for_drop_database() {
    let cluster = Cluster::start("max_worker_processes = 3");
    let mut db = cluster.database();
    db.run(
        "CREATE TABLE inbox AS SELECT 'good food ' || id AS body, NULL::opinion AS op FROM generate_series(1, 200000) AS id;
         CALL enn_watch('inbox', 'body', 'op', 'sentiment_fast')",
    );
    until(&mut db, "SELECT last_scored_at IS NOT NULL FROM enn.watch_entry");
    db.holds("ALTER TABLE inbox ADD remark text; SELECT count(op) < count(*) FROM inbox");
    db.holds("BEGIN; LOCK inbox; SELECT count(op) < count(*) FROM inbox");
    assert_eq!(db.session().text("SELECT target, pending, last_error FROM enn.watches"), "inbox||");
    db.run("COMMIT");

    let name = db.name.clone();
    drop(db);
    let mut other = cluster.connect("postgres");
    other.run("ALTER SYSTEM SET log_min_messages = debug1");
    other.run("SELECT pg_reload_conf()");
    other.run(&format!("DROP DATABASE {name}"));
    eventually("the worker has given up its slot", || {
        cluster.log().contains("unregistering background worker \"pg_enn watcher\"")
    });
}
