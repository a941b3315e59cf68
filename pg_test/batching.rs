//! Reading ahead changes nothing but the speed.

use std::thread;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::harness::{Db, eventually};

const NODE: &str = "Custom Scan (EnnBatch)";

fn database() -> Db {
    let mut db = Db::with_model();
    db.run(
        "CREATE TABLE t AS SELECT id, shop, CASE WHEN id % 17 > 0 THEN text END AS body,
             NULL::opinion AS op, CASE WHEN id = 333 THEN 'nope' ELSE 'm' END AS model FROM labeled;
         UPDATE t SET body = repeat(body || ' ', 2000) WHERE id = 40;
         ALTER TABLE t ADD PRIMARY KEY (id);
         CREATE INDEX ON t (shop);
         CREATE TABLE shops AS SELECT n AS shop, 'shop ' || n AS name FROM generate_series(0, 14) AS n;
         CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (90);
         CREATE TABLE high (model text, op opinion, body text, shop int, id int NOT NULL);
         ALTER TABLE parted ATTACH PARTITION high DEFAULT;
         INSERT INTO parted TABLE t;
         CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM t WHERE shop <> 3;
         CREATE TABLE copied (id int, result text);
         CREATE FUNCTION noisy(id int) RETURNS bool LANGUAGE plpgsql
             AS $$ BEGIN RAISE NOTICE '%', id; RETURN true; END $$;
         ANALYZE; SET jit = off; SET max_parallel_workers_per_gather = 0",
    );
    db
}

/// All that a client can see of a statement, whose changes are then undone.
fn outcome(
    db: &mut Db,
    batching: bool,
    settings: &str,
    sql: &str,
) -> (Result<Vec<String>, String>, String) {
    db.run(&format!("BEGIN; SET LOCAL enn.batching = {batching}; {settings}"));
    db.notices();
    let result =
        db.try_rows(sql).map_err(|error| error.as_db_error().expect(sql).message().to_owned());
    db.run("ROLLBACK");
    (result, db.notices())
}

fn is_batched(db: &mut Db, sql: &str) -> bool {
    db.text(&format!("EXPLAIN (VERBOSE) {sql}")).contains(NODE)
}

const SHAPES: [&str; 24] = [
    "SELECT id, $score FROM $table WHERE $filter $end",
    "SELECT id, $score, $score FROM $table WHERE $filter AND $test $end",
    "SELECT id FROM $table WHERE $test AND $filter $end",
    "SELECT id FROM $table WHERE $test OR $filter $end",
    "SELECT id, $filter, $score FROM $table $end",
    "SELECT id, name, $score FROM $table JOIN shops USING (shop) WHERE $filter $end",
    "SELECT id, name FROM $table LEFT JOIN shops USING (shop) WHERE $test $end",
    "SELECT id, $score FROM $table WHERE $filter ORDER BY 2, 1 LIMIT 9",
    "SELECT shop, count($score), max(($score)::text) FROM $table WHERE $filter GROUP BY 1",
    "SELECT shop, prevalence_agg(body) FROM $table WHERE $filter GROUP BY 1 ORDER BY 1 LIMIT 12",
    "SELECT count($score) FILTER (WHERE $filter) FROM $table",
    "SELECT DISTINCT ($score)::text FROM $table WHERE $filter",
    "SELECT id, lag($score) OVER (ORDER BY id) FROM $table WHERE $filter $end",
    "SELECT name, (SELECT count($score) FROM $table WHERE shop = s.shop AND $filter) FROM shops AS s",
    "SELECT name, x FROM shops AS s, LATERAL (SELECT $score AS x FROM $table WHERE shop >= s.shop AND $filter LIMIT 7) AS q",
    "SELECT name FROM shops AS s WHERE EXISTS (SELECT FROM $table WHERE shop = s.shop AND $test)",
    "WITH q AS MATERIALIZED (SELECT id, $score AS x FROM $table WHERE $filter) SELECT * FROM q $end",
    "SELECT ($score)::text FROM $table WHERE $filter UNION ALL SELECT body FROM $table WHERE $test LIMIT 450",
    "SELECT id, generate_series(1, id % 3), $score FROM $table WHERE $filter $end",
    "INSERT INTO copied SELECT id, $score FROM $table WHERE $filter $end RETURNING *",
    "CREATE TABLE made AS SELECT id, $score AS x FROM $table WHERE $filter; TABLE made",
    "UPDATE $table SET op = enn_opinion(body), body = 'seen' WHERE $filter RETURNING id, op",
    "UPDATE $table AS u SET op = enn_opinion(body) FROM shops AS s WHERE s.shop = u.id % 20 AND $test RETURNING id, op",
    "DELETE FROM $table WHERE $test AND $filter RETURNING id",
];

