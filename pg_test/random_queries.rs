//! Generated queries give the same outcome with the batching node as without it.
//!
//! `ENN_QUERIES=2000` runs that many, and `ENN_SEED` picks other ones.

use std::env;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::batching::{NODE, database, outcome};
use crate::harness::Db;

const SHAPES: &[&str] = &[
    "SELECT id, $score FROM $table WHERE $filter $end",
    "SELECT id, $score, $score FROM $table WHERE $filter AND $test $end",
    "SELECT id FROM $table WHERE $test AND $filter $end",
    "SELECT id FROM $table WHERE $test OR $filter $end",
    "SELECT id, $filter, $score FROM $table $end",
    "SELECT id, name, $score FROM $table JOIN shops USING (shop) WHERE $filter $end",
    "SELECT id, name FROM $table LEFT JOIN shops USING (shop) WHERE $test $end",
    "SELECT id, name, $score FROM shops $join $table USING (shop) WHERE $filter $end",
    "SELECT id, name FROM shops $join (SELECT * FROM $table WHERE $test) AS q USING (shop) $end",
    "SELECT shop, x FROM shops $join (SELECT shop, $score AS x FROM $table) AS q USING (shop) ORDER BY 1 LIMIT 60",
    "SELECT a.shop, q.id FROM (SELECT shop FROM t WHERE id < 45) AS a $join (SELECT * FROM $table WHERE $test) AS q USING (shop) ORDER BY 1 LIMIT 99",
    "SELECT id, name, $score FROM $table, (SELECT name FROM shops LIMIT 2) AS s WHERE $filter $end",
    "SELECT name FROM shops AS s WHERE NOT EXISTS (SELECT FROM $table WHERE shop = s.shop AND $test)",
    "SELECT id, $score FROM $table WHERE shop IN (SELECT shop FROM shops) AND $filter $end",
    "SELECT id, $score FROM $table WHERE $filter ORDER BY shop LIMIT 11",
    "SELECT id, $score FROM $table WHERE $filter ORDER BY shop, body FETCH FIRST 40 ROWS WITH TIES",
    "SELECT id, $score FROM $table WHERE $filter ORDER BY body $limit",
    "SELECT * FROM (SELECT id, $score AS x FROM $table WHERE $filter ORDER BY body DESC) AS q $limit",
    "SELECT DISTINCT ON (shop) id, $score FROM $table WHERE $filter ORDER BY shop, id $limit",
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

const PARTS: &[(&str, &[&str])] = &[
    ("$table", &["t", "t", "parted", "lone", "guarded"]),
    ("$join", &["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]),
    ("$limit", &["", "LIMIT 3", "LIMIT 150", "LIMIT $1 + 70", "OFFSET 30 LIMIT 5"]),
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
            "enn_opinion(body, $2)",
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
            "(id <= 200 OR id < 100 / $1)",
            "id > $1 + 50",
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
            "LIMIT $1 + 200",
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
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off",
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off",
            "SET LOCAL enable_partitionwise_join = on; SET LOCAL enable_partitionwise_aggregate = on",
            "SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = off",
        ],
    ),
    ("$memory", &["", "SET LOCAL work_mem = '64kB'"]),
    // The leader runs a parallel plan alone, or the order of its rows would be a matter of chance.
    (
        "$workers",
        &["", "SET LOCAL max_parallel_workers_per_gather = 2; SET LOCAL max_parallel_workers = 0"],
    ),
    ("$caching", &["", "SET LOCAL plan_cache_mode = force_generic_plan"]),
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

/// What a client sees of a prepared statement, and the bytes that it writes to temporary files.
fn observe(db: &mut Db, batching: bool, plan: &str, sql: &str) -> (Seen, u64) {
    let settings =
        format!("{plan}; SET LOCAL log_temp_files = 0; SET LOCAL client_min_messages = log");
    let (result, notices) = outcome(db, batching, &settings, sql);
    db.run("DEALLOCATE ALL");
    let (files, others): (Vec<_>, Vec<_>) =
        notices.lines().map(str::to_owned).partition(|line| line.starts_with("temporary file"));
    let size = |line: &String| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    ((result, others), files.iter().map(size).sum())
}

/// The rows or the error, and the notices.
type Seen = (Result<Vec<String>, String>, Vec<String>);

fn number(variable: &str, default: usize) -> usize {
    env::var(variable).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn random_queries_give_the_same_rows_order_errors_notices_and_temporary_files() {
    let (queries, seed) = (number("ENN_QUERIES", 12 * SHAPES.len()), number("ENN_SEED", 7));
    let (mut db, random) = (database(), &mut ChaCha8Rng::seed_from_u64(seed as u64));
    // Rows this wide make a sort or a hash table spill.
    db.run("UPDATE t SET body = body || repeat(' ', 300); UPDATE parted SET body = body || repeat(' ', 300); ANALYZE");
    let (mut batched, mut failed, mut spilled) = (0, 0, 0);
    for shape in SHAPES.iter().cycle().take(queries) {
        let (plan, query) =
            (filled("$plan; $memory; $workers; $caching", random), filled(shape, random));
        // A statement that makes a table cannot be prepared, so its parameters are constants.
        let [sql, explain] = ["", "EXPLAIN "].map(|prefix| match query.starts_with("CREATE") {
            true => prefix.to_owned() + &query.replace("$1", "0").replace("$2", "'m'"),
            false => format!("PREPARE query (int, text) AS {query}; {prefix}EXECUTE query(0, 'm')"),
        });
        let (expected, expected_bytes) = observe(&mut db, false, &plan, &sql);
        let (found, bytes) = observe(&mut db, true, &plan, &sql);
        assert!(found == expected, "{plan}; {sql}");
        assert!(
            bytes <= expected_bytes,
            "{bytes} temporary bytes, not {expected_bytes}: {plan}; {sql}"
        );
        if let Err(message) = &expected.0 {
            assert!(
                message.contains("by zero") || message.contains("\"nope\""),
                "{message}: {sql}"
            );
            failed += 1;
        }
        let explained = observe(&mut db, true, &plan, explain.trim_end_matches("; TABLE made")).0.0;
        batched += usize::from(explained.is_ok_and(|lines| lines.concat().contains(NODE)));
        spilled += usize::from(expected_bytes > 0);
    }
    let summary =
        format!("of {queries}, {batched} were batched, {failed} failed and {spilled} spilled");
    println!("{summary}");
    assert!(batched > queries / 5 && failed > queries / 20 && spilled > queries / 100, "{summary}");
}
