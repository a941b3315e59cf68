//! The prevalence aggregates, the sketch type and its accessors.

use std::io::{Read, Write};

use crate::harness::Db;

/// 6,000 opinions without a model in 60 groups, with some out of distribution and some NULL.
const STORED: &str = "
    SELECT setseed(0.5);
    CREATE TABLE stored AS
    SELECT n, n % 60 AS g, CASE WHEN n % 101 > 0 THEN enn_opinion_from_alpha(
        ARRAY[1 + 60 * random() ^ 4, 1 + 60 * random() ^ 3]) END AS op
    FROM generate_series(1, 6000) AS n;
    ANALYZE stored";

pub const PARALLEL: &str = "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 2";
const SERIAL: &str = "SET max_parallel_workers_per_gather = 0";

fn with(setup: &str) -> Db {
    let mut db = Db::new();
    db.run(setup);
    db
}

/// The demo's reviews, cut short, in many small groups and with some NULL.
pub fn with_reviews() -> Db {
    let mut db = with("CREATE TABLE demo (n serial, business text, stars int, text text)");
    let mut writer =
        db.client.copy_in("COPY demo (business, stars, text) FROM STDIN CSV HEADER").unwrap();
    writer.write_all(include_bytes!("../demo/reviews.csv")).unwrap();
    writer.finish().unwrap();
    db.run(
        "CREATE TABLE reviews AS
         SELECT n, n % 90 AS g, CASE WHEN n % 50 > 0 THEN left(text, 60) END AS body FROM demo;
         ANALYZE reviews",
    );
    db
}

/// The rows of `query`, sorted, from a plan that has `plan_words` in it.
#[track_caller]
fn rows_by_plan(db: &mut Db, settings: &str, plan_words: &str, query: &str) -> Vec<String> {
    db.run(&format!("RESET ALL; SET jit = off; {settings}"));
    let plan = db.text(&format!("EXPLAIN {query}"));
    assert!(plan.contains(plan_words), "{plan}");
    let mut rows = db.rows(query);
    rows.sort();
    rows
}

#[test]
fn probabilities_give_freq_es_answers() {
    let mut db = with("CREATE TABLE cases (c jsonb)");
    for case in include_str!("../tests/prevalence/freq_e_cases.jsonl").lines() {
        db.client.execute("INSERT INTO cases VALUES ($1::text::jsonb)", &[&case]).unwrap();
    }
    db.holds(
        "SELECT count(*) = 24 AND bool_and((f).label = 'positive' AND (f).n = jsonb_array_length(e.p)
             AND greatest(abs((f).estimate - e.estimate), abs((f).lower - e.lower),
                          abs((f).upper - e.upper)) < 0.002)
         FROM cases,
              jsonb_to_record(c) AS e (train_prior float8, level float8, estimate float8,
                                       lower float8, upper float8, p jsonb),
              LATERAL (SELECT prevalence_posterior(one::float8, train_prior, level) AS f
                       FROM jsonb_array_elements(e.p) AS one) AS found",
    );
}

#[test]
fn nulls_are_skipped_and_strange_rows_are_set_aside() {
    let mut db = with(STORED);
    db.holds(
        "SELECT (prevalence_posterior(op)).n = count(*) FILTER (WHERE NOT enn_is_ood(op))
            AND (prevalence_posterior(op)).n_ood = count(*) FILTER (WHERE enn_is_ood(op))
            AND (prevalence_posterior(op)).n_ood > 0 FROM stored",
    );
    let only_strange =
        "SELECT (prevalence_posterior(op)).* FROM enn_opinion_from_alpha('{1,1}') op";
    assert_eq!(db.text(only_strange), "2||0|1|0|1");
    db.holds(
        "SELECT num_nulls(prevalence_posterior(op), prevalence_agg(op), prevalence_agg(NULL::text),
                    prevalence_posterior(NULL::text), prevalence_posterior(NULL::float8, 0.5),
                    enn_prevalence(NULL), enn_sparkline(NULL), enn_prob_greater(NULL, NULL)) = 8
         FROM stored WHERE op IS NULL",
    );
    assert_eq!(db.text("SELECT * FROM enn_prevalences(NULL)"), "");
}

#[test]
fn the_direct_form_equals_sketch_then_accessor() {
    with(STORED).holds(
        "SELECT prevalence_posterior(op) = enn_prevalence(prevalence_agg(op))
            AND prevalence_posterior(op, NULL, NULL) = enn_prevalence(prevalence_agg(op), '2', 0.95)
            AND prevalence_posterior(op, '1') = enn_prevalence(prevalence_agg(op), '1')
            AND prevalence_posterior(op, '1', 0.5) = enn_prevalence(prevalence_agg(op), '1', 0.5)
         FROM stored",
    );
}

