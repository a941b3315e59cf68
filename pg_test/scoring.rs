//! From text to opinions.

use crate::harness::Db;

#[test]
fn the_built_in_model_works_straight_after_create_extension() {
    let mut db = Db::new();
    let rows = db.rows(
        "SELECT enn_label(op), enn_is_ood(op), enn_model(op), enn_probability(op, 'positive') > 0.5
         FROM unnest(enn_opinions(ARRAY[
             'Wonderful food and friendly staff. We loved it and will be back.',
             'Terrible service, cold food and a rude waiter. Never again.'])) AS op",
    );
    assert_eq!(rows, ["positive|f|sentiment|t", "negative|f|sentiment|f"]);
    db.holds("SELECT enn_is_ood(enn_opinion('The senate passed the tariff bill on Tuesday.'))");
    assert_eq!(
        db.rows("SELECT name, labels FROM enn.models WHERE name !~ '_' ORDER BY name"),
        [
            "sentiment|{negative,positive}",
            "stars|{1,2,3,4,5}",
            "themes|{absent,negative,neutral,positive}"
        ]
    );
    db.holds("SELECT enn_version(enn_opinion('x')) = deployed_version FROM enn.models WHERE name = 'sentiment'");
}

#[test]
fn a_mixed_review_has_dissonance_and_is_not_flagged() {
    let rows = Db::new().rows(
        "SELECT width_bucket(dissonance(op), '{0.1, 0.4}'), enn_is_ood(op) FROM unnest(enn_opinions(ARRAY[
             'awful service, wonderful food', 'I love the screen and hate the battery.',
             'Food was great but the staff were rude', 'Awful service, awful food.', 'Wonderful service, wonderful food.'])) AS op",
    );
    assert_eq!(rows, ["2|f", "2|f", "2|f", "0|f", "0|f"]);
}

#[test]
fn null_gives_null_and_blank_text_is_vacuous() {
    let mut db = Db::with_model();
    db.holds(
        "SELECT enn_opinion(NULL) IS NULL AND vacuity(NULL) IS NULL AND enn_opinions(NULL) IS NULL",
    );
    db.holds("SELECT enn_opinion('good', NULL, NULL) = enn_opinion('good', 'm', 1)");
    db.holds(r"SELECT vacuity('') = 1 AND vacuity(E' \n\t') = 1 AND enn_is_ood(enn_opinion(''))");
    db.holds("SELECT enn_probability(op, NULL) = (enn_probabilities(op))[2] FROM enn_opinion('good') AS op");
}

#[test]
fn text_forms_are_those_of_the_default_models_opinion() {
    Db::with_model().holds(
        "SELECT bool_and(vacuity(text) = vacuity(enn_opinion(text, 'm'))
                     AND dissonance(text) = dissonance(enn_opinion(text, 'm'))) FROM labeled",
    );
}

#[test]
fn batches_keep_order_nulls_and_shape() {
    let mut db = Db::with_model();
    db.holds(
        "SELECT enn_opinions('{good,NULL,bad,good}')
              = ARRAY[enn_opinion('good'), NULL, enn_opinion('bad'), enn_opinion('good')]",
    );
    db.holds("SELECT enn_opinions('{}') = '{}'");
    assert_eq!(db.text("SELECT array_dims(enn_opinions('[0:1][3:3]={{a},{b}}'))"), "[0:1][3:3]");
}

#[test]
fn an_opinion_does_not_depend_on_batch_threads_or_plan() {
    let mut db = Db::with_model();
    for precision in ["int8", "f32"] {
        db.run(&format!("RESET ALL; SET enn.model = 'm'; SET enn.precision = {precision}"));
        let one_by_one = "SELECT enn_opinion(text) FROM labeled ORDER BY id";
        db.run("SET enn.threads = 1");
        let expected = db.rows(one_by_one);
        db.run("SET enn.threads = 2");
        assert_eq!(
            db.rows("SELECT unnest(enn_opinions(array_agg(text ORDER BY id))) FROM labeled"),
            expected
        );
        db.run(IN_WORKERS);
        assert!(db.text(&format!("EXPLAIN {one_by_one}")).contains("Workers Planned"));
        assert_eq!(db.rows(one_by_one), expected);
    }
}

const IN_WORKERS: &str = "
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
    SET parallel_leader_participation = off";

#[test]
fn a_statement_keeps_the_version_that_it_started_with() {
    let mut db = Db::with_model();
    db.retrain(1);
    db.run("BEGIN; DECLARE versions CURSOR FOR SELECT enn_version(enn_opinion(text)) FROM labeled");
    assert_eq!(db.text("FETCH 1 FROM versions"), "2");
    db.session().run("SELECT enn_rollback('m'), enn_drop_model('m', 2)");
    assert_eq!(db.text("SELECT enn_version(enn_opinion('good'))"), "1");
    assert_eq!(db.rows("FETCH ALL FROM versions"), vec!["2"; 399]);
}

