//! Audits: their merging and stored forms, PPI++, and what they do to a site's intervals.

use pg_enn::opinion::Opinion;
use pg_enn::prevalence::{Audit, Calibration, Estimator, FinishedAudit, LabeledRow, Level, Sketch};
use pg_enn::support::watch::Unwatched;
use proptest::prelude::*;
use rand::Rng;
use rand::seq::SliceRandom;
use serde::Deserialize;

use crate::shared::{Damage, seeded_cases};
use crate::simulation::*;
use crate::sketches::exercise;

/// The first `checked` of the rows are checked.
fn audit(empty: &Sketch, rows: &[LabeledRow], checked: usize) -> Audit {
    let mut audit = Audit::new(empty.clone());
    for (i, row) in rows.iter().enumerate() {
        let (label, group) = ((row.class + 1).to_string(), row.group.map(|it| it.to_string()));
        audit
            .add(&opinion(row, Some(1)), (i < checked).then_some(&*label), group.as_deref())
            .unwrap();
    }
    audit
}

fn adjusted(sketch: Sketch, audit: &Audit) -> Sketch {
    sketch.adjusted(audit.adjustment(&Unwatched).unwrap().unwrap()).unwrap()
}

fn stranger(classes: usize) -> Sketch {
    empty(1, Calibration::from_prior(&vec![1.0 / classes as f64; classes]).unwrap())
}

