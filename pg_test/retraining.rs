//! The guard on retraining, and what a calibration may change.

use crate::harness::Db;
use crate::lifecycle::CACHE;

/// `pool (id, shop, text, label)` has 8,000 distinct texts. A fifth of their labels contradict them,
/// and rare words let a model learn those by heart.
fn with_pool() -> Db {
    let mut db = Db::with_task();
    db.run(
        "CREATE TABLE pool AS
         SELECT row_number() OVER (ORDER BY md5(id || ' ' || n)) AS id, (id * 7 + n) % 101 AS shop,
                text || ' ' || regexp_replace(left(md5(n || ' ' || id), 30), '(.{3})', '\\1 ', 'g') AS text,
                (label = 'positive') = (random() < 0.8) AS label
         FROM labeled, generate_series(1, 20) AS n",
    );
    db
}

const SCRAMBLED: &str = "hashtext(text) % 2 = 0";

/// Trains `m` on the first rows of the pool, and gives the run's message.
fn retrain(db: &mut Db, rows: usize, label: &str, arguments: &str) -> String {
    db.run(&format!(
        "CREATE OR REPLACE VIEW tonight AS SELECT shop, text, {label} AS label FROM pool WHERE id <= {rows}"
    ));
    db.run(&format!("CALL train_enn('m', 'tonight', backbone => 'ngrams' {arguments})"));
    db.text("SELECT message FROM enn.runs ORDER BY id DESC LIMIT 1")
}

fn calibrate(db: &mut Db, rows: &str, group: &str) {
    db.run(&format!("CREATE OR REPLACE VIEW checked AS SELECT * FROM pool WHERE {rows}"));
    db.run(&format!("CALL enn_calibrate('m', 'checked', {group})"));
}

