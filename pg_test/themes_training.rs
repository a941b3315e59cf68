//! Models of a user's own themes and tags.

use crate::harness::{Db, eventually, server_folder};

/// Each text has a clause for each of two codes, or leaves it out. The codes' names say nothing.
fn with_coded_rows() -> Db {
    let mut db = Db::new();
    db.run(
        "CREATE TABLE coded AS
         WITH food (clause, tone) AS (
                  SELECT format('The %s was %s.', dish, word), tone
                  FROM unnest('{soup, steak, curry, salad}'::text[]) AS dish,
                       (VALUES ('delicious', 'positive'), ('awful', 'negative')) AS t (word, tone)
                  UNION ALL SELECT 'We came on a ' || day || '.', NULL FROM unnest('{Monday, Friday, Sunday, whim}'::text[]) AS day),
              staff (clause, tone) AS (
                  SELECT format('Our %s was %s.', who, word), tone
                  FROM unnest('{waiter, waitress, host, barman}'::text[]) AS who,
                       (VALUES ('lovely', 'positive'), ('rude', 'Mixed')) AS t (word, tone)
                  UNION ALL SELECT 'It is near the ' || place || '.', NULL FROM unnest('{park, bank, pier, zoo}'::text[]) AS place)
         SELECT food.clause || ' ' || staff.clause AS text,
                jsonb_strip_nulls(jsonb_build_object('K1', food.tone, 'K2', staff.tone)) AS label,
                array_remove(ARRAY[CASE WHEN food.tone > '' THEN 'K1' END, CASE WHEN staff.tone > '' THEN 'K2' END], NULL) AS tags
         FROM food, staff;
         CREATE VIEW labeled AS SELECT * FROM coded WHERE md5(text) < 'b';
         CREATE VIEW unseen AS SELECT * FROM coded WHERE md5(text) >= 'b'",
    );
    db
}

fn metric(db: &mut Db, model: &str, column: &str, name: &str) -> f64 {
    db.value(&format!("SELECT value FROM enn_evaluate('{model}', 'unseen', label_column => '{column}') WHERE metric = '{name}'"))
}

#[test]
fn labeled_rows_teach_themes_that_their_names_do_not_tell() {
    let mut db = with_coded_rows();
    db.run("CALL train_enn('m', 'labeled')");
    assert!(metric(&mut db, "themes", "label", "mention_f1") < 0.5);
    assert!(metric(&mut db, "m", "label", "mention_f1") > 0.95);
    assert!(metric(&mut db, "m", "label", "accuracy") > 0.85);
    let text = "The soup was awful. It is near the park.";
    assert_eq!(
        db.rows(&format!("SELECT theme, enn_label(op) FROM enn_themes('{text}', model => 'm')")),
        ["K1|negative", "K2|absent"]
    );
    db.holds(&format!(
        "SELECT enn_label(op) = 'negative' FROM enn_themes('{text}', '{{food}}', 'm')"
    ));
    db.holds(
        "SELECT abs(truth - estimate) < 0.08 AND truth BETWEEN lower AND upper AND upper - lower < 0.3
         FROM (SELECT avg((label @> '{\"K1\": \"negative\"}')::int) AS truth, (prevalence_posterior(op, 'negative')).*
               FROM unseen, enn_themes(text, '{k1}', 'm')) AS t",
    );
    db.holds(
        "SELECT n = (SELECT count(*) FROM unseen WHERE unseen.label ->> 'K2' = 'Mixed')
         FROM enn_report('m', 'unseen') WHERE label = 'K2: negative'",
    );
    db.holds("SELECT count(*) BETWEEN 1 AND 3 AND bool_and(opinion::jsonb ? 'theme') FROM enn_suggest('m', 'unseen', 3)");

    let folder = server_folder().join("export");
    db.run(&format!(
        "SELECT enn_export('m', '{0}'); SELECT enn_import('copy', '{0}')",
        folder.display()
    ));
    db.holds(
        "SELECT bool_and(enn_alpha(a.op) = enn_alpha(b.op))
         FROM unseen, enn_themes(text, model => 'm') AS a JOIN enn_themes(text, model => 'copy') AS b USING (theme)",
    );
}