#[test]
fn a_loop_sees_its_own_deployments_and_their_rollback() {
    let mut db = Db::with_model();
    db.retrain(1);
    db.notices();
    db.run(
        "DO $$ BEGIN
             FOR wanted IN 1..2 LOOP
                 BEGIN
                     PERFORM enn_deploy('m', wanted);
                     RAISE NOTICE '%', enn_version(enn_opinion('good'));
                     ASSERT wanted = 1;
                 EXCEPTION WHEN assert_failure THEN
                     RAISE NOTICE '%', enn_version(enn_opinion('good'));
                 END;
             END LOOP;
         END $$",
    );
    assert_eq!(db.notices(), "1\n2\n1");
}

#[test]
fn explanations_credit_the_telling_word() {
    let mut db = Db::new();
    let strongest = "SELECT position, word, label FROM enn_explain('the room was awful') ORDER BY evidence DESC";
    assert_eq!(db.rows(strongest)[0], "4|awful|negative");
    assert_eq!(db.text("SELECT count(*) FROM enn_explain(NULL)"), "0");
}

#[test]
fn settings_are_checked_and_reported() {
    let mut db = Db::new();
    let info =
        "SELECT name, value FROM enn_info() WHERE name IN ('device', 'precision', 'threads')";
    db.run("SET enn.threads = 1; SET enn.precision = f32; SET enn.device = cpu");
    assert_eq!(db.rows(info), ["device|cpu", "precision|f32", "threads|1"]);
    db.run("SELECT vacuity('good'), enn_unload()");
    let threads = std::path::PathBuf::from(format!("/proc/{}/task", db.pid()));
    crate::harness::eventually("the threads have ended", || {
        threads.read_dir().unwrap().count() == 1
    });
    db.run("SET enn.device = auto");
    db.holds("SELECT bool_or(name = 'why_no_gpu' OR value ~ '^cuda:') FROM enn_info()");
    db.fails("SET enn.device = 'tpu'", "22023", "cuda:N");
    db.fails("SET enn.precision = 'f8'", "22023", "int8");
    db.fails("SET enn.threads = -1", "22023", "-1");
    db.fails("SET enn.thread = 1", "42602", "enn.thread");
    db.fails("SET enn.device = 'cuda:200'; SELECT enn_info()", "0A000", "cuda:200");
}

#[test]
fn unknown_models_versions_and_labels_are_named() {
    let mut db = Db::with_model();
    db.fails("SELECT enn_opinion('a', 'nope')", "42704", "model \"nope\" does not exist");
    db.fails("SET enn.model = 'nada'; SELECT vacuity('a')", "42704", "\"nada\"");
    db.fails("SELECT enn_opinion('a', 'm', 7)", "42704", "model \"m\" has no version 7");
    db.fails(
        "SELECT enn_probability(enn_opinion('a'), 'postive')",
        "22023",
        r#"model "m" has no label "postive" Its labels are "negative" and "positive"."#,
    );
    db.fails("SELECT enn_probability(enn_opinion_from_alpha('{1,2,3}'), NULL)", "22023", "\"3\"");
    let altered = |field: &str| {
        format!(
            "SELECT enn_probability((enn_opinion('a')::jsonb || '{{{field}}}')::text::opinion, NULL)"
        )
    };
    db.fails(&altered(r#""fingerprint": "0000000000000000""#), "42704", "unknown here");
    db.fails(&altered(r#""alpha": [1, 2, 3]"#), "22000", "2 labels");
}

#[test]
fn nothing_that_runs_a_model_is_immutable() {
    let mut db = Db::new();
    for call in ["vacuity(t)", "dissonance(t)", "enn_entropy(enn_opinion(t))"] {
        let table =
            format!("CREATE TABLE g (t text, x float8 GENERATED ALWAYS AS ({call}) STORED)");
        db.fails(&table, "42P17", "not immutable");
    }
    db.run("CREATE TABLE g (op opinion, x float8 GENERATED ALWAYS AS (vacuity(op)) STORED)");
}

#[test]
fn the_first_mistakes_get_a_hint() {
    let mut db = Db::new();
    let error = db.fails("SELECT enn_label('The food was great')", "22P02", "The food was great");
    assert!(error.hint().unwrap().contains("enn_label(enn_opinion("));
    for call in [
        "enn_probability(enn_opinion('Good.'), 'stars')",
        "prevalence_posterior('Good.'::text, 'stars')",
        "prevalence_posterior(enn_opinion('Good.'), 'stars')",
        "enn_prevalence(prevalence_agg('Good.'::text), 'stars')",
    ] {
        let error = db.fails(&format!("SELECT {call}"), "22023", "no label \"stars\"");
        assert!(error.hint().unwrap().starts_with("\"stars\" is a model"), "{call}");
    }
}
