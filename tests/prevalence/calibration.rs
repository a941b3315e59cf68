//! `auto` on simulated models that are wrong in the ways that real ones are.

use pg_enn::prevalence::{Calibration, Estimator, LabeledRow, Level, Sketch, evaluate};
use pg_enn::support::watch::Unwatched;
use rand::Rng;
use rand_distr::StandardNormal;

use crate::simulation::*;

/// A group whose texts move with its share: those of a good business all read better.
fn natural_group(classifier: &Classifier, n: usize, rng: &mut impl Rng) -> Vec<LabeledRow> {
    biased_group(classifier, n, 0.0, rng)
}

/// A natural group of a domain where every row's log-odds are too high by `bias`.
fn biased_group(
    classifier: &Classifier,
    n: usize,
    bias: f64,
    rng: &mut impl Rng,
) -> Vec<LabeledRow> {
    let quality = 0.7 * rng.sample::<f64, _>(StandardNormal);
    let tilt = bias + 0.6 * quality + 0.25 * rng.sample::<f64, _>(StandardNormal);
    let group = Some(rng.random());
    let rows = classifier.rows(&[1.0, (0.9 + quality).exp()], n, tilt, rng);
    rows.into_iter().map(|row| LabeledRow { group, ..row }).collect()
}

fn natural_groups(classifier: &Classifier, groups: usize, rng: &mut impl Rng) -> Vec<LabeledRow> {
    (0..groups).flat_map(|_| natural_group(classifier, 80, rng)).collect()
}

fn overconfident() -> Classifier {
    Classifier { prior: vec![0.3, 0.7], separation: 1.7, sharpness: 1.4 }
}

fn record(model: &Sketch, method: Estimator, groups: &[Vec<LabeledRow>]) -> Record {
    let mut record = Record::default();
    for rows in groups {
        let found = estimates(&filled(model, Some(1), rows), method);
        found.iter().enumerate().for_each(|(class, own)| record.add(own, share_of(class, rows)));
    }
    record
}

#[test]
fn grouped_covers_natural_groups_at_sizes_where_implicit_fails() {
    let (classifier, mut rng) = (overconfident(), seeded(5));
    let model = classifier.calibrated(&natural_groups(&classifier, 150, &mut rng));
    for n in [15, 100, 2000] {
        let groups: Vec<_> = (0..200).map(|_| natural_group(&classifier, n, &mut rng)).collect();
        let [grouped, implicit] =
            [Estimator::Grouped, Estimator::Implicit].map(|m| record(&model, m, &groups));

        assert!((0.85..=0.98).contains(&grouped.coverage()), "{n} rows: {grouped:?}");
        assert!(grouped.error() < implicit.error());
        assert!(n < 2000 || implicit.coverage() < 0.5);
    }
}

#[test]
fn grouped_follows_a_group_whose_share_alone_has_changed() {
    let (classifier, mut rng) = (overconfident(), seeded(6));
    let model = classifier.calibrated(&natural_groups(&classifier, 150, &mut rng));
    let shifted = |_| classifier.rows(&any_shares(2, &mut rng), 100, 0.0, &mut rng);
    let groups: Vec<_> = (0..300).map(shifted).collect();
    let [grouped, pcc] = [Estimator::Grouped, Estimator::Pcc].map(|m| record(&model, m, &groups));
    assert!(grouped.coverage() >= 0.85, "{grouped:?}");
    assert!(grouped.error() < pcc.error() / 1.8, "{grouped:?} {pcc:?}");
}

#[test]
fn few_labeled_groups_still_cover() {
    let (classifier, mut rng) = (overconfident(), seeded(7));
    for labeled in [1, 3, 10] {
        let mut coverage = 0.0;
        for _ in 0..20 {
            let model = classifier.calibrated(&natural_groups(&classifier, labeled, &mut rng));
            let groups: Vec<_> =
                (0..15).map(|_| natural_group(&classifier, 300, &mut rng)).collect();
            coverage += record(&model, Estimator::Auto, &groups).coverage() / 20.0;
        }
        assert!(coverage >= 0.85, "{labeled} groups: {coverage}");
    }
}

