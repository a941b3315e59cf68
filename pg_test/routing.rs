//! `enn_suggest`, `enn_label_set`, `enn_report`, `enn_thresholds` and `enn_json`.

use crate::harness::{Db, training};

/// A model of three labels, a fifth of whose rows have a random one, and new rows with its opinions.
fn with_noisy_model() -> Db {
    let mut db = Db::with_task();
    db.run(
        "CREATE TABLE noisy AS
         SELECT row_number() OVER (ORDER BY md5(id || ' ' || n)) AS id, text || ' ' || n AS text,
                CASE WHEN random() < 0.2 THEN (ARRAY['negative', 'neutral', 'positive'])[ceil(3 * random())] ELSE label END AS label
         FROM labeled, generate_series(1, 15) AS n;
         CREATE VIEW training AS SELECT * FROM noisy WHERE id % 2 = 0",
    );
    db.run(r#"CALL train_enn('m', 'training', backbone => 'ngrams', options => '{"validation_share": 0.5}')"#);
    db.run(
        "CREATE TABLE fresh AS SELECT *, enn_opinion(text, 'm') AS op FROM noisy WHERE id % 2 = 1",
    );
    db
}

#[test]
fn a_set_holds_the_true_label_as_often_as_its_level() {
    let mut db = with_noisy_model();
    db.holds(
        "SELECT bool_and(abs(coverage - level) < 0.02 AND has_winner_first)
         FROM (SELECT level, avg((label = ANY (labels))::int) AS coverage, bool_and(labels[1] = enn_label(op)) AS has_winner_first
               FROM fresh, unnest('{0.9, 0.95}'::float8[]) AS level, enn_label_set(op, level) AS labels GROUP BY level) AS levels",
    );
    db.holds("SELECT cardinality(enn_label_set(enn_opinion('', 'm'), 0.5)) = 3 AND enn_label_set(NULL) IS NULL");
    db.fails("SELECT enn_label_set(op, 0.9999) FROM fresh", "55000", "needs 9999 held-out rows");
    db.fails("SELECT enn_label_set(enn_opinion('good'))", "55000", "enn_calibrate");
    db.run("CALL enn_calibrate('mine', 'labeled', NULL, from_model => 'sentiment')");
    db.holds("SELECT 'positive' = ANY (enn_label_set(enn_opinion('good', 'mine')))");
}

#[test]
fn the_reports_agree_with_plain_sql_on_texts_and_on_opinions() {
    let mut db = with_noisy_model();
    for function in [
        "enn_report('m', 'fresh', {})",
        "enn_thresholds('m', 'fresh', {})",
        "enn_evaluate('m', 'fresh', NULL, {})",
    ] {
        let [texts, opinions] = ["'text'", "'op'"]
            .map(|column| db.rows(&format!("SELECT * FROM {}", function.replace("{}", column))));
        assert_eq!(texts, opinions);
    }
    db.holds(
        "SELECT count(*) = 3 AND bool_and(r.n = e.n AND r.confused_with = e.confused_with AND abs(r.recall - e.recall) < 1e-9
                AND abs(r.flagged - e.flagged) < 1e-9 AND coalesce(abs(r.precision - e.precision) < 1e-9, r.precision IS NULL))
         FROM enn_report('m', 'fresh', 'op') AS r, LATERAL (
             SELECT count(*) FILTER (WHERE label = r.label) AS n,
                    avg((enn_label(op) = label)::int) FILTER (WHERE label = r.label) AS recall,
                    avg((enn_label(op) = label)::int) FILTER (WHERE enn_label(op) = r.label) AS precision,
                    avg(enn_is_ood(op)::int) FILTER (WHERE label = r.label) AS flagged,
                    mode() WITHIN GROUP (ORDER BY enn_label(op)) FILTER (WHERE label = r.label AND enn_label(op) <> label) AS confused_with
             FROM fresh) AS e",
    );
    db.holds(
        "SELECT bool_and(abs(t.share_kept - e.kept) < 1e-9 AND coalesce(abs(t.accuracy - e.accuracy) < 1e-9, t.accuracy IS NULL))
         FROM enn_thresholds('m', 'fresh', 'op') AS t, LATERAL (
             SELECT avg(is_kept::int) AS kept, avg((enn_label(op) = label)::int) FILTER (WHERE is_kept) AS accuracy
             FROM fresh, LATERAL (SELECT enn_probability(op, enn_label(op)) >= t.probability) AS k (is_kept)) AS e",
    );
}

