//! Audits: their merging and stored forms, PPI++, and what they do to a site's intervals.

use pg_enn::opinion::Opinion;
use pg_enn::prevalence::{
    Audit, Calibration, Estimator, FittedAudit, LabeledRow, Membership, Sketch, Weight,
};
use pg_enn::support::watch::Unwatched;
use proptest::prelude::*;
use rand::Rng;
use rand::seq::SliceRandom;
use serde::Deserialize;

use crate::shared::{Damage, seeded_cases};
use crate::simulation::*;
use crate::sketches::exercise;

/// The first `checked` of the rows are checked.
pub fn audit(empty: &Sketch, rows: &[LabeledRow], checked: usize) -> Audit {
    let mut audit = Audit::new(empty.clone());
    for (i, row) in rows.iter().enumerate() {
        let (label, group) = ((row.class + 1).to_string(), row.group.map(|it| it.to_string()));
        audit
            .add(
                &opinion(row, Some(1)),
                (i < checked).then_some(&*label),
                group.as_deref(),
                Weight::ONE,
            )
            .unwrap();
    }
    audit
}

fn fitted(empty: &Sketch, rows: &[LabeledRow], checked: usize) -> FittedAudit {
    audit(empty, rows, checked).fit(&Unwatched).unwrap()
}

/// Gives the last class's estimate and the width of its interval.
fn adjusted(audit: &FittedAudit, sketch: Sketch, membership: Membership) -> (f64, f64) {
    let sketch = audit.adjust(sketch, membership, &Unwatched).unwrap();
    let found = estimates(&sketch, Estimator::Auto).pop().unwrap();
    (found.share.unwrap(), found.upper - found.lower)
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
            audit.add(&opinion, label.as_deref(), None, Weight::ONE).unwrap();
            if label.is_none() {
                unchecked.add(&opinion, Weight::ONE).unwrap();
            }
        }
        let sketch =
            audit.fit(&Unwatched).unwrap().adjust(unchecked, Membership::Unstated, &Unwatched);
        let found = estimates(&sketch.unwrap(), Estimator::Ppi);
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
        let whole = audit(&stranger(classes), &rows, checked);
        let mut merged = audit(&stranger(classes), &rows[cut..], checked.saturating_sub(cut));
        merged.merge(&audit(&stranger(classes), &rows[..cut], checked))?;
        let bytes = merged.to_bytes()?;
        prop_assert!(bytes == whole.to_bytes()? && bytes.len() < 700_000);
        prop_assert!(Audit::from_bytes(&bytes, &Unwatched)? == whole);
        prop_assert!(Audit::from_text(&whole.to_string(), &Unwatched)? == whole);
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
        let audit = fitted(&model, &rows, checked);
        for group in (0..10).map(Some).chain([None]) {
            let own = Vec::from_iter(
                rows.iter().filter(|row| group.is_none() || row.group == group).cloned(),
            );
            let (sketch, name) = (filled(&model, Some(1), &own), group.map(|it| it.to_string()));
            let membership =
                name.as_deref().map_or(Membership::Unstated, |it| Membership::Group(Some(it)));
            let both = [sketch.clone(), audit.adjust(sketch, membership, &Unwatched).unwrap()];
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
fn a_group_whose_rows_are_all_checked_gets_its_exact_share() {
    for classes in [2, 4] {
        let (model, rows) =
            (stranger(classes), site(&Classifier::balanced(classes, 1.0), 1.0, &mut seeded(1)));
        let own = Vec::from_iter(rows.iter().filter(|row| row.group == Some(3)).cloned());
        let audit = fitted(&model, &rows, rows.len());
        for (rows, membership) in
            [(&own, Membership::Group(Some("3"))), (&rows, Membership::Unstated)]
        {
            let (share, width) = adjusted(&audit, filled(&model, Some(1), rows), membership);
            assert_close(share, share_of(classes - 1, rows), 1e-9);
            assert_close(width, 0.0, 1e-6);
        }
    }
}

#[test]
fn membership_is_never_guessed_from_sizes() {
    let (classifier, mut rng, model) = (Classifier::balanced(2, 1.5), seeded(2), stranger(2));
    let (rows, others) =
        (site(&classifier, 0.0, &mut rng), classifier.rows(&[0.5; 2], 4000, 0.0, &mut rng));
    let audit = fitted(&model, &rows, 500);
    let width = |rows: &[LabeledRow], membership| {
        adjusted(&audit, filled(&model, Some(1), rows), membership).1
    };
    let [table, smaller, larger] =
        [&rows, &others[..1000], &others].map(|it| width(it, Membership::Unstated));
    assert!(smaller > larger && larger > 1.5 * table, "{table} {smaller} {larger}");
    assert_close(width(&[&rows, &others[..1]].concat(), Membership::WholeTable), table, 0.001);
}

#[test]
fn rows_that_a_calibration_has_used_do_not_count_twice() {
    let (rows, untouched) = (site(&Classifier::balanced(2, 1.5), 0.5, &mut seeded(3)), stranger(2));
    let calibration = Calibration::from_prior(&[0.5; 2]).unwrap().updated(&rows[..100], &Unwatched);
    let [once, again] = [untouched, empty(1, calibration.unwrap())].map(|model| {
        adjusted(&fitted(&model, &rows, 100), filled(&model, Some(1), &rows), Membership::Unstated)
    });
    assert_close(again.1 / once.1, 1.0, 0.01);
}

#[test]
fn rows_picked_by_eye_are_refused_and_random_ones_are_not() {
    for classes in [2, 6] {
        let (classifier, mut rng) = (Classifier::balanced(classes, 1.8), seeded(4));
        let mut rows = classifier.rows(&classifier.prior, 1000, 0.0, &mut rng);
        for checked in (0..200).map(|trial| [3, 20, 100, 500][trial % 4]) {
            rows.shuffle(&mut rng);
            audit(&stranger(classes), &rows, checked).require_random_sample().unwrap();
        }
        let by_label = |row: &LabeledRow| row.dirichlet.winner() as u32;
        let by_doubt = |row: &LabeledRow| row.dirichlet.alpha()[row.dirichlet.winner()] as u32;
        for order in [by_label, by_doubt] {
            rows.sort_by_key(order);
            let error = audit(&stranger(classes), &rows, 100).require_random_sample().unwrap_err();
            assert!(error.to_string().contains("not a random sample"), "{error}");
        }
    }
}

#[test]
fn ppi_has_a_width_when_no_checked_row_is_misread() {
    let (classifier, mut rng) = (Classifier::balanced(2, 9.0), seeded(5));
    let rows = [
        classifier.rows(&[0.0, 1.0], 1940, 0.0, &mut rng),
        classifier.rows(&[1.0, 0.0], 60, 0.0, &mut rng),
    ]
    .concat();
    let sketch = filled(&stranger(2), Some(1), &rows);
    let sketch =
        fitted(&stranger(2), &rows, 100).adjust(sketch, Membership::Unstated, &Unwatched).unwrap();
    assert!((0.9..0.97).contains(&estimates(&sketch, Estimator::Ppi)[1].lower));
}

#[test]
fn a_damaged_audit_is_refused_or_harmless() {
    for classes in [2, 3] {
        let (classifier, mut rng) = (Classifier::balanced(classes, 1.5), seeded(3));
        let rows = classifier.rows(&classifier.prior, 9, 0.0, &mut rng);
        let intact = audit(&stranger(classes), &rows, 5).to_bytes().unwrap();
        let accepted = std::cell::Cell::new(0);
        let outcome = proptest::test_runner::TestRunner::new(seeded_cases(2000)).run(
            &Damage::any(),
            |damage| {
                let bytes = damage.applied_to(&intact);
                if let Ok(audit) = Audit::from_bytes(&bytes, &Unwatched) {
                    accepted.update(|count| count + 1);
                    let sketch = filled(&stranger(classes), Some(1), &rows[..6]);
                    let adjust =
                        |it: FittedAudit| it.adjust(sketch, Membership::Group(None), &Unwatched);
                    audit.fit(&Unwatched).and_then(adjust).iter().for_each(exercise);
                }
                Ok(())
            },
        );
        outcome.unwrap();
        assert!((1..1500).contains(&accepted.get()), "accepted {}", accepted.get());
    }
}