#[test]
fn ppi_matches_ppi_python() {
    #[derive(Deserialize)]
    struct Case {
        alpha: Vec<Vec<f64>>,
        checked: Vec<usize>,
        answers: Vec<[f64; 3]>,
    }
    let cases: Vec<Case> = serde_json::from_str(include_str!("ppi_cases.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for Case { alpha, checked, answers } in cases {
        let mut unchecked = Sketch::without_model(answers.len()).unwrap();
        let mut audit = Audit::new(unchecked.clone());
        for (i, alpha) in alpha.iter().enumerate() {
            let (opinion, label) =
                (Opinion::from_alpha(alpha).unwrap(), checked.get(i).map(|k| (k + 1).to_string()));
            audit.add(&opinion, label.as_deref(), None).unwrap();
            if label.is_none() {
                unchecked.add(&opinion).unwrap();
            }
        }
        let found =
            adjusted(unchecked, &audit).prediction_powered(Level::new(0.9).unwrap()).unwrap();
        for (found, [estimate, lower, upper]) in found.iter().zip(answers) {
            assert_close(found.share.unwrap(), estimate, 1e-5);
            assert_close(found.lower, lower, 1e-5);
            assert_close(found.upper, upper, 1e-5);
        }
    }
}

proptest! {
    #![proptest_config(seeded_cases(12))]

    /// The largest cases have more groups and more checked rows than an audit keeps.
    #[test]
    fn merged_audits_equal_one_pass(
        (classes, n) in prop_oneof![(2..5usize, 2..400usize), (2..=2usize, 20_000..21_000usize)],
        seed: u64,
    ) {
        let (classifier, mut rng) = (Classifier::balanced(classes, 1.5), seeded(seed));
        let mut rows = classifier.rows(&classifier.prior, n, 0.0, &mut rng);
        for row in &mut rows {
            (row.ood, row.group) = (rng.random_bool(0.1), Some(rng.random_range(0..8 * n as u64)));
        }
        let (checked, cut) = (2 * n / 3, rng.random_range(0..n));
        let whole = audit(&stranger(classes), &rows, checked).finish(&Unwatched)?;
        let mut merged = audit(&stranger(classes), &rows[cut..], checked.saturating_sub(cut));
        merged.merge(&audit(&stranger(classes), &rows[..cut], checked))?;
        let bytes = merged.finish(&Unwatched)?.to_bytes()?;
        prop_assert!(bytes == whole.to_bytes()? && bytes.len() < 700_000);
        prop_assert!(FinishedAudit::from_bytes(&bytes, &Unwatched)? == whole);
        prop_assert!(whole.to_string().parse::<FinishedAudit>()? == whole);
    }
}

/// Ten groups of a site on which the last class's log-odds are too high by `bias`, in a random order.
fn site(classifier: &Classifier, bias: f64, rng: &mut impl Rng) -> Vec<LabeledRow> {
    let mut rows = Vec::new();
    for group in (0..10).map(Some) {
        let shares =
            Vec::from_iter(any_shares(classifier.prior.len(), rng).iter().map(|it| it + 0.3));
        rows.extend(
            classifier
                .rows(&shares, 150, bias, rng)
                .into_iter()
                .map(|row| LabeledRow { group, ..row }),
        );
    }
    rows.shuffle(rng);
    rows
}

/// Judges the last class in each group and in the whole table, without the audit and with it.
fn records(classes: usize, at_home: bool, bias: f64, checked: usize) -> [[Record; 2]; 2] {
    let (classifier, mut rng) = (Classifier::balanced(classes, 1.8), seeded(checked as u64));
    let mut records: [[Record; 2]; 2] = Default::default();
    for _ in 0..40 {
        let held_out = classifier.rows(&classifier.prior, 100 * classes, 0.0, &mut rng);
        let model = if at_home { classifier.calibrated(&held_out) } else { stranger(classes) };
        let rows = site(&classifier, bias, &mut rng);
        let adjustment = audit(&model, &rows, checked).adjustment(&Unwatched).unwrap().unwrap();
        for group in (0..10).map(Some).chain([None]) {
            let is_chosen = |row: &&LabeledRow| group.is_none() || row.group == group;
            let own = Vec::from_iter(rows[checked..].iter().filter(is_chosen).cloned());
            let sketch = filled(&model, Some(1), &own);
            let both = [sketch.clone(), sketch.adjusted(adjustment.clone()).unwrap()];
            for (record, sketch) in records[usize::from(group.is_none())].iter_mut().zip(both) {
                let found = estimates(&sketch, Estimator::Auto);
                assert_close(found.iter().map(|it| it.share.unwrap()).sum(), 1.0, 1e-9);
                record.add(&found[classes - 1], share_of(classes - 1, &own));
            }
        }
    }
    records
}

#[test]
fn checked_rows_remove_a_sites_bias() {
    for (classes, at_home) in [(2, false), (2, true), (5, false), (5, true)] {
        for [before, after] in records(classes, at_home, 1.5, 200) {
            let case = format!("{classes} classes, at home {at_home}: {before:?}, then {after:?}");
            assert!(after.error() < 0.6 * before.error() && after.coverage() >= 0.8, "{case}");
        }
    }
}

#[test]
fn true_labels_do_not_widen_the_expected_interval() {
    for (classes, at_home) in [(2, false), (2, true), (5, false), (5, true)] {
        for checked in [10, 100] {
            for [before, after] in records(classes, at_home, 0.0, checked) {
                let case = format!(
                    "{classes} classes, at home {at_home}, {checked}: {before:?}, then {after:?}"
                );
                assert!(after.width() <= before.width() && after.coverage() >= 0.8, "{case}");
            }
        }
    }
}

#[test]
fn a_damaged_audit_is_refused_or_harmless() {
    for classes in [2, 3] {
        let (classifier, mut rng) = (Classifier::balanced(classes, 1.5), seeded(3));
        let rows = classifier.rows(&classifier.prior, 9, 0.0, &mut rng);
        let intact =
            audit(&stranger(classes), &rows, 5).finish(&Unwatched).unwrap().to_bytes().unwrap();
        let accepted = std::cell::Cell::new(0);
        let outcome = proptest::test_runner::TestRunner::new(seeded_cases(2000)).run(
            &Damage::any(),
            |damage| {
                let bytes = damage.applied_to(&intact);
                if let Ok(sketch) =
                    FinishedAudit::adjust(&bytes, filled(&stranger(classes), Some(1), &rows))
                {
                    exercise(&sketch);
                }
                if let Ok(finished) = FinishedAudit::from_bytes(&bytes, &Unwatched) {
                    accepted.update(|count| count + 1);
                    let adjustment = finished.audit.adjustment(&Unwatched).ok().flatten();
                    let sketch = filled(&stranger(classes), Some(1), &rows);
                    adjustment.and_then(|it| sketch.adjusted(it).ok()).inspect(exercise);
                }
                Ok(())
            },
        );
        outcome.unwrap();
        assert!((1..1500).contains(&accepted.get()), "accepted {}", accepted.get());
    }
}