#[test]
fn the_accuracy_has_wilsons_interval() {
    let mut db = Db::with_model();
    db.run(
        "CREATE TABLE judged AS SELECT enn_opinion('good kind') AS text, CASE WHEN n <= 81 THEN 'positive' ELSE 'negative' END AS label
         FROM generate_series(1, 263) AS n",
    );
    // Newcombe 1998 gives 0.2553 to 0.3662 for 81 of 263.
    let found = "SELECT metric, round(value::numeric, 4) FROM enn_evaluate('m', 'judged') WHERE metric LIKE 'accuracy_%'";
    assert_eq!(
        db.rows(found),
        ["accuracy_n|263.0000", "accuracy_lower|0.2553", "accuracy_upper|0.3662"]
    );
}

#[test]
fn suggestions_are_conflicts_and_strangers_that_are_new_and_unlike_each_other() {
    let mut db = Db::with_task();
    db.run("CALL train_enn('m', 'labeled', 'other', backbone => 'ngrams')");
    db.run(
        "CREATE TABLE pool AS SELECT row_number() OVER () AS id, text FROM (
             SELECT text FROM labeled UNION ALL TABLE other UNION ALL VALUES (''), (NULL)
             UNION ALL SELECT 'our great stay was rude' || repeat(' ', n % 9) FROM generate_series(1, 3000) AS n) AS texts;
         CREATE TABLE suggested AS SELECT * FROM enn_suggest('m', 'pool', 10, key_column => 'id', labeled => 'labeled')",
    );
    db.holds(
        "SELECT count(*) = 10 AND bool_and(s.text = p.text AND opinion = enn_opinion(p.text, 'm'))
            AND count(*) FILTER (WHERE s.text LIKE 'our great stay was rude%' AND reason = 'conflict') = 1
            AND bool_and((reason = 'unfamiliar') = enn_is_ood(opinion))
            AND bool_and(s.text <> '' AND s.text NOT IN (SELECT text FROM labeled))
         FROM suggested AS s JOIN pool AS p ON key = id::text",
    );
    db.holds(
        "SELECT count(*) FILTER (WHERE reason = 'conflict') = 8 FROM enn_suggest('m', 'pool', 10)",
    );
    db.fails("SELECT enn_suggest('m', 'pool', -1)", "22023", "not -1");
}

#[test]
fn an_opinion_as_json_names_each_probability() {
    let mut db = Db::with_task();
    db.run(&training("m", ""));
    db.holds(
        "SELECT (j #>> '{probabilities, positive}')::float8 = enn_probability(op) AND (j ->> 'vacuity')::float8 = vacuity(op)
            AND (j ->> 'dissonance')::float8 = dissonance(op) AND j ->> 'label' = 'positive'
         FROM enn_opinion('good kind', 'm') AS op, enn_json(op) AS j",
    );
}

#[test]
fn accepted_rows_keep_their_bound_and_ten_rows_do_not_change_it() {
    // The model gets over a fifth of these rows wrong, and even its surest are wrong in 13%.
    let mut db = with_noisy_model();
    let kept = "SELECT avg(enn_accept(op, 0.3)::int) > 0.9, bool_or(enn_accept(op, 0.05)),
                       bool_or(enn_accept(op, 0.5) AND enn_is_ood(op))
                FROM fresh";
    assert_eq!(db.text(kept), "t|f|f");
    db.holds(
        "SELECT count(*) > 1000 AND avg((enn_label(op) <> label)::int) <= 0.22 FROM fresh WHERE enn_accept(op, 0.22)",
    );
    db.holds("SELECT enn_accept(NULL, 0.1) IS NULL AND NOT enn_accept(enn_opinion('', 'm'), 0.5)");
    // 0.999 to the power of 2,995 is the first below 0.05.
    db.fails("SELECT enn_accept(op, 0.001) FROM fresh", "55000", "needs 2995 held-out rows");
    db.fails("SELECT enn_accept(op, 2) FROM fresh", "22023", "max_error");
    db.fails("SELECT enn_accept(op, 0.1, 1) FROM fresh", "22023", "confidence");
    db.run("CREATE VIEW ten AS SELECT * FROM fresh WHERE id < 20");
    db.run("CALL enn_calibrate('m', 'ten', NULL)");
    db.run("UPDATE fresh SET op = enn_recalibrate(op, 'm')");
    assert_eq!(db.text(kept), "t|f|f");

    // Rows that chance cannot explain replace the held-out ones, though they are fewer.
    db.run(
        "CREATE VIEW clean AS SELECT op, enn_label(op) AS label FROM fresh ORDER BY id LIMIT 110",
    );
    db.run("CALL enn_calibrate('m', 'clean', NULL, 'op')");
    db.run("UPDATE fresh SET op = enn_recalibrate(op, 'm')");
    assert_eq!(db.text(kept), "t|t|f");
}

