//! Labels as people save them, which training, evaluation, calibration and audits read alike.

use crate::harness::Db;

/// Trains on the task's rows with `label` in place of their labels, and gives the model's labels.
fn labels_from(db: &mut Db, model: &str, label: &str) -> String {
    db.run(&format!(
        "DROP VIEW IF EXISTS saved; CREATE VIEW saved AS SELECT text, {label} AS label FROM labeled"
    ));
    db.run(&format!("CALL train_enn('{model}', 'saved', backbone => 'bag_of_words')"));
    db.text(&format!("SELECT labels FROM enn.models WHERE name = '{model}'"))
}

#[test]
fn every_spelling_gives_the_model_and_the_report_of_clean_labels() {
    let mut db = Db::with_task();
    db.run("UPDATE labeled SET label = 'très ' || label");
    labels_from(&mut db, "clean", "label");
    let report = db.text("SELECT * FROM enn_report('clean', 'labeled')");
    let some = [
        "replace(upper(label), 'è', 'È')",
        "normalize(label, NFD)",
        r"E'\ufeff' || label || E'\r'",
        r"replace(label, ' ', E'\u00a0')",
        "label || '.'",
    ]
    .map(|odd| format!("CASE WHEN id % 3 = 0 THEN {odd} ELSE label END"));
    for (i, label) in some.iter().map(String::as_str).chain(["' ' || label"]).enumerate() {
        labels_from(&mut db, &format!("m{i}"), label);
        assert_eq!(db.text("SELECT * FROM enn_report('clean', 'saved')"), report, "{label}");
    }
    assert!(db.notices().contains(r#""très positive" and "très positive." are read as one label"#));
    db.holds(
        "SELECT count(DISTINCT (labels, metrics)) = 1 AND count(*) = 7
         FROM enn.models JOIN (SELECT model AS name, metrics FROM enn.versions) AS v USING (name)
         WHERE owner IS NOT NULL",
    );
}

#[test]
fn booleans_are_two_labels_however_they_are_written() {
    let mut db = Db::with_task();
    let mixed = "(ARRAY['true', 'false', 'true', 'false', 'T', 'no', '1.0', '0'])[1 + id % 8]";
    assert_eq!(labels_from(&mut db, "m", mixed), "{false,true}");
    db.holds("SELECT bool_and(n = 200 AND recall > 0.95) FROM enn_report('m', 'saved')");
}

#[test]
fn a_retrain_keeps_the_deployed_spelling_when_another_becomes_commoner() {
    let mut db = Db::with_task();
    labels_from(&mut db, "m", "label");
    let shouted = "CASE WHEN id > 20 THEN upper(label) ELSE label END";
    assert_eq!(labels_from(&mut db, "m", shouted), "{negative,positive}");
    db.holds("SELECT deployed_version = 2 FROM enn.models WHERE name = 'm'");
}

#[test]
fn a_word_for_a_missing_value_is_left_out_and_named() {
    let mut db = Db::with_task();
    let with = |word: &str| format!("CASE WHEN id % 5 = 0 THEN '{word}' ELSE label END");
    for (i, word) in ["NA", "nan", "#N/A", "NULL", "None", "-", "\\N"].into_iter().enumerate() {
        assert_eq!(labels_from(&mut db, &format!("m{i}"), &with(word)), "{negative,positive}");
        assert!(
            db.notices().contains(&format!("left out {word:?}, taken for a missing label, in 80"))
        );
        assert_eq!(db.text("SELECT sum(n) FROM enn_report('m0', 'saved')"), "320");
    }

    // These are real labels.
    assert_eq!(labels_from(&mut db, "none", &with("none")), "{negative,none,positive}");
    assert!(db.notices().contains("\"none\" is trained as a label"));
    let capitals = format!("initcap({})", with("none"));
    assert_eq!(labels_from(&mut db, "capitals", &capitals), "{Negative,None,Positive}");
    assert_eq!(labels_from(&mut db, "signs", "(ARRAY['+', '-'])[1 + id % 2]"), "{+,-}");
    db.run("CREATE TYPE region AS ENUM ('EU', 'NA')");
    assert_eq!(labels_from(&mut db, "region", "('{EU,NA}'::region[])[1 + id % 2]"), "{EU,NA}");
    assert_eq!(db.text("SELECT sum(n) FROM enn_report('region', 'saved')"), "400");
}

#[test]
fn header_rows_are_left_out_everywhere_and_a_label_named_as_its_column_is_not() {
    let mut db = Db::with_task();
    db.run(
        "CREATE VIEW spam AS SELECT text, replace(label, 'negative', 'spam') AS spam FROM labeled;
         CREATE VIEW joined AS SELECT text, label FROM labeled
         UNION ALL VALUES ('text', 'label'), ('Text', 'Label'), ('review', 'verdict'), ('review', 'verdict')",
    );
    db.run("CALL train_enn('m', 'joined', backbone => 'bag_of_words')");
    db.run("CALL enn_calibrate('m', 'joined', NULL)");
    assert_eq!(
        db.text("SELECT label, n FROM enn_report('m', 'joined')"),
        "negative|200\npositive|200"
    );
    db.run("CALL train_enn('s', 'spam', label_column => 'spam', backbone => 'bag_of_words')");
    assert_eq!(db.text("SELECT labels FROM enn.models WHERE name = 's'"), "{positive,spam}");

    // Among a few rows, a single one is no slip.
    db.run("CREATE VIEW few AS SELECT text, label FROM labeled WHERE id < 9 UNION ALL VALUES ('so so', 'neutral')");
    db.fails("SELECT enn_report('m', 'few')", "22023", "no label \"neutral\"");
}

#[test]
fn an_audit_takes_labels_and_groups_of_any_type() {
    let mut db = Db::with_task();
    labels_from(&mut db, "m", "id % 2 = 0");
    db.run(
        "SET enn.model = m;
         CREATE TABLE t AS SELECT id, shop, text, enn_opinion(text) AS op,
             CASE WHEN id <= 100 THEN id % 2 = 0 END AS good FROM labeled",
    );
    let typed = "CASE WHEN good THEN ' TRUE ' WHEN NOT good THEN 'f' WHEN id = 400 THEN 'label' ELSE 'NA' END";
    for x in ["op", "text"] {
        for checked in
            ["good", "good::int", "good::int::numeric(2, 1)", "good::text::varchar", typed]
        {
            for group in ["shop", "shop::int8", "shop::text", "shop::char(5)"] {
                db.holds(&format!(
                    "SELECT enn_audit({x}, {checked}, {group}) = enn_audit(op, good::text, shop::text)
                        AND enn_audit({x}, {checked}) = enn_audit(op, good::text) FROM t"
                ));
            }
        }
    }
    db.holds("SELECT enn_audit(op, good, 'a') = enn_audit(op, good::text, 'a') FROM t");
    db.holds("SELECT enn_audit(op, NULL, NULL) = enn_audit(op, NULL::bool, NULL::int) FROM t");
    db.fails("SELECT enn_audit(op, shop) FROM t", "22023", "no label \"2\"");
}
