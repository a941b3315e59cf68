//! Weights, sets of labels, `enn_mean`, `enn_drift` and `enn_q_value`.

use crate::harness::Db;
use crate::prevalence::{PARALLEL, with_reviews};
use crate::prevalence_calibration::TOO_KIND;

#[test]
fn weights_are_relative_and_null_or_zero_leaves_a_row_out() {
    let mut db = Db::new();
    db.run(TOO_KIND);
    db.run(
        "CREATE TABLE rows AS SELECT g, label, op, nullif(g % 5, 1)::float8 * g AS w,
                CASE WHEN random() < 0.03 THEN label END AS checked FROM labeled; ANALYZE rows",
    );
    let serial = db
        .text("SELECT md5(prevalence_agg(op, w)::text || enn_audit(op, checked, g, w)) FROM rows");
    db.run(PARALLEL);
    db.holds(&format!(
        "SELECT md5(prevalence_agg(op, w)::text || enn_audit(op, checked, g, w)) = '{serial}' FROM rows WHERE w > 0"
    ));
    db.holds(
        "SELECT prevalence_agg(op, 1) = prevalence_agg(op) AND enn_audit(op, checked, 1.0) = enn_audit(op, checked)
            AND enn_audit(op, checked, w) = enn_audit(op, checked, NULL::text, w) FROM rows",
    );
    db.holds(
        "SELECT abs(plain.estimate - scaled.estimate) + abs(plain.lower - scaled.lower) < 1e-5
            AND truth BETWEEN plain.lower AND plain.upper AND plain.upper - plain.lower < 0.12
         FROM (SELECT enn_adjust(prevalence_agg(op, w), enn_audit(op, checked, g, w)) AS a,
                      enn_adjust(prevalence_agg(op, w / 7e5), enn_audit(op, checked, g, w / 7e5)) AS b,
                      sum(w) FILTER (WHERE label = 'positive') / sum(w) AS truth FROM rows) AS s,
              enn_prevalence(a) AS plain, enn_prevalence(b) AS scaled",
    );
    for weight in ["-1", "'inf'", "'NaN'"] {
        for call in ["prevalence_agg(op", "enn_audit(op, checked", "enn_audit(op, checked, g"] {
            db.fails(
                &format!("SELECT {call}, {weight}::float8) FROM rows"),
                "22023",
                "a weight must be",
            );
        }
    }
}

#[test]
fn weighted_texts_count_as_their_opinions() {
    with_reviews().holds(
        "SELECT prevalence_agg(text, stars - 1) = prevalence_agg(enn_opinion(text), stars - 1)
            AND enn_audit(text, checked, business, n) = enn_audit(enn_opinion(text), checked, business, n)
         FROM demo, LATERAL (SELECT CASE WHEN stars > 3 THEN 'positive' ELSE 'negative' END) AS c (checked)
         WHERE n % 8 = 0",
    );
}

/// Certain opinions of the labels 1 to 3, in the proportions 1 : 3 : 6 and 6 : 3 : 1.
const CERTAIN: &str = "
    CREATE FUNCTION certain(k int) RETURNS opinion RETURN enn_opinion_from_alpha(
        ARRAY[1 + 1e9 * (k = 1)::int, 1 + 1e9 * (k = 2)::int, 1 + 1e9 * (k = 3)::int]);
    CREATE TABLE sketches AS SELECT prevalence_agg(certain(k)) AS a, prevalence_agg(certain(4 - k)) AS b
    FROM generate_series(0, 999) AS i, width_bucket(i, '{0, 100, 400}'::int[]) AS k";

#[test]
fn a_set_of_labels_has_the_share_of_its_members() {
    let mut db = Db::new();
    db.run(CERTAIN);
    // A share of 0.9 in 1,000 rows has a standard error of 0.0095.
    db.holds(
        "SELECT share.label = '2, 3' AND abs(share.estimate - 0.9) < 1e-3 AND abs(share.lower - 0.8814) < 0.002
            AND rate = share AND abs(difference - 0.5) < 2e-3
            AND enn_prevalence(a, ARRAY['2']) = enn_prevalence(a, '2')
         FROM sketches, enn_prevalence(a, ARRAY['3', '2']) AS share, enn_rate(a, label => ARRAY['2', '3', '2']) AS rate,
              enn_compare(a, b, ARRAY['2', '3'])",
    );
    for (labels, words) in
        [("{}", "an empty array"), ("{2, NULL}", "not NULL"), ("{2, 7}", "no label \"7\"")]
    {
        db.fails(
            &format!("SELECT enn_prevalence(a, '{labels}'::text[]) FROM sketches"),
            "22023",
            words,
        );
    }
}

#[test]
fn a_mean_needs_labels_that_are_numbers() {
    let mut db = Db::new();
    db.run(CERTAIN);
    db.holds("SELECT abs(enn_mean(enn_opinion_from_alpha('{2, 3, 5}')) - 2.3) < 1e-9");
    // The labels have a variance of 0.45, so their mean has a standard error of 0.0212.
    db.holds(
        "SELECT abs(estimate - 2.5) < 2e-3 AND abs(upper - 2.5416) < 0.004 AND (n, n_ood) = (1000, 0)
         FROM sketches, enn_mean(a)",
    );
    for argument in ["enn_opinion('Good.')", "prevalence_agg('Good.'::text)"] {
        db.fails(
            &format!("SELECT enn_mean({argument})"),
            "22000",
            "\"negative\", which is not a number",
        );
    }
}

#[test]
fn drift_has_a_row_for_the_flag_and_for_each_label() {
    let mut db = Db::new();
    db.run(CERTAIN);
    let rows = db.rows(
        "SELECT measure, round(before::numeric, 2), round(after::numeric, 2), 0 BETWEEN lower AND upper
         FROM sketches, enn_drift(a, b)",
    );
    assert_eq!(rows, ["flagged|0.00|0.00|t", "1|0.10|0.60|f", "2|0.30|0.30|t", "3|0.60|0.10|f"]);
}

#[test]
fn q_values_are_those_of_each_partition_and_skip_nulls() {
    let mut db = Db::new();
    let rows = db.rows(
        "SELECT round((enn_q_value(p) OVER (PARTITION BY part))::numeric, 4)
         FROM (VALUES (1, 1, 0.995), (2, 1, 0.02), (3, 1, NULL), (4, 1, 0.5), (5, 2, 0.02)) AS v (i, part, p) ORDER BY i",
    );
    assert_eq!(rows, ["0.0300", "0.0600", "", "1.0000", "0.0400"]);
    db.fails("SELECT enn_q_value(95) OVER ()", "22023", "prob_greater must be from 0 to 1, not 95");
}
