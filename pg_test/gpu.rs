//! What only a GPU can show. The bundle of `make gpu-bundle` runs these.

use crate::harness::Db;
use crate::prevalence::with_reviews;

#[test]
#[ignore = "needs a GPU"]
fn opinions_agree_with_the_cpus_at_both_precisions_and_under_a_small_cap() {
    let mut db = with_reviews();
    db.run("SET enn.device = cpu; SET enn.precision = f32; CREATE TABLE exact AS SELECT text, enn_opinion(text) AS op FROM demo");
    for settings in [
        "RESET enn.precision",
        "SET enn.gpu_memory = '80MB'",
        "RESET enn.gpu_memory; SET enn.precision = f32",
    ] {
        db.run(&format!("SET enn.device = cuda; {settings}"));
        db.holds(
            "SELECT avg((enn_label(enn_opinion(text)) = enn_label(op))::int) >= 0.99
                AND avg(abs(vacuity(text) - vacuity(op))) < 0.01 FROM exact",
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_model_that_exceeds_the_cap_is_refused_and_unloading_lets_scoring_go_on() {
    let mut db = Db::new();
    db.run("SET enn.device = cuda");
    db.fails("SET enn.gpu_memory = '10MB'; SELECT vacuity('good')", "54000", "enn.gpu_memory");
    let before = db.text("SELECT vacuity('good')");
    db.run("SELECT enn_unload()");
    assert_eq!(db.text("SELECT vacuity('good')"), before);
}

#[test]
#[ignore = "needs a GPU"]
fn each_kind_of_training_learns_and_its_model_serves_on_the_cpu() {
    let mut db = Db::with_task();
    for options in [
        r#""method": "mix""#,
        r#""loss": "squared", "tuning": "full""#,
        r#""method": "mrc""#,
        r#""method": "mc_dropout""#,
    ] {
        db.run("SET enn.device = cuda");
        db.run(&format!(r#"CALL train_enn('m', 'labeled', 'other', options => '{{{options}, "epochs": 3, "deploy": "always"}}')"#));
        db.run("SET enn.device = cpu");
        db.holds("SELECT value > 0.9 FROM enn_evaluate('m', 'labeled') WHERE metric = 'accuracy'");
    }
}
