//! `enn_audit`, `enn_adjust`, `enn_rate`, `enn_compare`, flagged rows and `enn_recalibrate`.

use crate::harness::{Db, succeed};
use crate::prevalence::{PARALLEL, with_reviews};
use crate::prevalence_calibration::TOO_KIND;

/// One row in sixty has been checked.
fn audited() -> Db {
    let mut db = Db::new();
    db.run(TOO_KIND);
    db.run(
        "CREATE TABLE rows AS SELECT g::text, label, op, CASE WHEN random() < 1 / 60.0 THEN label END AS checked FROM labeled;
         CREATE TABLE audit AS SELECT enn_audit(op, checked, g) AS audit FROM rows;
         CREATE TABLE sketches AS
         SELECT g, prevalence_agg(op) AS sketch, avg((label = 'positive')::int) AS truth FROM rows GROUP BY ROLLUP (g);
         ANALYZE rows",
    );
    db
}

#[test]
fn an_audit_corrects_each_group_and_the_whole_table() {
    let mut db = audited();
    db.holds(
        "SELECT avg(abs(after.estimate - truth)) < 0.5 * avg(abs(before.estimate - truth))
            AND avg((truth BETWEEN after.lower AND after.upper)::int) > 0.9
            AND bool_and(after.n = before.n)
         FROM sketches, audit, enn_prevalence(sketch) AS before, enn_prevalence(enn_adjust(sketch, audit)) AS after",
    );
    db.holds(
        "SELECT truth BETWEEN auto.lower AND auto.upper AND truth BETWEEN ppi.lower AND ppi.upper
            AND auto.upper - auto.lower < 0.12
         FROM sketches, audit, enn_adjust(sketch, audit) AS adjusted,
              enn_prevalence(adjusted) AS auto, enn_prevalence(adjusted, method => 'ppi') AS ppi WHERE g IS NULL",
    );
    db.holds(
        "SELECT prevalence_agg(enn_adjust(sketch, audit)::text::prevalence_sketch)
                = (SELECT enn_adjust(sketch, audit) FROM sketches, audit WHERE g IS NULL)
         FROM sketches, audit WHERE g IS NOT NULL",
    );
}

#[test]
fn a_named_group_knows_its_checked_rows() {
    let mut db = audited();
    db.run("CREATE TABLE every AS SELECT enn_audit(op, label, g::int) AS audit FROM rows WHERE g::int <= 40");
    db.holds(
        "SELECT bool_and(abs(estimate - truth) < 1e-9 AND upper - lower < 1e-6
                         AND enn_adjust(sketch, audit, g) = enn_adjust(sketch, audit, group_id => g::int))
         FROM sketches, every, enn_prevalence(enn_adjust(sketch, audit, g)) WHERE g::int <= 40",
    );
    db.holds(
        "SELECT abs(stated.upper - exact.upper) < 0.001 AND unstated.upper > exact.upper + 0.01
         FROM (SELECT prevalence_agg(op) AS grown FROM (SELECT op FROM rows UNION ALL (SELECT op FROM rows LIMIT 1)) AS more) AS s,
              sketches, audit, enn_prevalence(enn_adjust(sketch, audit)) AS exact, enn_prevalence(enn_adjust(grown, audit)) AS unstated,
              enn_prevalence(enn_adjust(grown, audit, whole_table => true)) AS stated WHERE g IS NULL",
    );
}

#[test]
fn sketches_and_audits_can_be_grouped_and_sorted() {
    let mut db = audited();
    for plan in ["SET enable_sort = off", "RESET enable_sort; SET enable_hashagg = off"] {
        db.run(plan);
        db.holds("SELECT count(*) = 161 FROM (SELECT sketch FROM sketches UNION SELECT sketch FROM sketches) AS once");
        db.holds("SELECT count(*) = 161 AND count(DISTINCT audit) = 1 FROM (SELECT audit FROM sketches, audit GROUP BY g, audit) AS groups");
    }
}