#[test]
fn planted_errors_are_found_though_the_model_learned_them_by_heart() {
    let mut db = Db::with_task();
    db.run(
        "CREATE TABLE planted AS
         SELECT id, text || ' ' || regexp_replace(md5(id::text), '(..)', '\\1 ', 'g') AS text,
                (id % 2 = 0) <> (id % 25 = 0) AS label FROM labeled;
         CREATE TABLE short AS SELECT id, l.text, p.label FROM labeled AS l JOIN planted AS p USING (id);
         CREATE VIEW worded AS SELECT id, text, CASE WHEN label THEN 'positive' ELSE 'negative' END AS label FROM short;
         CREATE VIEW three AS SELECT * FROM planted WHERE id BETWEEN 24 AND 26",
    );
    db.run("CALL train_enn('m', 'planted', backbone => 'ngrams')");
    db.holds("SELECT avg((enn_label(enn_opinion(text, 'm')) = label::text)::int) > 0.7 FROM planted WHERE id % 25 = 0");
    for (model, tuning) in [("f", "frozen"), ("a", "adapter")] {
        db.run(&format!(
            r#"CALL train_enn('{model}', 'short', backbone => '{}', options => '{{"tuning": "{tuning}"}}')"#,
            crate::harness::tiny_backbone().display()
        ));
    }
    db.notices();
    // The adapters have seen the wrong labels, so they have no say.
    assert_eq!(
        db.text("SELECT * FROM enn_mislabeled('a', 'short', 16, key_column => 'id')"),
        db.text("SELECT * FROM enn_mislabeled('f', 'short', 16, key_column => 'id')")
    );
    for (model, table) in [("m", "planted"), ("f", "short")] {
        db.holds(&format!(
            "SELECT count(*) = 16 AND count(*) FILTER (WHERE key::int % 25 = 0 AND probability < 0.5) >= 14
                AND bool_and(label <> likelier_label)
             FROM enn_mislabeled('{model}', '{table}', 16, key_column => 'id')"
        ));
    }
    assert_eq!(db.notices(), "");
    db.holds(
        "SELECT count(*) FILTER (WHERE key::int % 25 = 0) >= 14 FROM enn_mislabeled('sentiment_fast', 'worded', 16, key_column => 'id')",
    );
    assert_eq!(db.text("SELECT count(*) FROM enn_mislabeled('m', 'three', 9)"), "3");
    db.fails("SELECT enn_mislabeled('m', 'three', -1)", "22023", "-1");
}

#[test]
fn with_many_labels_an_explanation_is_of_one() {
    let mut db = Db::with_task();
    db.run("INSERT INTO labeled (text, label) SELECT text, 'other' FROM other");
    db.run("CALL train_enn('m', 'labeled', backbone => 'ngrams')");
    let explained = "SELECT string_agg(DISTINCT label, ','), (array_agg(word ORDER BY evidence DESC))[1] = 'rude'
                     FROM enn_explain('good great rude lovely room', 'm'";
    assert_eq!(db.text(&format!("{explained})")), "positive|f");
    assert_eq!(db.text(&format!("{explained}, 'negative')")), "negative|t");
    db.fails("SELECT enn_explain('good', 'm', 'nope')", "22023", "no label \"nope\"");
}
