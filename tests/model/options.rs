use pg_enn::model::Architecture::{BagOfWords, Gru, Transformer};
use pg_enn::train::Options;
use serde_json::json;

use crate::support::assert_refused;

#[test]
fn an_unknown_key_suggests_the_nearest() {
    assert_refused(Options::parse(&json!({"epoch": 3}), Transformer), r#"Did you mean "epochs"?"#);
    assert_refused(
        Options::parse(&json!({"Learning-Rate": 1}), Transformer),
        r#""learning_rate"?"#,
    );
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
        assert_refused(Options::parse(&given, Transformer), words);
    }
}

#[test]
fn the_recorded_options_repeat_a_run() {
    for (given, architecture) in [
        (json!({}), Transformer),
        (json!({"loss": "squared", "positive_label": true, "epochs": 0.5}), Transformer),
        (json!({"method": "mrc"}), Gru),
        (json!({"penalty": 2}), BagOfWords),
    ] {
        let options = Options::parse(&given, architecture).unwrap();
        assert_eq!(Options::parse(&json!(options), architecture).unwrap(), options);
    }
}