#[test]
fn a_hard_table_gets_one_notice() {
    let mut db = audited();
    let groups = |alpha: &str| {
        format!(
            "SELECT prevalence_posterior(op) FROM made_by('sentiment', enn_opinion_from_alpha('{alpha}')) AS op,
             generate_series(1, 200) AS i GROUP BY i % 2"
        )
    };
    db.notices();
    db.run(&groups("{60, 90}"));
    assert_eq!(db.notices().matches("100 checked rows").count(), 1);
    db.run(&groups("{2, 190}"));
    assert_eq!(db.notices(), "");
}

#[test]
fn an_audit_is_the_same_in_any_plan_and_needs_no_rights() {
    let mut db = audited();
    let analyst = db.role("analyst", "");
    db.run("GRANT SELECT ON rows, audit TO PUBLIC");
    let mut db = db.session_as(&analyst);
    db.run(&format!("SET default_transaction_read_only = on; {PARALLEL}"));
    let query = "SELECT enn_audit(op, coalesce(checked, ' '), g) = (TABLE audit) FROM rows";
    assert!(db.text(&format!("EXPLAIN {query}")).contains("Partial"));
    db.holds(query);
    db.holds(
        "SELECT enn_audit(part::text::prevalence_audit) = (TABLE audit)
         FROM (SELECT enn_audit(op, checked, g) AS part FROM rows GROUP BY g) AS parts",
    );
}

#[test]
fn texts_give_the_audit_of_their_opinions() {
    with_reviews().holds(
        "SELECT enn_audit(text, checked, business) = enn_audit(enn_opinion(text), checked, business)
            AND enn_audit(text, checked) = enn_audit(enn_opinion(text), checked)
         FROM demo, LATERAL (SELECT CASE WHEN n % 3 > 0 THEN NULL WHEN stars > 3 THEN 'positive' ELSE 'negative' END) AS c (checked)",
    );
}

#[test]
fn what_an_audit_cannot_serve_is_refused() {
    let mut db = audited();
    for (expression, code, words) in [
        ("enn_adjust(enn_adjust(sketch, audit), audit)", "22000", "already been adjusted"),
        (
            "enn_adjust((SELECT prevalence_agg(enn_opinion('Good.', 'sentiment', 1))), audit)",
            "22000",
            "other weights",
        ),
        (
            "enn_adjust((SELECT prevalence_agg(enn_opinion_from_alpha('{9,1}'))), audit)",
            "22000",
            "and the sketch \"1\" and \"2\"",
        ),
        ("enn_adjust(sketch, (SELECT enn_audit(op, NULL) FROM rows))", "22000", "no checked row"),
        ("enn_prevalence(enn_adjust(sketch, audit), method => 'ppi')", "22000", "is of another"),
        ("enn_prevalence(sketch, method => 'ppi')", "22000", "needs an audit"),
        (
            "(SELECT prevalence_agg(it) FROM unnest(ARRAY[sketch, enn_adjust(sketch, audit)]) AS it)",
            "22000",
            "one audit",
        ),
        (
            "(SELECT enn_audit(op, CASE WHEN enn_probability(op, 'negative') > 0.5 THEN label END) FROM rows)",
            "22000",
            "not a random sample",
        ),
        ("(SELECT enn_audit(op, 'good') FROM rows)", "22023", "no label \"good\""),
        (
            "(SELECT enn_audit(enn_opinion('Good.', 'sentiment', v), 'positive') FROM generate_series(1, 2) AS v)",
            "22000",
            "other weights",
        ),
        ("'{\"format\":1}'::prevalence_audit", "22P02", "prevalence audit"),
    ] {
        db.fails(&format!("SELECT {expression} FROM sketches, audit WHERE g = '1'"), code, words);
    }
}

