use pg_enn::engine::Precision;
use pg_enn::model::{Checkpoint, ModelFile};
use pg_enn::opinion::{OOD_VACUITY, Opinion};
use pg_enn::support::watch::{Stage, Unwatched};
use serde_json::json;

use crate::support::*;

fn opinions(model: &Checkpoint, texts: &[&str]) -> Vec<Opinion> {
    let runtime = runtime(1, Precision::Int8);
    open(model, &runtime).opinions(texts, &runtime, &Unwatched).unwrap()
}

fn mean(opinions: &[Opinion], measure: impl Fn(&Opinion) -> f64) -> f64 {
    opinions.iter().map(measure).sum::<f64>() / opinions.len() as f64
}

/// Of new reviews, and of new foreign texts.
fn try_out(model: &Checkpoint) -> (f64, Vec<Opinion>, Vec<Opinion>) {
    let (reviews, foreign) = (reviews(600, 0.5, 99), foreign(100, 99));
    let familiar = opinions(model, &reviews.iter().map(|row| row.0.as_str()).collect::<Vec<_>>());
    let right =
        familiar.iter().zip(&reviews).filter(|(opinion, row)| opinion.label() == Some(row.1));
    let accuracy = right.count() as f64 / 600.0;
    (accuracy, familiar, opinions(model, &foreign.iter().map(String::as_str).collect::<Vec<_>>()))
}

#[test]
fn every_method_loss_and_tuning_learns_and_makes_its_own_model() {
    let mut made = Vec::new();
    for method in ["enn", "enn_oe", "enn_ad", "mix"] {
        for (loss, tuning) in [("log", "adapter"), ("squared", "full")] {
            let model = tiny_model(
                json!({"method": method, "loss": loss, "tuning": tuning, "beta_ad": 0.1}),
            );
            let accuracy = try_out(&model).0;
            assert!(accuracy > 0.9, "{method} {loss} {tuning}: {accuracy}");
            assert_eq!(
                model.files[&ModelFile::Backbone] == tiny("bert").weights,
                tuning == "adapter"
            );
            assert_eq!(model.files.contains_key(&ModelFile::Neighbours), tuning == "adapter");
            assert!(!made.contains(&model.manifest.files[&ModelFile::Trained]));
            made.push(model.manifest.files[&ModelFile::Trained]);
        }
    }
}

#[test]
fn outlier_exposure_raises_the_vacuity_of_foreign_text() {
    let [without, with] = ["enn", "enn_oe"].map(|method| {
        let foreign = try_out(&tiny_model(json!({"method": method, "density": false}))).2;
        mean(&foreign, |opinion| opinion.dirichlet().vacuity())
    });
    assert!(with > OOD_VACUITY && with > without + 0.3, "{without} to {with}");
}

#[test]
fn the_false_alarm_rate_is_met_on_new_rows_with_or_without_the_density() {
    for density in [true, false] {
        let model = tiny_model(
            json!({"density": density, "false_alarm_rate": 0.2, "validation_share": 0.4}),
        );
        let (_, familiar, foreign) = try_out(&model);
        assert_near(mean(&familiar, |opinion| opinion.is_ood().into()), 0.2, 0.1);
        assert!(mean(&foreign, |opinion| opinion.is_ood().into()) > 0.95);
    }
}

#[test]
fn vacuity_has_one_scale_whatever_the_seed() {
    for seed in [1, 2] {
        let (_, familiar, foreign) =
            try_out(&tiny_model(json!({"seed": seed, "validation_share": 0.3})));
        assert!(familiar.iter().all(|it| it.is_ood() == (it.dirichlet().vacuity() > 0.5)));
        // The median is 0.01. Rows on a floor are all at it, and count for neither side.
        assert!(mean(&familiar, |it| (it.dirichlet().vacuity() < 0.00999).into()) <= 0.65);
        assert!(mean(&familiar, |it| (it.dirichlet().vacuity() > 0.01001).into()) <= 0.65);
        assert!(mean(&foreign, |it| it.dirichlet().vacuity()) > 0.9);
    }
}

#[test]
fn a_class_with_a_twentieth_of_the_rows_is_learned() {
    let trained = train_tiny(corpus(&reviews(1000, 0.05, 1), &[]), json!({}), 1, &Unwatched);
    let model = trained.unwrap().checkpoint;
    let accuracy = try_out(&model).0;
    assert!(accuracy > 0.9, "{accuracy}");
    // Its rows were dealt eight times each.
    let calibration = serde_json::json!(model.manifest.calibration);
    assert_near(calibration["scale"]["train_prior"][1].as_f64().unwrap(), 0.4 / (0.95 + 0.4), 0.06);
}

