//! Reading ahead changes nothing but the speed.

use std::thread;

use crate::harness::{Db, eventually};

pub const NODE: &str = "Custom Scan (EnnBatch)";

pub fn database() -> Db {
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
         CREATE INDEX ON parted (shop);
         CREATE TABLE lone (LIKE t) PARTITION BY RANGE (id);
         CREATE TABLE only_part PARTITION OF lone DEFAULT;
         INSERT INTO lone TABLE t;
         CREATE INDEX ON lone (shop);
         CREATE INDEX ON shops (shop);
         CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM t WHERE shop <> 3;
         CREATE TABLE copied (id int, result text);
         CREATE FUNCTION noisy(id int) RETURNS bool LANGUAGE plpgsql
             AS $$ BEGIN RAISE NOTICE '%', id; RETURN true; END $$;
         ANALYZE; SET jit = off; SET max_parallel_workers_per_gather = 0",
    );
    db
}

/// All that a client can see of a statement, whose changes are then undone.
pub fn outcome(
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

#[test]
fn the_inner_side_of_a_merge_join_can_go_back() {
    let mut db = database();
    let plan = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_nestloop = off";
    let sql = "SELECT a.shop FROM t AS a JOIN lone AS b USING (shop) WHERE vacuity(b.body) >= 0
               ORDER BY 1 LIMIT 20";
    let explained = outcome(&mut db, true, plan, &format!("EXPLAIN {sql}")).0.unwrap().concat();
    assert!(explained.contains("Merge Join"), "{explained}");
    assert_eq!(outcome(&mut db, true, plan, sql).0.unwrap(), ["0"; 20]);
}

#[test]
fn a_sort_under_a_limit_keeps_its_bound() {
    let mut db = database();
    db.run(
        "CREATE TABLE wide AS SELECT n AS id, hashint4(n) % 1000 AS rank, 'good ' || repeat(md5(n::text), 6) AS body
         FROM generate_series(1, 20000) AS n;
         ANALYZE wide; SET work_mem = '64kB'; SET temp_file_limit = 0",
    );
    let sql = "SELECT id, vacuity(body) FROM wide ORDER BY rank LIMIT 30";
    let plan = db.text(&format!("EXPLAIN ANALYZE {sql}"));
    assert!(plan.contains("top-N heapsort"), "{plan}");
    assert_eq!(outcome(&mut db, true, "", sql), outcome(&mut db, false, "", sql));
}

#[test]
fn a_condition_that_fails_past_the_limit_is_never_reached() {
    let mut db = database();
    db.run(
        "SET plan_cache_mode = force_generic_plan;
         PREPARE limited (int) AS SELECT count(*) FROM (
             SELECT vacuity(text) FROM labeled WHERE id <= 200 OR id < 100 / $1 LIMIT 200) AS scored
         WHERE vacuity >= 0",
    );
    assert_eq!(db.text("EXECUTE limited(0)"), "200");
}

#[test]
fn a_limit_is_batched_whether_or_not_parallel_plans_are_allowed() {
    let mut db = database();
    for workers in [0, 2] {
        db.run(&format!("SET max_parallel_workers_per_gather = {workers}"));
        assert!(is_batched(&mut db, "SELECT vacuity(body) FROM t LIMIT 100000"), "{workers}");
    }
}