#[test]
fn a_sketch_of_format_1_merges_with_new_ones_and_can_be_adjusted() {
    let mut db = crate::harness::Cluster::shared().empty_database("");
    let fixture =
        ["-X", "-v", "ON_ERROR_STOP=1", "-f", "pg_test/fixtures/stored.sql", "-d", &db.name];
    succeed(std::process::Command::new("psql").args(fixture));
    db.holds(
        "SELECT (e).n = 18 AND (e).n_ood = 4 AND abs((e).estimate - 4 / 9.0) < 0.05
         FROM (SELECT enn_prevalence(prevalence_agg(sketch)::text::prevalence_sketch) AS e
               FROM (SELECT sketch FROM sketches UNION ALL SELECT prevalence_agg(op) FROM opinions) AS both_formats) AS merged",
    );
    db.holds(
        "SELECT (enn_prevalence(enn_adjust(sketch, (SELECT enn_audit(op, 'positive') FROM opinions)))).estimate > 0.7 FROM sketches",
    );
}

#[test]
fn the_error_that_two_groups_share_cancels() {
    let mut db = Db::new();
    for version in [1, 2] {
        db.holds(&format!(
            "WITH o AS MATERIALIZED (
                 SELECT enn_opinion('Great food and friendly staff.', NULL, {version}) AS good,
                        enn_opinion('Cold food and rude staff.', NULL, {version}) AS bad),
             sketches AS (
                 SELECT prevalence_agg(CASE WHEN i % 100 < 44 THEN bad ELSE good END) AS a,
                        prevalence_agg(CASE WHEN i % 100 < 37 THEN bad ELSE good END) AS b
                 FROM o, generate_series(1, 100000) AS i)
             SELECT abs(enn_prob_greater(a, b, 'negative') - other.prob_greater) < 0.001
                AND other.lower > 0 AND same.prob_greater > 0.9999
                -- Independent errors would give the root of the sum of the squared widths.
                AND other.upper - other.lower < 0.7 * sqrt((of_a.upper - of_a.lower) ^ 2 + (of_b.upper - of_b.lower) ^ 2)
                AND 0.07 BETWEEN same.lower AND same.upper AND other.lower < same.lower
                AND enn_compare(a, a, same_group => true) IS NOT NULL AND (enn_compare(a, a)).prob_greater = 0.5
             FROM sketches, enn_compare(a, b, 'negative', same_group => true) AS same, enn_compare(a, b, 'negative') AS other,
                  enn_prevalence(a, 'negative') AS of_a, enn_prevalence(b, 'negative') AS of_b"
        ));
    }
}

#[test]
fn without_a_model_a_comparison_is_that_of_two_proportions() {
    // 0.28 and 0.26 of 1,000 rows each have a standard error of 0.01985 between them.
    Db::new().holds(
        "WITH certain AS (
             SELECT prevalence_agg(enn_opinion_from_alpha(CASE WHEN n <= 280 THEN '{1,1e9}' ELSE '{1e9,1}' END::float8[])) AS a,
                    prevalence_agg(enn_opinion_from_alpha(CASE WHEN n <= 260 THEN '{1,1e9}' ELSE '{1e9,1}' END::float8[])) AS b
             FROM generate_series(1, 1000) AS n)
         SELECT greatest(abs(difference - 0.02), abs(upper - 0.0589), abs(lower + 0.0189), abs(prob_greater - 0.843)) < 0.001
         FROM certain, enn_compare(a, b)",
    );
}

#[test]
fn a_rate_is_less_certain_than_the_share_among_few_rows() {
    Db::new().holds(
        "SELECT bool_and(rate.estimate = share.estimate AND CASE WHEN size = 5
                    THEN share.lower > 0.7 AND rate.lower < 0.65 ELSE abs(rate.lower - share.lower) < 0.005 END)
         FROM unnest('{5, 50000}'::int[]) AS size,
              LATERAL (SELECT prevalence_agg(op) AS sketch FROM enn_opinion('Great food, lovely staff.') AS op, generate_series(1, size)) AS s,
              enn_rate(sketch) AS rate, enn_prevalence(sketch) AS share",
    );
}

