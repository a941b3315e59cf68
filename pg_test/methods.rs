//! The baselines, the models that are trained from scratch, and ReadMe.

use crate::harness::{Cluster, Db, server_folder, succeed, training};

const EVIDENTIAL: [&str; 4] = ["enn", "enn_oe", "enn_ad", "mix"];
const SOFTMAX: [&str; 5] = ["msp", "mc_dropout", "temperature", "mrc", "oe"];
const OF_WORDS: [&str; 3] = ["logistic", "mnb", "sage"];

fn from_scratch(model: &str, backbone: &str, options: &str) -> String {
    format!(
        "CALL train_enn('{model}', 'labeled', 'other', backbone => '{backbone}', options => '{{{options}}}')"
    )
}

#[test]
fn every_method_trains_scores_exports_and_restores() {
    let (mut db, mut importer) = (Db::with_task(), Db::new());
    let method = |name| format!(r#""method": "{name}""#);
    let calls =
        (EVIDENTIAL.into_iter().chain(SOFTMAX).map(|name| (name, training(name, &method(name)))))
            .chain(OF_WORDS.map(|name| (name, from_scratch(name, "bag_of_words", &method(name)))))
            .chain([("gru", from_scratch("gru", "gru", r#""epochs": 8"#))])
            .chain([(
                "gru_dropout",
                from_scratch("gru_dropout", "gru", r#""epochs": 8, "method": "mc_dropout""#),
            )]);
    for (name, call) in calls {
        db.run(&call);
        let uses_outliers = ["enn_oe", "mix", "oe", "gru"].contains(&name);
        assert_eq!(db.notices().contains("ignores the outlier table"), !uses_outliers, "{name}");
        db.holds(&format!("SELECT value > 0.9 FROM enn_evaluate('{name}', 'labeled', 'other') WHERE metric = 'accuracy'"));
        db.holds(&format!("SELECT abs((prevalence_posterior(enn_opinion(text, '{name}'))).estimate - 0.5) < 0.1 FROM labeled"));
        let folder = server_folder();
        db.run(&format!("SELECT enn_export('{name}', '{}')", folder.display()));
        importer.run(&format!("SELECT enn_import('{name}', '{}')", folder.display()));
    }
    let opinions = "SELECT enn_opinion(text, name) FROM enn.models, unnest('{good room, the orbit was rude, \"\"}'::text[]) AS text
        WHERE owner IS NOT NULL ORDER BY name, text";
    let expected = db.rows(opinions);
    assert_eq!((expected.len(), importer.rows(opinions)), (14 * 3, expected.clone()));
    db.holds("SELECT count(DISTINCT enn_probabilities(enn_opinion('the orbit was rude', name))) = 14 FROM enn.models WHERE owner IS NOT NULL");

    let (cluster, dump) = (Cluster::shared(), server_folder().join("dump"));
    let mut restored = cluster.empty_database("");
    succeed(cluster.command("pg_dump").args(["-Fc", "-d", &db.name, "-f"]).arg(&dump));
    succeed(
        cluster.command("pg_restore").args(["--exit-on-error", "-d", &restored.name]).arg(&dump),
    );
    assert_eq!(restored.rows(opinions), expected);
}

#[test]
fn a_softmax_model_has_its_own_score_and_no_vacuity() {
    let mut db = Db::with_model();
    db.holds(
        "SELECT bool_and(enn_ood_score(op) = vacuity(op)) FROM labeled, enn_opinion(text) AS op",
    );
    db.run(&training("m", r#""method": "oe""#));
    assert!(
        db.notices()
            .contains("not deployed: only one of it and the deployed version has a vacuity")
    );
    db.run("SELECT enn_deploy('m', 2)");
    db.holds(
        "SELECT bool_and(num_nulls(vacuity(op), dissonance(op), enn_alpha(op), vacuity(text)) = 4
            AND abs(enn_ood_score(op) + enn_probability(op, enn_label(op)) - 1) < 1e-5
            AND op::text::opinion = op) FROM labeled, enn_opinion(text) AS op",
    );
    db.holds("SELECT vacuity(op) = 1 AND enn_ood_score(op) = 1 AND enn_is_ood(op) FROM enn_opinion(' ') AS op");
    db.holds("SELECT avg(enn_is_ood(enn_opinion(text))::int) > 0.9 FROM other");
    db.holds(
        "SELECT value > 0.95 FROM enn_evaluate('m', 'labeled', 'other') WHERE metric = 'auroc'",
    );
}

#[test]
fn dropout_is_seeded_by_the_text_alone() {
    let mut db = Db::with_task();
    db.run(&training("m", r#""method": "mc_dropout""#));
    db.run("SET enn.model = m; SET enn.threads = 1; SET enn.batching = off");
    db.run("CREATE TABLE alone AS SELECT text, enn_opinion(text) AS op FROM labeled");
    db.run("SET enn.threads = 2; SET enn.batching = on");
    db.holds("SELECT bool_and(enn_opinion(text) = op) FROM alone");
    db.run("SET enn.precision = f32");
    db.holds("SELECT max(abs(ln(enn_ood_score(enn_opinion(text)) / enn_ood_score(op)))) < 0.2 FROM alone");
}

#[test]
fn options_that_do_not_go_together_are_named() {
    let mut db = Db::with_task();
    for (call, words) in [
        (training("m", r#""method": "mnb""#), "unless the backbone is bag_of_words, not \"mnb\""),
        (
            training("m", r#""method": "msp", "loss": "squared""#),
            "cross_entropy for the method \"msp\"",
        ),
        (training("m", r#""method": "oe", "density": true"#), "false for the method \"oe\""),
        (from_scratch("m", "bag_of_words", r#""method": "mix""#), "logistic, mnb or sage"),
        (from_scratch("m", "gru", r#""tuning": "adapter""#), "trained from scratch"),
    ] {
        db.fails(&call, "22023", words);
    }
    db.fails(
        &format!("UPDATE labeled SET text = id; {}", from_scratch("m", "gru", "")),
        "22000",
        "no word is in 2",
    );
}

#[test]
fn readme_recovers_the_shares_of_an_exact_mixture() {
    let mut db = Db::with_task();
    // Whole copies of each class, so that the profiles mix exactly.
    db.run(
        "UPDATE labeled SET (text, label) = (text || ' quite slow', 'neutral') WHERE id % 4 = 1;
         CREATE TABLE target AS SELECT town, text FROM labeled JOIN (VALUES
                 ('b', 'positive', 1), ('b', 'negative', 6), ('a', 'neutral', 1), (NULL, 'positive', 1), (NULL, 'neutral', 3))
             AS copies (town, label, times) USING (label), generate_series(1, times)
             UNION ALL SELECT 'c', NULL",
    );
    let shares =
        "SELECT group_id, array_agg(round(estimate::numeric, 3) ORDER BY label) FROM enn_readme";
    assert_eq!(
        db.rows(&format!(
            "{shares}('labeled', 'target', group_column => 'town') GROUP BY 1 ORDER BY 1"
        )),
        ["a|{0.000,1.000,0.000}", "b|{0.750,0.000,0.250}", "|{0.000,0.600,0.400}"]
    );
    assert!(db.notices().contains("skipped 1 row of public.target"));
    assert_eq!(
        db.text(&format!("{shares}('labeled', 'labeled') GROUP BY 1")),
        "|{0.250,0.250,0.500}"
    );
    db.fails("SELECT enn_readme('labeled', 'target', group_column => 'twn')", "42703", "\"twn\"");
    db.fails(
        "DELETE FROM labeled WHERE id > 1; SELECT enn_readme('labeled', 'target')",
        "22000",
        "only one class",
    );
}
