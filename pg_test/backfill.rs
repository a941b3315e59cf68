//! `enn_backfill`.

use std::thread;

use crate::harness::{Db, eventually};

const BACKFILL: &str = "CALL enn_backfill('inbox', 'body', 'op', batch_size => 50)";
const VERSIONS: &str = "SELECT enn_version(op), count(*) FROM inbox GROUP BY 1 ORDER BY 1";

fn inbox() -> Db {
    let mut db = Db::with_model();
    db.run("CREATE TABLE inbox AS SELECT id, text AS body, NULL::opinion AS op FROM labeled");
    db
}

#[test]
fn missing_and_stale_rows_are_scored_and_others_left_alone() {
    let mut db = inbox();
    db.run(
        "INSERT INTO inbox VALUES (0, NULL, NULL), (-1, 'good', enn_opinion_from_alpha('{1,1}'))",
    );
    db.run(BACKFILL);
    assert_eq!(db.rows(VERSIONS), ["1|401", "|1"]);
    db.holds("SELECT bool_and(op = enn_opinion(body)) FROM inbox");

    db.retrain(1);
    db.run("UPDATE inbox SET op = enn_opinion(body) WHERE id > 100");
    db.notices();
    db.run(BACKFILL);
    assert_eq!(db.notices(), "scored 101 rows of public.inbox with version 2 of model \"m\"");
    assert_eq!(db.rows(VERSIONS), ["2|401", "|1"]);
}

#[test]
fn a_failed_backfill_keeps_its_batches_and_resumes() {
    let mut db = inbox();
    db.run("ALTER TABLE inbox ADD CONSTRAINT obstacle CHECK (id <> 220 OR op IS NULL)");
    db.fails(BACKFILL, "23514", "obstacle");
    assert_eq!(db.rows(VERSIONS), ["1|200", "|200"]);
    db.run("ALTER TABLE inbox DROP CONSTRAINT obstacle");
    db.run(BACKFILL);
    assert!(db.notices().contains("scored 200 rows"));
    assert_eq!(db.rows(VERSIONS), ["1|400"]);
}

#[test]
fn inside_a_transaction_it_commits_nothing() {
    let mut db = inbox();
    db.run(&format!("BEGIN; {BACKFILL}"));
    assert_eq!(db.rows(VERSIONS), ["1|400"]);
    db.run("ROLLBACK");
    assert_eq!(db.rows(VERSIONS), ["|400"]);
}

#[test]
fn locked_rows_are_passed_over_without_waiting() {
    let mut db = inbox();
    let mut writer = db.session();
    writer.run("BEGIN; UPDATE inbox SET body = 'awful' WHERE id = 2");
    db.run(BACKFILL);
    assert!(db.notices().contains("passed over 1 rows"));
    writer.run("COMMIT");
    db.run(BACKFILL);
    db.holds("SELECT op = enn_opinion('awful') FROM inbox WHERE id = 2");
}

#[test]
fn partitions_of_many_pages_are_covered() {
    let mut db = Db::with_model();
    db.run(
        "CREATE TABLE inbox (id int, body text, op opinion, ballast text) PARTITION BY RANGE (id);
         CREATE TABLE small PARTITION OF inbox FOR VALUES FROM (0) TO (10);
         CREATE TABLE large PARTITION OF inbox DEFAULT WITH (fillfactor = 10);
         INSERT INTO inbox SELECT id + 400 * n, text, NULL, repeat('x', 900)
         FROM labeled, generate_series(0, 2) AS n",
    );
    db.run(BACKFILL);
    assert_eq!(db.text("SELECT count(*) FROM inbox WHERE op = enn_opinion(body)"), "1200");
}

#[test]
fn bad_arguments_are_named() {
    let mut db = inbox();
    db.run("CREATE VIEW seen AS TABLE inbox");
    db.fails("CALL enn_backfill('inbox', 'bdy', 'op')", "42703", "\"bdy\"");
    db.fails("CALL enn_backfill('inbox', 'body', 'id')", "42804", "not opinion");
    db.fails("CALL enn_backfill('inbox', 'body', 'op', batch_size => 0)", "22023", "batch_size");
    db.fails("CALL enn_backfill('inbox', 'body', NULL)", "22004", "opinion_column");
    db.fails("CALL enn_backfill('seen', 'body', 'op')", "42809", "public.seen");
}

#[test]
fn an_opinion_of_a_namesake_in_another_database_is_stale() {
    let mut db = inbox();
    db.run(BACKFILL);
    db.run(
        r#"UPDATE inbox SET op = (op::jsonb || '{"fingerprint": "00000000000000ff"}')::text::opinion
           WHERE id <= 7"#,
    );
    db.run(BACKFILL);
    assert!(db.notices().contains("scored 7 rows"));
    db.holds("SELECT bool_and(op = enn_opinion(body)) FROM inbox");
}