#[test]
fn cc_and_pcc_agree_with_plain_sql() {
    with(STORED).holds(
        "SELECT abs((enn_prevalence(prevalence_agg(op), method => 'cc')).estimate
                    - avg((enn_label(op) = '2')::int)) < 1e-12
            AND abs((enn_prevalence(prevalence_agg(op), method => 'pcc')).estimate
                    - avg((enn_probabilities(op))[2])) < 1e-7
         FROM stored WHERE NOT enn_is_ood(op)",
    );
}

#[test]
fn every_plan_and_rollup_gives_the_same_answer() {
    let mut db = with(STORED);
    let query = "SELECT g, prevalence_agg(op), prevalence_posterior(op, '1', 0.8)
                 FROM stored GROUP BY g";
    let hashed = rows_by_plan(&mut db, SERIAL, "HashAggregate", query);
    // Groups this small would be left to one process.
    db.run("ALTER FUNCTION enn.combine_states COST 1");
    assert_eq!(hashed, rows_by_plan(&mut db, PARALLEL, "Partial", query));
    assert_eq!(hashed, rows_by_plan(&mut db, "SET enable_hashagg = off", "GroupAggregate", query));
    let spilling = "SET work_mem = '64kB'; SET enable_sort = off";
    assert_eq!(hashed, rows_by_plan(&mut db, spilling, "Planned Partitions", query));
    db.holds(
        "SELECT prevalence_agg(piece ORDER BY random()) = (SELECT prevalence_agg(op) FROM stored)
         FROM (SELECT prevalence_agg(op) AS piece FROM stored GROUP BY n % 999) AS pieces",
    );
}

#[test]
fn a_window_equals_the_aggregate_of_its_frame() {
    let mut db = with_reviews();
    db.run(STORED);
    for (table, x, last) in [("stored", "op", 300), ("reviews", "body", 12)] {
        for back in [3, 1000] {
            db.holds(&format!(
                "SELECT bool_and(found = (SELECT prevalence_posterior({x}) FROM {table}
                                          WHERE n BETWEEN w.n - {back} AND w.n))
                 FROM (SELECT n, prevalence_posterior({x}) OVER (ORDER BY n ROWS {back} PRECEDING) AS found
                       FROM {table} WHERE n <= {last}) AS w"
            ));
        }
    }
}

#[test]
fn texts_give_the_answer_of_their_opinions_in_every_plan() {
    let mut db = with_reviews();
    let query = |x: &str| {
        format!(
            "SELECT g, prevalence_posterior({x}, 'negative', 0.9), prevalence_agg({x})
             FROM reviews GROUP BY g"
        )
    };
    let expected = rows_by_plan(&mut db, SERIAL, "Aggregate", &query("enn_opinion(body)"));
    for (settings, words) in [
        ("SET work_mem = '64kB'; SET enable_sort = off", "HashAggregate"),
        ("SET enable_hashagg = off", "GroupAggregate"),
        (PARALLEL, "Partial"),
    ] {
        assert_eq!(rows_by_plan(&mut db, settings, words, &query("body")), expected);
    }
    db.holds(
        "SELECT bool_and(of_texts IS NOT DISTINCT FROM of_opinions)
         FROM (SELECT prevalence_posterior(body), prevalence_posterior(enn_opinion(body))
               FROM reviews WHERE n < 30 GROUP BY ROLLUP (g % 3)) AS found (of_texts, of_opinions)",
    );
}

#[test]
fn groups_that_are_abandoned_leave_nothing_behind() {
    let mut db = with_reviews();
    let query = "SELECT prevalence_posterior(body) FROM reviews WHERE n < 9";
    let before = db.text(query);
    db.fails("SELECT prevalence_posterior(body || 1 / (20 - n)) FROM reviews", "22012", "zero");
    db.run("SELECT prevalence_posterior(body) FROM reviews WHERE n < 40 GROUP BY g HAVING count(*) > 9");
    assert_eq!(db.text(query), before);
}

