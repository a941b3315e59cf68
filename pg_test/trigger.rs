//! The trigger `enn_score`.

use crate::harness::Db;

const TRIGGER: &str =
    "CREATE OR REPLACE TRIGGER score BEFORE INSERT OR UPDATE ON inbox FOR EACH ROW";

#[test]
fn a_column_follows_its_text() {
    let mut db = Db::with_model();
    db.run(&format!(
        "CREATE TABLE inbox (id int, body varchar(100), op opinion);
         {TRIGGER} EXECUTE FUNCTION enn_score(body, op, m);
         RESET enn.model;
         INSERT INTO inbox VALUES (1, 'good good'), (2, 'bad bad'), (3, NULL)"
    ));
    let state = "SELECT enn_label(op), enn_version(op) FROM inbox ORDER BY abs(id)";
    assert_eq!(db.rows(state), ["positive|1", "negative|1", "|"]);

    db.retrain(1);
    db.run("UPDATE inbox SET id = -id, body = body");
    assert_eq!(db.rows(state), ["positive|1", "negative|1", "|"]);
    db.run("UPDATE inbox SET body = (ARRAY['awful rude', NULL, 'lovely kind'])[-id]");
    assert_eq!(db.rows(state), ["negative|2", "|", "positive|2"]);
    db.run("SELECT enn_rollback('m'); UPDATE inbox SET op = NULL WHERE id = -1");
    assert_eq!(db.rows(state), ["negative|1", "|", "positive|2"]);
}

#[test]
fn a_domain_over_opinion_keeps_its_constraint() {
    let mut db = Db::with_model();
    db.run(&format!(
        "CREATE DOMAIN familiar AS opinion CHECK (NOT enn_is_ood(VALUE));
         CREATE TABLE inbox (body text, op familiar);
         {TRIGGER} EXECUTE FUNCTION enn_score(body, op)"
    ));
    db.fails("INSERT INTO inbox VALUES ('')", "23514", "familiar");
}

#[test]
fn a_misdeclared_trigger_says_what_is_wrong() {
    let mut db = Db::new();
    db.run("CREATE TABLE inbox (id int, body text, op opinion, made text GENERATED ALWAYS AS (body) STORED)");
    let insert = "INSERT INTO inbox VALUES (1, 'good')";
    for (arguments, code, words) in [
        ("body", "39P01", "text_column, opinion_column"),
        ("body, op, m, extra", "39P01", "text_column, opinion_column"),
        ("bdy, op", "42703", "\"bdy\""),
        ("ctid, op", "42703", "\"ctid\""),
        ("id, op", "42804", "\"id\""),
        ("body, body", "42804", "type opinion"),
        ("made, op", "0A000", "generated"),
        ("body, op, nope", "42704", "\"nope\""),
    ] {
        db.fails(
            &format!("{TRIGGER} EXECUTE FUNCTION enn_score({arguments}); {insert}"),
            code,
            words,
        );
    }
    let after = TRIGGER.replace("BEFORE", "AFTER");
    db.fails(&format!("{after} EXECUTE FUNCTION enn_score(body, op); {insert}"), "39P01", "BEFORE");
    db.fails("SELECT enn_score()", "39P01", "BEFORE");
}

#[test]
fn the_second_trigger_keeps_an_opinion_that_the_statement_supplies() {
    let mut db = Db::with_model();
    db.run(&format!(
        "CREATE TABLE inbox (id int, body text, op opinion);
         {TRIGGER} EXECUTE FUNCTION enn_score_missing(body, op);
         INSERT INTO inbox VALUES (1, 'good good', enn_opinion('bad bad')), (2, 'good good', NULL)"
    ));
    let labels = "SELECT enn_label(op) FROM inbox ORDER BY id";
    assert_eq!(db.rows(labels), ["negative", "positive"]);
    db.run("UPDATE inbox SET body = 'kind kind', op = CASE WHEN id = 1 THEN op ELSE enn_opinion('rude rude') END");
    assert_eq!(db.rows(labels), ["positive", "negative"]);
}

#[test]
fn a_title_and_a_body_are_read_together() {
    let mut db = Db::with_model();
    db.run(&format!(
        "CREATE TABLE inbox (title varchar(20), body text, op opinion);
         INSERT INTO inbox VALUES ('good', 'the room'), (NULL, 'bad'), ('kind', NULL), (NULL, NULL);
         {TRIGGER} EXECUTE FUNCTION enn_score('title, body', op);
         ALTER TABLE inbox DISABLE TRIGGER score"
    ));
    let is_fresh = r"SELECT bool_and(op IS NOT DISTINCT FROM enn_opinion(nullif(concat_ws(E'\n', title, body), ''))) FROM inbox";
    db.run("CALL enn_backfill('inbox', 'title, body', 'op')");
    db.holds(is_fresh);
    db.run("ALTER TABLE inbox ENABLE TRIGGER score; UPDATE inbox SET title = 'awful' WHERE body IS NOT NULL");
    db.holds(is_fresh);
    db.fails("CALL enn_backfill('inbox', 'title, bdy', 'op')", "42703", "\"bdy\"");
}