#[test]
fn the_prior_of_a_general_model_covers_a_bias_that_was_never_seen() {
    let (classifier, mut rng) = (overconfident(), seeded(14));
    let held_out = classifier.rows(&classifier.prior, 2000, 0.0, &mut rng);
    let at_home = Calibration::fit(&classifier.prior, &held_out, &Unwatched).unwrap();
    let elsewhere = |_| {
        let bias = 0.7 * rng.sample::<f64, _>(StandardNormal);
        biased_group(&classifier, 300, bias, &mut rng)
    };
    let groups: Vec<_> = (0..300).map(elsewhere).collect();
    let general = serde_json::to_string(&Calibration::from_prior(&classifier.prior).unwrap());
    let general = serde_json::from_str(&general.unwrap().replace("unvalidated", "general"));
    let general = record(&empty(1, general.unwrap()), Estimator::Auto, &groups);
    let special = record(&empty(1, at_home), Estimator::Auto, &groups);

    assert!(general.coverage() >= 0.8 && general.relative_width() < 1.5, "{general:?}");
    assert!(general.error() < special.error(), "{general:?} {special:?}");
}

#[test]
fn many_class_intervals_cover_the_groups_own_rows() {
    let mut rng = seeded(8);
    for (classes, n) in [(5, 50), (5, 1000), (12, 300)] {
        let classifier = Classifier { sharpness: 1.3, ..Classifier::balanced(classes, 2.2) };
        let mut shifted = |n| classifier.rows(&any_shares(classes, &mut rng), n, 0.0, &mut rng);
        let mut held_out = Vec::new();
        for group in (0..60).map(Some) {
            held_out.extend(shifted(150).into_iter().map(|row| LabeledRow { group, ..row }));
        }
        let groups: Vec<_> = (0..100).map(|_| shifted(n)).collect();
        let found = record(&classifier.calibrated(&held_out), Estimator::Auto, &groups);
        // These groups are exactly shifted, which no real one is. Labeled groups do not teach the model how likely that
        // kind is, so it keeps most of its weight on the natural kind, whose own error does not shrink with the rows.
        assert!(
            found.coverage() >= 0.87 && found.relative_width() < 2.5,
            "{classes} classes, {n} rows: {found:?}"
        );
    }
}

#[test]
fn an_interval_keeps_the_uncertainty_of_the_model() {
    // Even a model that made no mistake on its held-out rows.
    for separation in [1.7, 9.0] {
        let (classifier, mut rng) = (Classifier::balanced(2, separation), seeded(9));
        let rows = classifier.rows(&[0.4, 0.6], 50_000, 0.0, &mut rng);
        let mut width = |held_out, method| {
            let model = classifier.calibrated(&classifier.rows(&[0.5; 2], held_out, 0.0, &mut rng));
            let found = &estimates(&filled(&model, Some(1), &rows), method)[1];
            found.upper - found.lower
        };
        assert!(width(200, Estimator::Auto) > 2.0 * width(200, Estimator::Implicit));
        assert!(width(2, Estimator::Auto) > 0.3);
    }
}

#[test]
fn each_version_counts_by_its_own_prior() {
    let mut rng = seeded(10);
    let mut sketches = [(1, [0.9, 0.1]), (2, [0.4, 0.6])].map(|(version, prior)| {
        let classifier = Classifier { prior: prior.into(), ..Classifier::balanced(2, 1.5) };
        let held_out = classifier.rows(&prior, 5000, 0.0, &mut rng);
        let model = empty(version, Calibration::fit(&prior, &held_out, &Unwatched).unwrap());
        filled(&model, Some(version), &classifier.rows(&[0.7, 0.3], 10_000, 0.0, &mut rng))
    });
    let [first, second] = &mut sketches;
    first.merge(second).unwrap();
    for method in [Estimator::Implicit, Estimator::Acc] {
        assert_close(estimates(first, method)[1].share.unwrap(), 0.3, 0.02);
    }
    let auto = &estimates(first, Estimator::Auto)[1];
    assert!((auto.lower..=auto.upper).contains(&0.3), "{auto:?}");
}

#[test]
fn a_group_of_two_versions_lies_between_its_halves() {
    let (classifier, mut rng) = (Classifier::balanced(2, 1.5), seeded(16));
    let rows = classifier.rows(&[0.5, 0.5], 2000, 0.0, &mut rng);
    // The same texts are labeled kindly for one version, and harshly for the other.
    let models = [(1, 1), (2, 0)].map(|(version, favoured)| {
        let relabeled = |row: &LabeledRow| LabeledRow {
            class: if rng.random() { favoured } else { row.class },
            ..row.clone()
        };
        let held_out = Vec::from_iter(rows.iter().map(relabeled));
        empty(version, Calibration::fit(&[0.5, 0.5], &held_out, &Unwatched).unwrap())
    });
    for split in [990, 1010] {
        let mut both = filled(&models[0], Some(1), &rows[..split]);
        assert_close(estimates(&both, Estimator::Auto)[1].share.unwrap(), 0.75, 0.04);
        both.merge(&filled(&models[1], Some(2), &rows[split..])).unwrap();
        assert_close(estimates(&both, Estimator::Auto)[1].share.unwrap(), 0.5, 0.03);
    }
}