#[track_caller]
fn assert_says(message: String, words: &str) {
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_growing_table_is_deployed_every_night_and_a_broken_one_never() {
    let mut db = with_pool();
    for rows in [1000, 1000, 1050, 1500, 6000] {
        assert_says(retrain(&mut db, rows, "label", ""), "is deployed");
        assert_says(retrain(&mut db, rows, SCRAMBLED, ""), "not deployed: its macro_f1");
        calibrate(&mut db, "id > 7950", "NULL");
    }
    assert_says(retrain(&mut db, 40, "label", ""), "a comparison needs 20");
    db.holds("SELECT max(length(training_record)) BETWEEN 20000 AND 26000 FROM enn.version_entry");
    db.run("SELECT enn_drop_model('m')");
    db.holds("SELECT count(training_record) = 0 FROM enn.version_entry");
}

#[test]
fn a_calibration_does_not_disarm_the_guard_of_a_small_table() {
    let mut db = Db::with_task();
    let train = |label: &str| {
        format!(
            r#"CREATE OR REPLACE VIEW few AS SELECT text, {label} AS label FROM labeled WHERE id <= 80;
               CALL train_enn('m', 'few', backbone => '{}', options => '{{"keep_versions": 1}}')"#,
            crate::harness::tiny_backbone().display()
        )
    };
    db.run(&train("id % 2 = 0"));
    db.run("CREATE VIEW checked AS SELECT text, id % 2 = 0 AS label FROM labeled WHERE id > 370");
    db.run("CALL enn_calibrate('m', 'checked', NULL)");
    db.run(&train(SCRAMBLED));
    db.run(&train("id % 2 = 0"));
    assert_eq!(db.text("SELECT array_agg(deployed ORDER BY id) FROM enn.runs"), "{t,t,f,t}");
}

#[test]
fn a_change_of_groups_is_not_judged_on_what_the_deployed_version_knows_by_heart() {
    let mut db = with_pool();
    let by_shop = ", group_column => 'shop'";
    for has_record in [true, false] {
        retrain(&mut db, 5000, "label", r#", options => '{"deploy": "always"}'"#);
        db.holds("SELECT value > 0.87 FROM enn_evaluate('m', 'tonight') WHERE metric = 'accuracy'");
        calibrate(&mut db, "id > 7970", "'shop'");
        if !has_record {
            // Release 0.2.0 stored its versions so.
            db.run("UPDATE enn.version_entry SET training_record = NULL");
        }
        let untrained = format!(r#"{by_shop}, options => '{{"epochs": 0.001}}'"#);
        assert_says(retrain(&mut db, 5000, "label", &untrained), "neither has trained on");
        assert_says(retrain(&mut db, 5000, "label", by_shop), "is deployed");
        assert_says(retrain(&mut db, 5000, "label", ""), "calibration on groups");
    }
}

#[test]
fn groups_that_were_not_fitted_do_not_count() {
    let mut db = with_pool();
    retrain(&mut db, 1000, "label", "");
    calibrate(&mut db, "id > 7970", "'shop'");
    assert_says(retrain(&mut db, 1000, "label", ""), "is deployed");
}

#[test]
fn a_student_replaces_only_a_student_of_the_same_teacher() {
    let mut db = with_pool();
    db.run("CREATE VIEW flipped AS SELECT text, NOT label AS label FROM pool WHERE id <= 1000");
    db.run("CALL train_enn('wrong', 'flipped', backbone => 'ngrams')");
    db.run("CREATE VIEW truth AS SELECT text, label = 'positive' AS label FROM labeled");
    db.run("CALL train_enn('right', 'truth', backbone => 'ngrams')");
    let taught_by = |teacher: &str| format!(r#", options => '{{"teacher": "{teacher}"}}'"#);
    for _ in 0..2 {
        assert_says(retrain(&mut db, 1000, "label", &taught_by("right")), "is deployed");
    }
    assert_says(retrain(&mut db, 1000, "label", &taught_by("wrong")), "only its teacher's labels");
    db.run("CALL train_enn('m', 'truth', backbone => 'ngrams')");
    assert_says(db.notices(), "version 4 of model \"m\" is deployed");
    assert_says(retrain(&mut db, 1000, "label", &taught_by("right")), "only its teacher's labels");
}

#[test]
fn built_in_weights_are_judged_on_every_held_out_row() {
    let mut db = Db::with_task();
    db.run("CALL enn_calibrate('m', 'labeled', NULL, from_model => 'sentiment_fast')");
    db.run("CREATE VIEW few AS SELECT * FROM labeled WHERE id <= 60");
    db.run("CALL train_enn('m', 'few', backbone => 'ngrams')");
    assert_says(db.notices(), "a comparison needs 20");
    db.run("CALL train_enn('m', 'labeled', backbone => 'ngrams')");
    assert_says(db.notices(), "version 3 of model \"m\" is deployed");
}

#[test]
fn ten_rows_only_nudge_and_calibrations_are_pruned_and_share_a_cache_file() {
    let mut db = with_pool();
    retrain(&mut db, 5000, "label", r#", options => '{"keep_versions": 3}'"#);
    let figures = "SELECT avg(enn_is_ood(op)::int)::float8, avg((label::text = ANY (enn_label_set(op, 0.9)))::int)::float8
                   FROM pool, enn_opinion(text, 'm') AS op WHERE id > 6000";
    let read = |db: &mut Db| {
        Vec::from_iter(db.text(figures).split('|').map(|it| it.parse::<f64>().unwrap()))
    };
    let before = read(&mut db);
    for night in 0..5 {
        calibrate(&mut db, &format!("id / 10 = {}", 510 + night), "NULL");
        let after = read(&mut db);
        assert!(
            after[0] == before[0] && (after[1] - before[1]).abs() < 0.03,
            "{before:?} {after:?}"
        );
    }
    let last = read(&mut db);
    calibrate(&mut db, "id / 10 = 514", "NULL");
    assert_eq!(read(&mut db), last);
    assert_eq!(
        db.text("SELECT array_agg(version ORDER BY version) FROM enn.versions WHERE model = 'm'"),
        "{5,6,7}"
    );
    db.holds(&format!("SELECT count(*) = 1 FROM pg_ls_dir({CACHE})"));

    // Sixty rows of another kind do move the flag.
    db.run("UPDATE pool SET text = 'quark ' || md5(text) || ' orbit ' || md5(id::text) WHERE id > 5000");
    assert!(read(&mut db)[0] > 0.5);
    calibrate(&mut db, "id BETWEEN 5001 AND 5060", "NULL");
    assert!(read(&mut db)[0] < 0.15);
}
