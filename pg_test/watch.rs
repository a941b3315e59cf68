//! `enn_watch`: what it keeps true, and what rights it has.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::{Cluster, Db, eventually, succeed};

pub const WATCH: &str = "CALL enn_watch('inbox', 'body', 'op', 'm')";
pub const WORKER: &str = "SELECT pid FROM pg_stat_activity
                          WHERE backend_type = 'pg_enn watcher' AND datname = current_database()";
pub const IS_CURRENT: &str =
    "SELECT bool_and(op IS NOT DISTINCT FROM enn_opinion(body, 'm')) FROM inbox";

/// Trains and deploys a version of `m` that is unlike those of other seeds.
pub fn training(seed: u32) -> String {
    format!(
        r#"CALL train_enn('m', 'labeled', backbone => 'ngrams', options => '{{"seed": {seed}, "deploy": "always"}}')"#
    )
}

/// Adds the model `m`, and the table `inbox` with 400 rows that have no opinion.
pub fn with_inbox(mut db: Db) -> Db {
    db.add_task();
    db.run(&training(1));
    db.run(
        "CREATE TABLE inbox AS SELECT id, text AS body, NULL::opinion AS op, 0 AS views FROM labeled;
         ALTER TABLE inbox ADD PRIMARY KEY (id)",
    );
    db
}

/// Waits for a condition. It does not read `enn.watches`, since that would start a worker.
#[track_caller]
pub fn until(db: &mut Db, condition: &str) {
    eventually(condition, || db.text(condition) == "t");
}

#[track_caller]
pub fn until_error(db: &mut Db, words: &str) {
    eventually(words, || db.text("SELECT last_error FROM enn.watches").contains(words));
}

pub fn until_idle(db: &mut Db) {
    until(db, &format!("SELECT NOT EXISTS ({WORKER})"));
}

#[test]
fn it_scores_old_and_new_rows_and_an_edit_clears_the_opinion_at_once() {
    let mut db = with_inbox(Db::new());
    db.run(WATCH);
    until(&mut db, IS_CURRENT);
    let shown = "SELECT target, opinion_column, model, pending, last_scored_at <= now(), last_error FROM enn.watches";
    assert_eq!(db.text(shown), "inbox|op|m|0|t|");

    for (change, has_opinion) in [
        ("INSERT INTO inbox VALUES (401, 'good')", "f"),
        ("INSERT INTO inbox VALUES (402, NULL)", "f"),
        ("INSERT INTO inbox VALUES (403, 'good', enn_opinion('good', 'm'))", "t"),
        ("INSERT INTO inbox VALUES (404, 'good', enn_opinion('good', 'sentiment_fast'))", "f"),
        ("UPDATE inbox SET body = 'awful' WHERE id = 2", "f"),
        ("UPDATE inbox SET body = NULL WHERE id = 4", "f"),
        ("UPDATE inbox SET body = 'rude', op = enn_opinion(body, 'm') WHERE id = 6", "f"),
        ("UPDATE inbox SET op = enn_opinion_from_alpha('{1,1}') WHERE id = 8", "f"),
        ("UPDATE inbox SET views = 1, body = body || '' WHERE id = 10", "t"),
    ] {
        assert_eq!(db.text(&format!("{change} RETURNING op IS NOT NULL")), has_opinion, "{change}");
    }
    until(&mut db, IS_CURRENT);

    db.run("CALL enn_unwatch('inbox', 'op')");
    db.holds("UPDATE inbox SET body = 'cold' WHERE id = 12 RETURNING op IS NOT NULL");
    assert_eq!(
        db.text("TABLE enn.watches; SELECT indexname FROM pg_indexes WHERE tablename = 'inbox'"),
        "inbox_pkey"
    );
    db.fails("CALL enn_unwatch('inbox', 'op')", "42704", "not watched");
}

