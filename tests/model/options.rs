use pg_enn::arch;
use pg_enn::model::options::{Freezing, TrainingDefaults};
use pg_enn::train::Options;
use serde_json::json;

use crate::support::assert_refused;

const ENCODER: TrainingDefaults = TrainingDefaults::FINE_TUNING;

#[test]
fn an_unknown_key_suggests_the_nearest() {
    assert_refused(Options::parse(&json!({"epoch": 3}), ENCODER), r#"Did you mean "epochs"?"#);
    assert_refused(Options::parse(&json!({"Learning-Rate": 1}), ENCODER), r#""learning_rate"?"#);
}

#[test]
fn a_bad_value_is_named_with_its_option() {
    for (given, words) in [
        (json!([]), "a JSON object, not []"),
        (json!({"epochs": 0}), r#""epochs" must be a number from 0.001 to 1000.0, not 0"#),
        (json!({"batch_size": 2.5}), "a whole number from 1 to 1024, not 2.5"),
        (
            json!({"method": "mixed"}),
            r#"mrc or oe unless the backbone is bag_of_words, not "mixed""#,
        ),
        (json!({"density": "no"}), r#"true or false for the method "mix", not "no""#),
    ] {
        assert_refused(Options::parse(&given, ENCODER), words);
    }
}

#[test]
fn the_recorded_options_repeat_a_run() {
    let defaults_of = |backbone| arch::from_scratch(backbone).unwrap().defaults();
    for (given, defaults) in [
        (json!({}), ENCODER),
        (json!({"loss": "squared", "positive_label": true, "epochs": 0.5}), ENCODER),
        (json!({"method": "mrc"}), defaults_of("gru")),
        (json!({"penalty": 2}), defaults_of("bag_of_words")),
    ] {
        let mut options = Options::parse(&given, defaults).unwrap();
        // This is the record of a run that tuned, and its repeat tunes whatever the table's size.
        options.freezing = Freezing::Never;
        assert_eq!(Options::parse(&json!(options), defaults).unwrap(), options);
    }
    let mut options = Options::parse(&json!({"seed": 7, "clean": false}), ENCODER).unwrap();
    options.freezing = Freezing::Always;
    assert_eq!(Options::parse(&options.of_a_frozen_encoder(), ENCODER).unwrap(), options);
}