#[test]
fn a_group_of_mostly_flagged_rows_gets_one_warning_and_a_wide_interval() {
    let mut db = Db::new();
    let groups = "SELECT prevalence_posterior(CASE WHEN i <= 20 THEN 'Cold food and rude staff.'
                             ELSE 'Zamówienie przyszło na czas' END, 'negative') AS e
                  FROM generate_series(1, 1000) AS i, generate_series(1, 3) AS g GROUP BY g";
    db.holds(&format!("SELECT bool_and((e).lower < 0.02 AND (e).n = 20 AND (e).n_ood = 980) FROM ({groups}) AS groups"));
    let warning = db.notices();
    assert_eq!(warning.matches("980 of a group's 1000 rows are flagged").count(), 1, "{warning}");
    assert!(warning.ends_with("use the model sentiment_multilingual."), "{warning}");
    db.run("SELECT prevalence_posterior(CASE WHEN i > 3 THEN 'Great food.' ELSE '' END) FROM generate_series(1, 100) AS i");
    assert_eq!(db.notices(), "");
}

#[test]
fn a_calibration_without_groups_keeps_the_fit_and_does_not_count_rows_twice() {
    let mut db = audited();
    db.run("CREATE VIEW sample AS SELECT op, checked AS label FROM rows WHERE checked IS NOT NULL");
    let figures = "SELECT abs(avg(estimate - truth)) < 0.04, round(avg(upper - lower)::numeric, 3)
        FROM (SELECT prevalence_agg(enn_recalibrate(op, 'mine')) AS sketch, avg((label = 'positive')::int) AS truth
              FROM rows GROUP BY g) AS groups, enn_prevalence(sketch)";
    db.run("CALL enn_calibrate('mine', 'sample', NULL, 'op', from_model => 'sentiment')");
    let first = db.text(figures);
    assert!(first.starts_with("t|"), "{first}");
    db.run("CALL enn_calibrate('mine', 'sample', NULL, 'op')");
    assert_eq!(db.text(figures), first);
}

#[test]
fn a_refitted_flag_reaches_stored_opinions_with_no_scoring() {
    let mut db = Db::with_model();
    db.run(
        "CREATE TABLE odd AS SELECT id, text || ' quark ' || repeat('orbit ', id % 3) AS text, label FROM labeled;
         ALTER TABLE odd ADD op opinion; UPDATE odd SET op = enn_opinion(text)",
    );
    db.holds("SELECT avg(enn_is_ood(op)::int) > 0.5 FROM odd");
    db.run("CALL enn_calibrate('m', 'odd', NULL)");
    db.holds(
        "SELECT avg(enn_is_ood(fresh)::int) < 0.06 AND bool_and(enn_version(new) = 2 AND enn_label(new) = enn_label(fresh))
            AND avg(abs(vacuity(new) - vacuity(fresh))) < 0.005
         FROM odd, enn_opinion(text) AS fresh, enn_recalibrate(op, 'm') AS new",
    );
    // The texts are swapped for others, so an opinion that keeps its label was not scored again.
    db.run("CREATE TABLE expected AS SELECT id, enn_recalibrate(op, 'm') AS op FROM odd; UPDATE odd SET text = 'good'");
    db.run("UPDATE odd SET op = enn_opinion('bad', 'sentiment') WHERE id = 1");
    db.run("CALL enn_backfill('odd', 'text', 'op', 'm')");
    db.holds("SELECT bool_and(odd.op = CASE WHEN id = 1 THEN enn_opinion('good') ELSE e.op END) FROM odd JOIN expected AS e USING (id)");
    db.retrain(1);
    db.fails(
        "SELECT enn_recalibrate(op, 'm') FROM odd",
        "22000",
        "not made with the weights of version 3",
    );
}
