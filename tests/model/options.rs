use pg_enn::train::Options;
use serde_json::json;

use crate::support::assert_refused;

#[test]
fn an_unknown_key_suggests_the_nearest() {
    assert_refused(Options::parse(&json!({"epoch": 3})), r#"Did you mean "epochs"?"#);
    assert_refused(Options::parse(&json!({"Learning-Rate": 1})), r#""learning_rate"?"#);
}

#[test]
fn a_bad_value_is_named_with_its_option() {
    for (given, words) in [
        (json!([]), "a JSON object, not []"),
        (json!({"epochs": 0}), r#""epochs" must be a number from 0.001 to 1000.0, not 0"#),
        (json!({"batch_size": 2.5}), "a whole number from 1 to 1024, not 2.5"),
        (json!({"method": "mixed"}), r#"enn, enn_oe, enn_ad or mix, not "mixed""#),
        (json!({"density": "no"}), r#"true or false, not "no""#),
    ] {
        assert_refused(Options::parse(&given), words);
    }
}

#[test]
fn the_recorded_options_repeat_a_run() {
    for given in [json!({}), json!({"loss": "squared", "positive_label": true, "epochs": 0.5})] {
        let options = Options::parse(&given).unwrap();
        assert_eq!(Options::parse(&serde_json::to_value(&options).unwrap()).unwrap(), options);
    }
}