#[test]
fn a_column_of_arrays_trains_tags_and_a_watch_keeps_them() {
    let mut db = with_coded_rows();
    db.run("CALL train_enn('m', 'labeled', label_column => 'tags', backbone => 'themes_fast')");
    assert_eq!(
        db.text("SELECT labels, positive_label FROM enn.models WHERE name = 'm'"),
        "{absent,present}|present"
    );
    assert!(metric(&mut db, "m", "tags", "accuracy") > 0.95);
    db.run("CREATE TABLE inbox AS SELECT text, NULL::opinion[] AS ops FROM unseen");
    db.run("CALL enn_watch('inbox', 'text', 'ops', 'm')");
    eventually("the watch's batch", || db.value("SELECT bool_and(ops IS NOT NULL) FROM inbox"));
    db.holds(
        "SELECT bool_and(ops = ARRAY(SELECT op FROM enn_themes(text, model => 'm'))) FROM inbox",
    );
}

#[test]
fn three_rows_leave_the_names_as_good_as_they_were() {
    let mut db = with_coded_rows();
    db.run(
        "UPDATE coded SET label = replace(replace(label::text, 'K1', 'food'), 'K2', 'staff')::jsonb;
         CREATE VIEW three AS SELECT * FROM labeled WHERE label ?& '{food, staff}' ORDER BY md5(text) LIMIT 3",
    );
    db.run("CALL train_enn('m', 'three')");
    for name in ["mention_auc", "mention_f1", "accuracy"] {
        let [names, trained] = ["themes", "m"].map(|model| metric(&mut db, model, "label", name));
        assert!(names > 0.85 && trained > names - 0.03, "{name}: {names}, {trained}");
    }
}

#[test]
fn scrambled_labels_or_a_lost_theme_are_held_back_and_more_rows_are_not() {
    let mut db = with_coded_rows();
    db.run(
        "CREATE VIEW scrambled AS SELECT a.text, b.label
         FROM (SELECT text, row_number() OVER (ORDER BY md5(text)) AS n FROM coded) AS a
         JOIN (SELECT label, row_number() OVER (ORDER BY md5(text || 'x')) AS n FROM coded) AS b USING (n);
         CREATE VIEW narrower AS SELECT text, label - 'K2' AS label FROM coded",
    );
    for table in ["labeled", "scrambled", "narrower", "coded"] {
        db.run(&format!("CALL train_enn('m', '{table}', backbone => 'themes_fast')"));
    }
    assert_eq!(
        db.rows("SELECT deployed FROM enn.runs ORDER BY id"),
        ["t", "f", "f", "t"],
        "{}",
        db.notices()
    );
    assert!(db.notices().contains("lacks the deployed version's themes \"K2\""));
}

#[test]
fn labels_that_are_no_themes_are_errors_and_repeated_texts_get_a_notice() {
    let mut db = with_coded_rows();
    for (label, code, words) in [
        (r#"'{"price": "bad"}'::jsonb"#, "22023", "no label \"bad\""),
        (r#"'{"price": 3}'::jsonb"#, "22023", "the theme \"price\""),
        (r#"'"price"'::jsonb"#, "22023", "an array of tags"),
        ("'{}'::jsonb", "22000", "names a theme"),
        ("label::text", "42804", "looks like themes"),
    ] {
        db.run(&format!(
            "DROP VIEW IF EXISTS bad; CREATE VIEW bad AS SELECT text, {label} AS label FROM coded"
        ));
        db.fails("CALL train_enn('m', 'bad')", code, words);
    }
    db.fails(
        "CALL train_enn('m', 'coded', backbone => 'ngrams')",
        "22023",
        "a built-in model of themes",
    );
    db.run("CREATE VIEW long AS SELECT text, unnest(tags) AS label FROM coded");
    db.run("CALL train_enn('m', 'long', backbone => 'ngrams')");
    assert!(db.notices().contains("64 texts appear under several labels"), "{}", db.notices());
}