const PARTS: [(&str, &[&str]); 6] = [
    ("$table", &["t", "t", "parted", "guarded"]),
    (
        "$test",
        &["($score)::text < '0.01'", "vacuity(body) < 0.02", "NOT enn_is_ood(enn_opinion(body))"],
    ),
    (
        "$score",
        &[
            "enn_opinion(body)",
            "vacuity(body)",
            "dissonance(body)",
            "enn_label(enn_opinion(lower(body) || ' good', 'm', 1))",
            "vacuity(coalesce(body, 'bad'))",
            "enn_opinion(body, model)",
            "vacuity(body || 1 / (250 - id))",
            "CASE WHEN id % 2 = 0 THEN vacuity(body) END",
            "coalesce(op, enn_opinion(body))",
        ],
    ),
    (
        "$filter",
        &[
            "true",
            "true",
            "id % 3 = 0",
            "id BETWEEN 20 AND 300",
            "shop IN (2, 3, 7)",
            "100 / (200 - id) < 9",
            "noisy(id)",
            "id > (SELECT max(shop) FROM shops)",
        ],
    ),
    (
        "$end",
        &[
            "",
            "",
            "LIMIT 0",
            "LIMIT 150",
            "OFFSET 70 LIMIT 99",
            "ORDER BY id DESC",
            "ORDER BY id LIMIT 180",
        ],
    ),
    (
        "$plan",
        &[
            "",
            "",
            "SET LOCAL enable_seqscan = off",
            "SET LOCAL enable_hashagg = off",
            "SET LOCAL enable_hashjoin = off",
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_nestloop = off",
        ],
    ),
];

fn filled(template: &str, random: &mut ChaCha8Rng) -> String {
    let mut sql = template.to_owned();
    for (blank, choices) in PARTS {
        while sql.contains(blank) {
            sql = sql.replacen(blank, choices.choose(random).unwrap(), 1);
        }
    }
    sql
}

#[test]
fn random_queries_give_the_same_rows_order_errors_and_notices() {
    let (mut db, random) = (database(), &mut ChaCha8Rng::seed_from_u64(7));
    let (mut batched, mut failed) = (0, 0);
    for shape in SHAPES.repeat(15) {
        let (plan, sql) = (filled("$plan", random), filled(shape, random));
        let expected = outcome(&mut db, false, &plan, &sql);
        assert!(outcome(&mut db, true, &plan, &sql) == expected, "{plan}; {sql}");
        if let Err(message) = &expected.0 {
            assert!(
                message.contains("by zero") || message.contains("\"nope\""),
                "{message}: {sql}"
            );
            failed += 1;
        }
        batched += usize::from(is_batched(&mut db, sql.split(';').next().unwrap()));
    }
    assert!(batched > 90 && failed > 20, "{batched} were batched, and {failed} failed");
}

