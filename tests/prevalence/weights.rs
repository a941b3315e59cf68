//! Survey weights, sets of labels and means.

use pg_enn::prevalence::{Estimator, LabeledRow, Level, Sketch, Target, Weight};
use pg_enn::support::watch::Unwatched;
use proptest::prelude::*;

use crate::shared::seeded_cases;
use crate::simulation::*;

fn weighted(model: &Sketch, rows: &[LabeledRow], weight: impl Fn(usize) -> f64) -> Sketch {
    let mut sketch = model.clone();
    for (i, row) in rows.iter().enumerate() {
        sketch.add(&opinion(row, Some(1)), Weight::new(weight(i)).unwrap().unwrap()).unwrap();
    }
    sketch
}

fn model_and_rows(classes: usize) -> (Sketch, Vec<LabeledRow>) {
    let (classifier, mut rng) = (Classifier::balanced(classes, 2.0), seeded(1));
    let model = classifier.calibrated(&classifier.rows(&classifier.prior, 2000, 0.0, &mut rng));
    (model, classifier.rows(&classifier.prior, 120, 0.0, &mut rng))
}

proptest! {
    #![proptest_config(seeded_cases(16))]

    #[test]
    fn a_weight_keeps_seven_digits(exponent in -99.0..99.0f64) {
        let weight = 10f64.powf(exponent);
        assert_close(Weight::new(weight)?.unwrap().get() / weight, 1.0, 1e-7);
    }

    #[test]
    fn multiplying_every_weight_changes_nothing(classes in 2..5usize, exponent in -90.0..90.0f64) {
        let (model, rows) = model_and_rows(classes);
        let [plain, scaled] = [1.0, 10f64.powf(exponent)].map(|it| weighted(&model, &rows, |i| it * (1 + i % 7) as f64));
        for method in [Estimator::Auto, Estimator::Implicit, Estimator::Cc, Estimator::Pcc, Estimator::Acc] {
            let [plain, scaled] = [&plain, &scaled].map(|it| estimates(it, method).swap_remove(0));
            assert_close(scaled.share.unwrap(), plain.share.unwrap(), 5e-4);
            assert_close(scaled.upper, plain.upper, 5e-4);
        }
    }
}

#[test]
fn a_weight_counts_as_copies_of_its_row_but_widens_the_interval() {
    let (model, rows) = model_and_rows(2);
    let copies = [&rows[..], &rows[..20], &rows[..20], &rows[..20], &rows[..20]].concat();
    let sketches = [
        weighted(&model, &rows, |i| if i < 20 { 5.0 } else { 1.0 }),
        filled(&model, Some(1), &copies),
    ];
    let [by_weight, by_copies] =
        sketches.each_ref().map(|it| estimates(it, Estimator::Pcc).swap_remove(0));
    assert_close(by_weight.share.unwrap(), by_copies.share.unwrap(), 1e-9);
    // By Kish's formula the 200 copies are worth 200² / (20 × 25 + 100) rows, which is a third of them.
    assert_close(
        (by_weight.upper - by_weight.lower) / (by_copies.upper - by_copies.lower),
        3f64.sqrt(),
        1e-4,
    );
    let [unequal, equal] = [&sketches[0], &filled(&model, Some(1), &rows)]
        .map(|it| estimates(it, Estimator::Auto).swap_remove(0));
    assert!(unequal.upper - unequal.lower > equal.upper - equal.lower);
}

#[test]
fn sets_of_labels_and_means_agree_with_the_shares_and_cover() {
    let (classifier, mut rng, level) =
        (Classifier::balanced(5, 2.0), seeded(2), Level::new(0.9).unwrap());
    let [mut of_set, mut of_mean]: [Record; 2] = Default::default();
    for _ in 0..150 {
        let model = classifier.calibrated(&classifier.rows(&classifier.prior, 300, 0.0, &mut rng));
        let rows = classifier.rows(&any_shares(5, &mut rng), 80, 0.0, &mut rng);
        let sketch = filled(&model, Some(1), &rows);
        let shares =
            Vec::from_iter(estimates(&sketch, Estimator::Auto).iter().map(|it| it.share.unwrap()));
        let high = Target::AnyOf(["5", "4", "5"].map(String::from).into());
        let set = sketch.estimate(&high, level, Estimator::Auto, &Unwatched).unwrap();
        assert_close(set.share.unwrap(), shares[3] + shares[4], 1e-9);
        of_set.add(&set, share_of(3, &rows) + share_of(4, &rows));
        let mean = sketch.mean(level, &Unwatched).unwrap();
        assert_close(
            mean.share.unwrap(),
            (1..).zip(shares).map(|(stars, it)| f64::from(stars) * it).sum(),
            1e-9,
        );
        of_mean.add(&mean, rows.iter().map(|row| row.class as f64 + 1.0).sum::<f64>() / 80.0);
    }
    for record in [of_set, of_mean] {
        assert!(record.coverage() >= 0.87 && record.relative_width() < 1.6, "{record:?}");
    }
}