#[test]
fn sketches_and_states_travel_as_text_and_as_bytes() {
    let mut db = with(STORED);
    db.run(
        "CREATE TABLE sent AS SELECT g, prevalence_agg(op) AS sketch FROM stored GROUP BY g;
         CREATE TABLE received (LIKE sent)",
    );
    db.holds("SELECT bool_and(sketch::text::prevalence_sketch = sketch) FROM sent");
    let mut bytes = Vec::new();
    db.client.copy_out("COPY sent TO STDOUT BINARY").unwrap().read_to_end(&mut bytes).unwrap();
    let mut writer = db.client.copy_in("COPY received FROM STDIN BINARY").unwrap();
    writer.write_all(&bytes).unwrap();
    writer.finish().unwrap();
    db.holds("SELECT count(*) = 60 FROM sent JOIN received USING (g, sketch)");

    // What a sharding extension does: finish on one server the states that others wrote as text.
    db.run(
        "CREATE AGGREGATE on_shard(opinion, text, float8)
             (SFUNC = enn.add_opinion, STYPE = enn.prevalence_state);
         CREATE AGGREGATE on_coordinator(enn.prevalence_state)
             (SFUNC = enn.combine_states, STYPE = enn.prevalence_state, FINALFUNC = enn.state_estimate)",
    );
    db.holds(
        "SELECT on_coordinator(state::enn.prevalence_state)
                = (SELECT prevalence_posterior(op, '1', 0.7) FROM stored)
         FROM (SELECT on_shard(op, '1', 0.7)::text AS state FROM stored GROUP BY g % 4) AS shards",
    );
}

#[test]
fn accessors_describe_the_posterior() {
    let mut db = with(
        "CREATE TABLE certain AS SELECT share, prevalence_agg(enn_opinion_from_alpha(
             CASE WHEN n <= 1000 * share THEN '{1,1e9}' ELSE '{1e9,1}' END::float8[])) AS sketch
         FROM unnest('{0.26,0.28}'::float8[]) AS share, generate_series(1, 1000) AS n GROUP BY share",
    );
    // Two proportions 0.02 apart, with a standard error of 0.01985 between them.
    db.holds(
        "SELECT abs(enn_prob_greater(b.sketch, a.sketch) - 0.843) < 0.002
            AND abs(enn_prob_greater(b.sketch, a.sketch, '1') - 0.157) < 0.002
         FROM certain AS a, certain AS b WHERE a.share < b.share",
    );
    db.holds(
        "SELECT abs(sum(density) / 1000 - 1) < 1e-6 AND abs(sum(d.share * density) / 1000 - 0.2605) < 1e-4
         FROM certain AS c, enn_density(sketch) AS d WHERE c.share = 0.26",
    );
    let line = db.text("SELECT enn_sparkline(sketch) FROM certain WHERE share = 0.26");
    assert_eq!(line.chars().position(|bar| bar == '█'), Some(10));
}

#[test]
fn many_classes_need_a_label_and_their_shares_sum_to_one() {
    let mut db = with(
        "CREATE TABLE three AS SELECT enn_opinion_from_alpha(alpha::float8[]) AS op
         FROM unnest(ARRAY['{1e9,1,1}', '{1,1e9,1}', '{1,1e9,1}', '{1,1,1e9}']) AS alpha",
    );
    db.fails("SELECT prevalence_posterior(op) FROM three", "22000", "\"1\", \"2\" and \"3\"");
    let shares = db.rows(
        "SELECT label, round(estimate::numeric, 6) FROM enn_prevalences((SELECT prevalence_agg(op) FROM three))",
    );
    assert_eq!(shares, ["1|0.250000", "2|0.500000", "3|0.250000"]);
}

#[test]
fn bad_input_is_named() {
    let mut db = with(STORED);
    for (expression, code, words) in [
        ("prevalence_posterior(op, 'good')", "22023", "no label \"good\""),
        ("prevalence_posterior('Great.', 'postive')", "22023", "\"negative\" and \"positive\""),
        ("prevalence_posterior(op, '1', 1)", "22023", "level must be above 0 and below 1, not 1"),
        ("prevalence_posterior(op, (1 + n % 2)::text)", "22023", "the same in a whole group"),
        ("prevalence_posterior('NaN'::float8, 0.5)", "22023", "not NaN"),
        ("prevalence_posterior(0.5, 0)", "22023", "train_prior must be above 0"),
        ("enn_prevalence(prevalence_agg(op), method => 'emq')", "22023", "not \"emq\""),
        ("enn_prevalence(prevalence_agg(op), method => 'acc')", "22000", "held-out rows"),
        ("'{\"format\":1}'::prevalence_sketch", "22P02", "missing field"),
        ("'nonsense'::enn.prevalence_state", "22P02", "\"nonsense\""),
        ("enn.add_opinion(NULL, op)", "0A000", "only serve an aggregate"),
        (
            "prevalence_agg(coalesce(op, enn_opinion('Great.')))",
            "22000",
            "\"1\" and \"2\" of an opinion without a model with labels \"negative\" and \"positive\"",
        ),
    ] {
        db.fails(&format!("SELECT {expression} FROM stored"), code, words);
    }
}