#[test]
fn plain_statements_are_batched_from_a_connections_first_and_only_while_it_is_on() {
    let db = database();
    for sql in [
        "SELECT enn_opinion(body) FROM t",
        "SELECT id FROM t WHERE vacuity(body) > 0.5",
        "SELECT sum(dissonance(body)) FROM parted",
        "SELECT prevalence_posterior(enn_opinion(body, 'm')) FROM t GROUP BY shop",
        "INSERT INTO copied SELECT id, enn_opinion(body) FROM t",
        "CREATE TABLE made AS SELECT vacuity(body) FROM t",
        "UPDATE t SET op = enn_opinion(body) WHERE op IS NULL",
    ] {
        let mut fresh = db.session();
        assert!(is_batched(&mut fresh, sql), "{sql}");
        fresh.run("SET enn.batching = off");
        assert!(!is_batched(&mut fresh, sql), "{sql}");
    }
}

#[test]
fn parallel_workers_and_prepared_statements_batch_too() {
    let mut db = database();
    let sql = "SELECT id, enn_opinion(body) FROM t WHERE vacuity(body) < 0.4 ORDER BY id";
    let expected = outcome(&mut db, false, "", sql).0.unwrap();
    db.run(
        "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
         SET max_parallel_workers_per_gather = 2; SET plan_cache_mode = force_generic_plan",
    );
    let plan = db.text(&format!("EXPLAIN ANALYZE {sql}"));
    assert!(plan.split_once("Gather").unwrap().1.contains(NODE), "{plan}");
    assert_eq!(db.rows(sql), expected);
    db.run(&format!(
        "PREPARE scored (text) AS {}",
        sql.replace("opinion(body)", "opinion(body, $1)")
    ));
    (0..2).for_each(|_| assert_eq!(db.rows("EXECUTE scored('m')"), expected));
}

#[test]
fn cursors_and_row_locks_are_as_without_it() {
    let mut db = database();
    for script in [
        "DECLARE c SCROLL CURSOR FOR SELECT id, vacuity(body) FROM t; MOVE 90 FROM c; FETCH BACKWARD 3 FROM c",
        "DECLARE c CURSOR FOR SELECT id, vacuity(body) FROM t; MOVE 90 FROM c; DELETE FROM t WHERE CURRENT OF c RETURNING id",
        "SELECT id, vacuity(body) FROM t LIMIT 90 FOR UPDATE; SELECT count(*) FROM t WHERE xmax = pg_current_xact_id()::xid",
    ] {
        let expected = outcome(&mut db, false, "", script);
        assert!(
            expected.0.is_ok() && outcome(&mut db, true, "", script) == expected,
            "{script}: {expected:?}"
        );
    }
}

#[test]
fn an_update_that_waited_scores_the_row_as_it_then_is() {
    let mut db = database();
    db.run("BEGIN; UPDATE t SET body = 'awful rude' WHERE id = 300; UPDATE t SET shop = 99 WHERE id = 302");
    let mut scorer = db.session();
    let update = "UPDATE t SET op = enn_opinion(body, 'm') WHERE shop < 99";
    assert!(is_batched(&mut scorer, update));
    let blocked = format!("SELECT cardinality(pg_blocking_pids({})) > 0", scorer.pid());
    let running = thread::spawn(move || scorer.run(update));
    eventually("the update waits", || db.value(&blocked));
    db.run("COMMIT");
    running.join().unwrap();
    assert_eq!(db.text("SELECT id FROM t WHERE op IS DISTINCT FROM enn_opinion(body)"), "302");
}

#[test]
fn row_security_holds() {
    let mut db = database();
    let role = db.role("analyst", "");
    db.run(&format!(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (shop < 5);
         GRANT SELECT ON t TO {role}; SET ROLE {role}"
    ));
    for filter in ["vacuity(body) >= 0", "noisy(id)", "vacuity(body) >= 0 AND noisy(id)"] {
        let sql = format!("SELECT max(shop), count(enn_opinion(body)) FROM t WHERE {filter}");
        let found = outcome(&mut db, true, "", &sql);
        assert_eq!(found, outcome(&mut db, false, "", &sql));
        assert!(found.0.unwrap()[0].starts_with("4|"));
    }
    assert!(is_batched(&mut db, "SELECT enn_opinion(body) FROM t"));
}