#[test]
fn with_no_model_named_it_uses_the_columns_own_and_never_guesses() {
    let mut db = inbox();
    let makers = "SELECT enn_model(op), count(*) FROM inbox GROUP BY 1 ORDER BY 1";
    db.run(
        "UPDATE inbox SET op = enn_opinion(body) WHERE id = 300; SET enn.model = sentiment_fast",
    );
    db.run(BACKFILL);
    assert_eq!(db.rows(makers), ["m|400"]);

    db.run("UPDATE inbox SET op = enn_opinion(body) WHERE id = 300");
    db.fails(BACKFILL, "42P08", r#""m" and "sentiment_fast""#);
    assert_eq!(db.rows(makers), ["m|399", "sentiment_fast|1"]);

    let trigger = |name: &str, arguments: &str| {
        format!(
            "CREATE TRIGGER {name} BEFORE INSERT ON inbox
             FOR EACH ROW EXECUTE FUNCTION enn_score_missing({arguments})"
        )
    };
    db.run("ALTER TABLE inbox ADD mood opinion; UPDATE inbox SET op = NULL");
    db.run(&trigger("own", "body, op, m"));
    db.run(&trigger("of_another_column", "body, mood, sentiment_fast"));
    db.run(BACKFILL);
    assert_eq!(db.rows(makers), ["m|400"]);

    db.run(&trigger("rival", "body, op, sentiment_fast"));
    db.fails(BACKFILL, "42P08", "triggers");
    db.run("CALL enn_backfill('inbox', 'body', 'op', 'sentiment_fast')");
    assert_eq!(db.rows(makers), ["sentiment_fast|400"]);
}

#[test]
fn rows_that_move_while_it_runs_are_reached() {
    let mut db = inbox();
    db.run(
        "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
         CREATE TRIGGER pause AFTER UPDATE OF op ON inbox FOR EACH STATEMENT EXECUTE FUNCTION pause();
         SELECT pg_advisory_lock(1)",
    );
    let mut job = db.session();
    let waits = format!("SELECT cardinality(pg_blocking_pids({})) > 0", job.pid());
    let running = thread::spawn(move || {
        job.run("CALL enn_backfill('inbox', 'body', 'op', 'm', 50)");
        job.notices()
    });
    eventually("the first batch is written", || db.value(&waits));
    db.run("UPDATE inbox SET body = body || ' awful' WHERE id > 200");
    db.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(
        running.join().unwrap(),
        "scored 400 rows of public.inbox with version 1 of model \"m\""
    );
    db.holds("SELECT bool_and(op IS NOT DISTINCT FROM enn_opinion(body)) FROM inbox");
}

/// Counts the partitions in the plans of a backfill, which measures its work with no clock.
fn partitions_planned(method: &str, partitions: usize, grant_on: &str) -> usize {
    let mut db = Db::new();
    let role = db.role("etl", "");
    db.run(&format!(
        "CREATE TABLE inbox (id int, body text, op opinion) PARTITION BY {method} (id)"
    ));
    for part in 0..partitions {
        let bounds = match method {
            "HASH" => format!("WITH (MODULUS {partitions}, REMAINDER {part})"),
            _ => format!("FROM ({}) TO ({})", 10 * part, 10 * part + 10),
        };
        db.run(&format!("CREATE TABLE part_{part} PARTITION OF inbox FOR VALUES {bounds}"));
    }
    db.run(&format!(
        "INSERT INTO inbox SELECT id, 'good food ' || id FROM generate_series(0, 10 * {partitions} - 1) AS id;
         GRANT SELECT, UPDATE ON {grant_on} TO {role};
         LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_level = notice;
         SET auto_explain.log_nested_statements = on; SET ROLE {role}"
    ));
    db.run("CALL enn_backfill('inbox', 'body', 'op', 'sentiment_fast')");
    let scans = db.notices().matches(" on part_").count();
    db.holds("SELECT count(*) = count(op) FROM inbox");
    scans
}

#[test]
fn its_work_grows_linearly_with_the_partitions() {
    for (method, grant_on) in [("HASH", "ALL TABLES IN SCHEMA public"), ("RANGE", "inbox")] {
        let [few, many] =
            [4, 32].map(|partitions| partitions_planned(method, partitions, grant_on));
        assert!(few > 0 && many == 8 * few, "{method}: {few} and {many}");
    }
}

#[test]
fn the_policies_and_statement_triggers_of_a_partitioned_table_hold() {
    let mut db = Db::new();
    let role = db.role("etl", "");
    db.run(&format!(
        "CREATE TABLE inbox (id int, body text, op opinion) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF inbox FOR VALUES FROM (0) TO (10);
         CREATE TABLE rest PARTITION OF inbox DEFAULT;
         INSERT INTO inbox SELECT id, 'good food' FROM generate_series(1, 20) AS id;
         GRANT ALL ON inbox, low, rest TO {role};
         ALTER TABLE inbox ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON inbox USING (id % 2 = 0)"
    ));
    let backfill = "CALL enn_backfill('inbox', 'body', 'op', 'sentiment_fast')";
    db.session_as(&role).run(backfill);
    db.holds("SELECT bool_and((op IS NOT NULL) = (id % 2 = 0)) FROM inbox");

    db.run(
        "ALTER TABLE inbox DISABLE ROW LEVEL SECURITY;
         CREATE FUNCTION freeze_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'frozen'; END $$;
         CREATE TRIGGER frozen BEFORE UPDATE ON inbox FOR EACH STATEMENT EXECUTE FUNCTION freeze_it()",
    );
    db.fails(backfill, "P0001", "frozen");
}