#[test]
fn it_exits_when_idle_and_a_write_or_a_deployment_brings_it_back_with_no_scan() {
    let mut db = with_inbox(Db::new());
    db.run(WATCH);
    until(&mut db, IS_CURRENT);
    until_idle(&mut db);
    let scans = "SELECT pg_stat_force_next_flush(); SELECT 1";
    let read = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'inbox'";
    db.run(scans);
    let before = db.text(read);

    db.run("SET enable_seqscan = off; INSERT INTO inbox VALUES (401, 'good')");
    until(&mut db, "SELECT op IS NOT NULL FROM inbox WHERE id = 401");
    assert_eq!(db.text("RESET enable_seqscan; SELECT pending FROM enn.watches"), "0");
    until_idle(&mut db);
    db.run(scans);
    assert_eq!(db.text(read), before);

    db.run(&training(2));
    until(&mut db, IS_CURRENT);
}

#[test]
fn a_new_calibration_is_converted_and_a_late_writers_old_opinion_is_replaced() {
    let mut db = with_inbox(Db::new());
    // Scoring would not give this row the opinion that it has.
    db.run("UPDATE inbox SET op = enn_opinion('awful rude', 'm') WHERE id = 2");
    db.run(WATCH);
    let mut late = db.session();
    late.run("BEGIN; INSERT INTO inbox VALUES (401, 'good', enn_opinion('good', 'm'))");
    db.run("CALL enn_calibrate('m', 'labeled', 'shop')");
    let are_new = "SELECT bool_and(enn_version(op) IS NOT DISTINCT FROM 2) FROM inbox";
    until(&mut db, are_new);
    assert_eq!(db.text("SELECT enn_label(op) FROM inbox WHERE id = 2"), "negative");
    late.run("COMMIT");
    until(&mut db, are_new);
}

