//! `enn_calibrate`, `enn_evaluate_prevalence`, and groups that mix versions.

use crate::harness::Db;
use crate::prevalence::with_reviews;

/// Opinions as the built-in model might store them in a domain where it is too kind by 1.5 in
/// log-odds. Odd groups are for calibration and even ones for testing.
pub const TOO_KIND: &str = "
    SELECT setseed(0.125);
    CREATE FUNCTION made_by(model text, op opinion) RETURNS opinion RETURN (op::jsonb
        || (SELECT enn_opinion('', model)::jsonb - 'alpha' - 'ood' - 'label'))::text::opinion;
    CREATE TABLE labeled AS
    WITH truth AS MATERIALIZED (
        SELECT g, random() < 0.1 + 0.8 * g / 160 AS good,
               sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()) AS noise
        FROM generate_series(1, 160) AS g, generate_series(1, 40 + g % 4 / 2 * 80))
    SELECT g, CASE WHEN good THEN 'positive' ELSE 'negative' END AS label,
           (enn_opinion_from_alpha(ARRAY[1 + 200 / (1 + odds), 1 + 200 * odds / (1 + odds)])::jsonb
            || (SELECT enn_opinion('')::jsonb - 'alpha' - 'ood' - 'label'))::text::opinion AS op
    FROM truth, exp(2 * noise + 4 * good::int - 2 + 1.5) AS odds;
    CREATE VIEW calibration AS SELECT * FROM labeled WHERE g % 2 = 1;
    CREATE VIEW test AS SELECT * FROM labeled WHERE g % 2 = 0";

const CALIBRATE: &str =
    "CALL enn_calibrate('mine', 'calibration', 'g', 'op', from_model => 'sentiment')";

fn calibrated() -> Db {
    let mut db = Db::new();
    db.run(TOO_KIND);
    db.run(CALIBRATE);
    db
}

#[test]
fn calibration_removes_a_bias_and_its_intervals_cover() {
    let mut db = calibrated();
    let mut figures = |model: &str, condition: &str| {
        db.holds(&format!(
            "SELECT {condition} FROM enn_evaluate_prevalence('{model}', 'test', 'g', 'op', level => 0.9)
             WHERE method = 'auto' AND group_size = 'all'"
        ));
    };
    figures("sentiment", "groups = 80 AND bias > 0.08");
    figures("mine", "abs(bias) < 0.015 AND error < 0.045 AND coverage >= 0.85");
    db.holds("SELECT enn_alpha(enn_opinion('Great.', 'mine')) = enn_alpha(enn_opinion('Great.'))");
}

#[test]
fn the_evaluation_agrees_with_the_aggregate() {
    calibrated().holds(
        "WITH found AS (
             SELECT (enn_prevalence(prevalence_agg(made_by('mine', op)), method => 'grouped')).*,
                    avg((label = 'positive')::int)::float8 AS truth
             FROM test GROUP BY g HAVING count(*) >= 100),
         expected AS (
             SELECT count(*) AS groups, avg(abs(estimate - truth)) AS error, avg(estimate - truth) AS bias,
                    avg((truth BETWEEN lower AND upper)::int) AS coverage, avg(upper - lower) AS width
             FROM found)
         SELECT s.groups = e.groups AND greatest(abs(s.error - e.error), abs(s.bias - e.bias),
                    abs(s.coverage - e.coverage), abs(s.width - e.width)) < 1e-9
         FROM expected AS e, enn_evaluate_prevalence('mine', 'test', 'g', 'op') AS s
         WHERE method = 'grouped' AND group_size = '100+'",
    );
}

#[test]
fn a_group_may_mix_versions_and_its_sketch_outlives_them() {
    let mut db = calibrated();
    db.run("CREATE TABLE mixed AS SELECT made_by('mine', op) AS op FROM test WHERE g = 80");
    db.run("CREATE VIEW few AS SELECT * FROM calibration WHERE g BETWEEN 70 AND 90");
    db.run("CALL enn_calibrate('mine', 'few', 'g', 'op')");
    assert!(db.notices().contains("widened for want of groups: public.few has 10"));
    db.run(
        "INSERT INTO mixed SELECT made_by('mine', op) FROM test WHERE g = 82;
         CREATE TABLE kept AS SELECT prevalence_agg(op) AS sketch FROM mixed",
    );
    db.holds(
        "SELECT count(DISTINCT enn_version(op)) = 2 AND (prevalence_posterior(op)).n = 160
            AND (SELECT avg((label = 'positive')::int) FROM test WHERE g IN (80, 82))
                BETWEEN (prevalence_posterior(op)).lower AND (prevalence_posterior(op)).upper
         FROM mixed",
    );
    let expected = db.text("SELECT prevalence_posterior(op) FROM mixed");
    db.run("SELECT enn_drop_model('mine')");
    assert_eq!(db.session().text("SELECT prevalence_posterior(op) FROM mixed"), expected);
    let sketch = db.text("SELECT sketch FROM kept");
    assert_eq!(Db::new().text(&format!("SELECT enn_prevalence('{sketch}')")), expected);
}

#[test]
fn texts_and_their_stored_opinions_calibrate_alike() {
    let mut db = with_reviews();
    db.run(
        "CREATE TABLE scored AS SELECT business AS g, text, enn_opinion(text) AS op,
             CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END AS label
         FROM demo WHERE n % 8 = 0",
    );
    db.run("CALL enn_calibrate('a', 'scored', 'g', from_model => 'sentiment')");
    db.run("CALL enn_calibrate('b', 'scored', 'g', 'op', from_model => 'sentiment')");
    db.holds(
        "SELECT prevalence_posterior(enn_opinion(text, 'a')) = prevalence_posterior(enn_opinion(text, 'b'))
            AND prevalence_posterior(enn_opinion(text, 'a')) <> prevalence_posterior(op) FROM scored",
    );
}

#[test]
fn unsuitable_tables_are_refused_and_change_nothing() {
    let mut db = Db::new();
    db.run(TOO_KIND);
    for (rows, code, words) in [
        ("g, label, op FROM labeled WHERE false", "22000", "no labeled groups"),
        ("NULL::int, label, op FROM labeled", "22000", "no labeled groups"),
        ("g, label, op FROM labeled WHERE label = 'positive'", "22000", "a single label"),
        ("g, 'neutral'::text, op FROM labeled", "22023", "no label \"neutral\""),
        (
            "g, label, enn_opinion_from_alpha('{9,1}') FROM labeled",
            "22000",
            "not made with the weights",
        ),
    ] {
        db.run(&format!("CREATE OR REPLACE VIEW bad (g, label, op) AS SELECT {rows}"));
        db.fails(&CALIBRATE.replace("'calibration'", "'bad'"), code, words);
    }
    db.fails(&CALIBRATE.replace("'g'", "'shop'"), "42703", "\"shop\"");
    db.fails("CALL enn_calibrate('sentiment', 'calibration', 'g', 'op')", "42939", "built in");
    db.fails("CALL enn_calibrate('mine', 'calibration', 'g', 'op')", "42704", "does not exist");
    let analyst = db.role("analyst", "");
    db.session_as(&analyst).fails(CALIBRATE, "42501", "enn_trainer");
    db.holds("SELECT count(*) = 0 FROM enn.models WHERE name = 'mine'");
}