#[test]
fn the_seed_alone_decides_the_model() {
    let manifest = |seed: u64, threads, reversed| {
        let (mut rows, outliers) = (reviews(200, 0.5, 1), foreign(50, 1));
        if reversed {
            rows.reverse();
        }
        let options = json!({"seed": seed, "epochs": 2, "batch_size": 128});
        train_tiny(corpus(&rows, &outliers), options, threads, &Unwatched)
            .unwrap()
            .checkpoint
            .manifest
    };
    assert_eq!(manifest(1, 1, false), manifest(1, 3, true));
    assert_ne!(manifest(1, 1, false).files, manifest(2, 1, false).files);
}

#[test]
fn training_that_only_memorises_stops_early() {
    let labels = reviews(150, 0.5, 2).into_iter().map(|row| row.1);
    let noise: Vec<_> = reviews(150, 0.5, 1).into_iter().map(|row| row.0).zip(labels).collect();
    let watch = Recorder::default();
    let options = json!({"epochs": 150, "validation_share": 0.4, "learning_rate": 0.0002, "schedule": "constant", "tuning": "full", "method": "enn"});
    train_tiny(corpus(&noise, &[]), options, 1, &watch).unwrap();
    assert!(watch.notices.borrow().contains("earlier weights were kept"));
}

#[test]
fn progress_is_reported_and_a_cancel_stops_the_run() {
    let watch = Recorder::cancelling_after(3);
    assert_refused(
        train_tiny(corpus(&reviews(200, 0.5, 1), &[]), json!({}), 2, &watch),
        "cancelled",
    );
    let progress: Vec<_> = watch.progress.borrow().iter().map(|it| (it.stage, it.done)).collect();
    assert_eq!(progress, [1, 2, 3].map(|step| (Stage::Training, step)));
}

#[test]
fn tables_that_cannot_be_learned_from_are_refused() {
    let train =
        |rows: &[(String, &str)], given| train_tiny(corpus(rows, &[]), given, 1, &Unwatched);
    assert_refused(train(&[], json!({})), "is empty");
    assert_refused(train(&reviews(50, 1.0, 1), json!({})), r#"only one class, "positive""#);
    let one_text = ["a", "b"].repeat(20).into_iter().map(|label| ("good".to_owned(), label));
    assert_refused(train(&one_text.collect::<Vec<_>>(), json!({})), "too few distinct texts");

    let rows = reviews(50, 0.5, 1);
    assert_refused(train(&rows, json!({"positive_label": "good"})), r#"has no label "good""#);
    assert_refused(train(&rows, json!({"max_tokens": 64})), "from 3 to 20, not 64");
    assert_refused(train(&rows, json!({"max_memory_mb": 1})), "max_memory_mb");
}

#[test]
fn whole_numbers_as_labels_sort_by_value() {
    let rows = reviews(60, 0.5, 1).into_iter().zip(["10", "9", "-1"].into_iter().cycle());
    let rows: Vec<_> = rows.map(|(row, label)| (row.0, label)).collect();
    let trained = train_tiny(corpus(&rows, &[]), json!({"epochs": 1}), 1, &Unwatched).unwrap();
    assert_eq!(*trained.checkpoint.manifest.labels, ["-1", "9", "10"]);
}

#[test]
fn a_temperature_brings_the_confidence_down_to_the_accuracy() {
    // A fifth of the labels are wrong, and the few training rows can be learnt by heart.
    let flip = |(i, (text, label)): (usize, (String, &'static str))| match (i % 5, label) {
        (0, "positive") => (text, "negative"),
        (0, _) => (text, "positive"),
        _ => (text, label),
    };
    let rows: Vec<_> = reviews(600, 0.5, 1).into_iter().enumerate().map(flip).collect();
    let [plain, cooled] = ["msp", "temperature"].map(|method| {
        let options = json!({"method": method, "epochs": 100, "validation_share": 0.85, "early_stopping": false});
        let trained = train_tiny(corpus(&rows, &[]), options, 1, &Unwatched).unwrap();
        let (scorer, runtime) = (open(&trained.checkpoint, &runtime(1, Precision::Int8)), runtime(1, Precision::Int8));
        let served = trained.holdout.evaluate(&scorer, &runtime, &Unwatched).unwrap();
        assert_near(served.ece, trained.metrics.ece, 1e-3);
        served
    });
    assert_eq!(plain.accuracy, cooled.accuracy);
    assert!(cooled.ece < plain.ece / 2.0, "{plain:?} to {cooled:?}");
}