#[test]
fn it_serves_partitions_several_texts_and_several_columns() {
    let mut db = with_inbox(Db::new());
    db.run(
        r#"CREATE TABLE "Mail" (id int, "Title" text, body text NOT NULL, op opinion, mood opinion) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF "Mail" FOR VALUES FROM (0) TO (10);
           CALL enn_watch('"Mail"', 'Title, body', 'op', 'm');
           CALL enn_watch('"Mail"', 'body', 'mood', 'sentiment_fast');
           CREATE TABLE high (mood opinion, op opinion, body text NOT NULL, "Title" text, id int);
           ALTER TABLE "Mail" ATTACH PARTITION high DEFAULT;
           INSERT INTO "Mail" SELECT id, nullif('kind', CASE WHEN id % 3 = 0 THEN 'kind' END), text FROM labeled LIMIT 20"#,
    );
    let are_current = r#"SELECT bool_and((op, mood) IS NOT DISTINCT FROM
        (enn_opinion(concat_ws(E'\n', "Title", body), 'm'), enn_opinion(body, 'sentiment_fast'))) FROM "Mail""#;
    until(&mut db, are_current);
    db.holds(r#"UPDATE high SET "Title" = 'awful' WHERE id = 15 RETURNING op IS NULL AND mood IS NOT NULL"#);
    db.holds(r#"UPDATE "Mail" SET id = 99, body = 'cold' WHERE id = 2 RETURNING op IS NULL AND mood IS NULL"#);
    until(&mut db, are_current);
    db.fails("CALL enn_watch('low', 'body', 'op', 'm')", "55006", "watched through");

    db.fails(r#"CALL enn_backfill('"Mail"', 'body', 'mood', 'm')"#, "55006", "enn_watch");
    db.run(r#"CALL enn_watch('"Mail"', 'body', 'mood', 'm')"#);
    until(&mut db, r#"SELECT bool_and(mood = enn_opinion(body, 'm')) FROM "Mail""#);
    assert_eq!(
        db.rows("SELECT opinion_column, model FROM enn.watches ORDER BY 1"),
        ["mood|m", "op|m"]
    );
}

#[test]
fn an_array_of_opinions_is_scored_cleared_and_converted() {
    let mut db = with_inbox(Db::new());
    db.run(
        "ALTER TABLE inbox ADD ops opinion[];
         UPDATE inbox SET ops = CASE id WHEN 1 THEN enn_opinions('{good, awful}', 'm')
                                        WHEN 2 THEN enn_opinions('{good, NULL}', 'm')
                                        WHEN 3 THEN '{}'
                                        WHEN 4 THEN enn_opinions('{good}', 'm') || enn_opinion('', 'sentiment_fast') END",
    );
    db.fails("CALL enn_watch('inbox', 'body', 'ops')", "42P08", "\"sentiment_fast\"");
    db.run("CALL enn_watch('inbox', 'body', 'ops', 'm')");
    let are_current = "SELECT bool_and(ops IS NOT DISTINCT FROM enn_opinions(
                           CASE id WHEN 1 THEN '{good, awful}' ELSE ARRAY[body] END, 'm')) FROM inbox";
    until(&mut db, are_current);
    db.holds("UPDATE inbox SET body = 'cold' WHERE id = 6 RETURNING ops IS NULL");
    db.holds("UPDATE inbox SET ops = ops || ops WHERE id = 7 RETURNING ops IS NULL");
    db.run("CALL enn_calibrate('m', 'labeled', 'shop')");
    until(&mut db, are_current);
}

#[test]
fn what_cannot_be_watched_is_refused() {
    let mut db = with_inbox(Db::new());
    db.run(
        "CREATE VIEW seen AS TABLE inbox; CREATE TEMP TABLE brief (LIKE inbox);
         CREATE TABLE parent (LIKE inbox); CREATE TABLE child () INHERITS (parent);
         CREATE TABLE required (body text, op opinion NOT NULL);
         CREATE TABLE derived (raw text, body text GENERATED ALWAYS AS (lower(raw)) STORED, op opinion);
         CREATE TRIGGER score BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION enn_score(body, op)",
    );
    for (table, code, words) in [
        ("seen", "42809", "public.seen"),
        ("brief", "0A000", "temporary"),
        ("parent", "0A000", "children"),
        ("required", "0A000", "cannot be NULL"),
        ("derived", "0A000", "generated"),
        ("inbox", "0A000", "a trigger already"),
    ] {
        db.fails(&WATCH.replace("inbox", table), code, words);
    }
    db.fails("CALL enn_watch('child', 'body', 'op', 'none')", "42704", "\"none\"");
    db.fails("CALL enn_watch('child', 'id', 'op')", "42804", "not text");
    assert_eq!(db.text("TABLE enn.watches"), "");
}

#[test]
fn under_writers_deployments_and_a_kill_no_opinion_is_ever_of_an_older_text() {
    let cluster = Cluster::start("");
    let mut db = with_inbox(cluster.database());
    db.run(&training(2));
    db.run(WATCH);
    let (is_over, name) = (AtomicBool::new(false), db.name.clone());
    // Runs statements until the end, and gives all their rows. The kill costs it its connection.
    let repeat = |seed: u64, statement: fn(&mut ChaCha8Rng) -> String| {
        let (mut random, mut rows) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
        while !is_over.load(Relaxed) {
            let Ok(mut db) = Db::connect(cluster.folder(), &name, "postgres") else { continue };
            while let Some(more) =
                db.try_rows(&statement(&mut random)).ok().filter(|_| !is_over.load(Relaxed))
            {
                rows.extend(more);
                thread::sleep(std::time::Duration::from_millis(5));
            }
        }
        rows
    };
    let write = |random: &mut ChaCha8Rng| {
        let (id, text) = (random.random_range(1..800), random.random_range(1..400));
        let change = ["body = excluded.body", "views = inbox.views + 1"][random.random_range(0..2)];
        format!(
            "INSERT INTO inbox SELECT {id}, text FROM labeled WHERE id = {text} ON CONFLICT (id) DO UPDATE SET {change}"
        )
    };
    let read = |_: &mut ChaCha8Rng| {
        "SELECT count(*) FROM inbox WHERE op <> enn_opinion(body, 'm', enn_version(op))".to_owned()
    };
    /// Ends the other threads, even if this one fails.
    struct End<'a>(&'a AtomicBool);
    impl Drop for End<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let wrong_rows = thread::scope(|scope| {
        let _end = End(&is_over);
        for seed in 1..=2 {
            scope.spawn(move || repeat(seed, write));
        }
        let reader = scope.spawn(|| repeat(0, read));
        for version in [1, 2, 1, 2] {
            db.run(&format!("SELECT enn_deploy('m', {version})"));
            until(
                &mut db,
                &format!("SELECT count(*) > 200 FROM inbox WHERE enn_version(op) = {version}"),
            );
            if version == 1 {
                let worker = db.rows(WORKER).remove(0);
                succeed(cluster.command("sh").args(["-c", &format!("kill -9 {worker}")]));
                eventually("the server has ended this session", || db.try_rows("SELECT").is_err());
                eventually("the server is back", || {
                    Db::connect(cluster.folder(), &name, "postgres").is_ok()
                });
                db = cluster.connect(&name);
            }
        }
        is_over.store(true, Relaxed);
        reader.join().unwrap()
    });
    assert!(
        !wrong_rows.is_empty() && wrong_rows.iter().all(|count| count == "0"),
        "{wrong_rows:?}"
    );
    until(&mut db, IS_CURRENT);
    db.holds("SELECT count(*) > 400 FROM inbox");
}

#[test]
fn a_watch_gives_no_role_a_right_that_it_lacks() {
    let mut db = with_inbox(Db::new());
    let (owner, writer) = (db.role("owner", ""), db.role("writer", ""));
    db.run(&format!(
        "GRANT CREATE ON SCHEMA public TO {owner}; ALTER TABLE inbox OWNER TO {owner};
         GRANT ALL ON inbox TO {writer}; SELECT enn_revoke('m', 'public')"
    ));
    let (mut as_owner, mut as_writer) = (db.session_as(&owner), db.session_as(&writer));
    as_writer.fails(WATCH, "42501", "must be owner");
    as_owner.fails(WATCH, "42501", "enn_grant");

    // A superuser asks, and the owner's triggers still run with the owner's rights alone.
    as_owner.run(
        "CREATE TABLE seen (role text, path text);
         CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
             BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN insufficient_privilege THEN END;
             INSERT INTO public.seen VALUES (current_user, current_setting('search_path'));
             RETURN NEW;
         END $$;
         CREATE TRIGGER at_once BEFORE UPDATE ON inbox FOR EACH ROW EXECUTE FUNCTION look();
         CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON inbox INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION look()",
    );
    db.run(WATCH);
    until(&mut db, IS_CURRENT);
    assert_eq!(
        db.text("SELECT role, path, count(*) FROM seen GROUP BY 1, 2"),
        format!("{owner}|pg_catalog, pg_temp|800")
    );
    as_writer.fails("CALL enn_unwatch('inbox', 'op')", "42501", "must be owner");

    db.run(&format!("SELECT enn_grant('m', '{owner}')"));
    as_owner.run(WATCH);
    db.run(&format!("SELECT enn_revoke('m', '{owner}')"));
    as_writer.run("INSERT INTO inbox VALUES (401, 'good')");
    until(&mut db, "SELECT coalesce(last_error ~ 'enn_grant', false) FROM enn.watch_entry");
    assert_eq!(as_owner.text("SELECT pending, last_error ~ 'enn_grant' FROM enn.watches"), "1|t");
    let stranger = db.role("stranger", "");
    assert_eq!(
        db.session_as(&stranger).text("SELECT pending, last_error FROM enn.watches"),
        "|the table's owner can see what is wrong"
    );
    db.run(&format!("SELECT enn_grant('m', '{owner}')"));
    until(&mut db, IS_CURRENT);
    until(&mut db, "SELECT last_error IS NULL FROM enn.watches");

    db.run(&format!("DELETE FROM enn.watch_entry; ALTER DATABASE {} OWNER TO {writer}", db.name));
    let restored = "INSERT INTO enn.watch_entry VALUES ('w', 'public.inbox', 'op', 'm', 'postgres') RETURNING role";
    assert_eq!(as_writer.text(restored), writer);
}