#[test]
fn flagged_rows_that_are_read_well_leave_the_estimate_near_the_count() {
    let (classifier, mut rng) = (Classifier::balanced(2, 1.8), seeded(17));
    let model = classifier.calibrated(&classifier.rows(&[0.5, 0.5], 500, 0.0, &mut rng));
    let mut rows = classifier.rows(&[0.6, 0.4], 1000, 0.0, &mut rng);
    // As in another language, nearly all of one class is flagged, and a third of the other.
    rows.iter_mut().for_each(|row| row.ood = rng.random_bool([0.35, 0.95][row.class]));
    let found = &estimates(&filled(&model, Some(1), &rows), Estimator::Auto)[1];
    assert_close(found.share.unwrap(), share_of(1, &rows), 0.05);
    assert!(
        (found.lower..found.upper).contains(&share_of(1, &rows)) && found.upper - found.lower < 0.4
    );
}

#[test]
fn false_alarms_that_favour_one_class_do_not_bias_the_share() {
    let (classifier, mut rng) = (Classifier::balanced(2, 4.0), seeded(11));
    let mut rows = || {
        let mut rows = classifier.rows(&[0.5, 0.5], 20_000, 0.0, &mut rng);
        rows.iter_mut().for_each(|row| row.ood = row.class == 0 && rng.random_bool(0.2));
        rows
    };
    let sketch = filled(&classifier.calibrated(&rows()), Some(1), &rows());
    assert_close(estimates(&sketch, Estimator::Cc)[1].share.unwrap(), 0.5 / 0.9, 0.012);
    assert_close(estimates(&sketch, Estimator::Auto)[1].share.unwrap(), 0.5, 0.012);
}

#[test]
fn any_held_out_rows_give_a_calibration_that_reads_back() {
    let mut rng = seeded(12);
    for _ in 0..150 {
        let classes = [2, 2, 3, 1000][rng.random_range(0..4)];
        let mut classifier = Classifier::balanced(classes, rng.random_range(0.0..8.0));
        classifier.prior = any_shares(classes, &mut rng);
        let mut rows = classifier.rows(&[1.0, 1e-9], rng.random_range(0..30), 0.0, &mut rng);
        let mislabeled = rng.random_bool(0.3);
        for row in &mut rows {
            row.class = if mislabeled { rng.random_range(0..2) } else { row.class };
            row.ood = rng.random_bool(0.2);
            row.group = (classes < 1000 && rng.random()).then(|| rng.random_range(0..3));
        }
        classifier.prior[1] *= f64::from(rng.random_bool(0.8));
        let calibration = Calibration::fit(&classifier.prior, &rows, &Unwatched).unwrap();
        let json = serde_json::to_string(&calibration).unwrap();
        assert_eq!(serde_json::from_str::<Calibration>(&json).unwrap(), calibration);
    }
}

#[test]
fn an_impossible_calibration_is_refused() {
    let json = serde_json::to_string(&Calibration::from_prior(&[0.5, 0.5]).unwrap()).unwrap();
    let error = serde_json::from_str::<Calibration>(&json.replace("\"slope\":1", "\"slope\":-1"));
    assert!(error.unwrap_err().to_string().contains("slope must be from 0.01 to 5, not -1"));
}

#[test]
fn evaluation_agrees_with_scoring_each_group() {
    let (classifier, mut rng) = (overconfident(), seeded(13));
    let model = classifier.calibrated(&classifier.rows(&[0.3, 0.7], 300, 0.0, &mut rng));
    let groups = [29, 30, 99, 10].map(|n| natural_group(&classifier, n, &mut rng));
    let level = Level::new(0.9).unwrap();
    let scores = evaluate(&model, &groups.concat(), None, level, &Unwatched).unwrap();
    assert!(scores.iter().all(|score| score.method != Estimator::Ppi));
    let pcc: Vec<_> = scores.iter().filter(|score| score.method == Estimator::Pcc).collect();
    let sizes: Vec<_> = pcc.iter().map(|score| (score.sizes, score.groups)).collect();
    assert_eq!(sizes, [("all", 4), ("1-29", 2), ("30-99", 2)]);
    let expected = record(&model, Estimator::Pcc, &groups[1..3]);
    assert_close(pcc[2].error, expected.error(), 1e-6);
    assert_close(pcc[2].coverage, expected.coverage(), 1e-12);
}
