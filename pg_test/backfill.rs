//! `enn_backfill`.

use crate::harness::Db;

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
