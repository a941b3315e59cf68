//! Comparisons of two groups, and the q-values of many.

use pg_enn::prevalence::{Level, Target, q_values};
use pg_enn::support::watch::Unwatched;
use rand::Rng;

use crate::simulation::*;

/// The p-values are those of the example in Benjamini and Hochberg 1995, section 4, which rejects four at 0.05.
#[test]
fn q_values_are_those_of_benjamini_and_hochberg() {
    let p = [
        1e-4, 4e-4, 0.0019, 0.0095, 0.0201, 0.0278, 0.0298, 0.0344, 0.0459, 0.324, 0.4262, 0.5719,
        0.6528, 0.759, 1.0,
    ];
    let on_either_side = |(i, p): (usize, &f64)| if i % 2 == 0 { p / 2.0 } else { 1.0 - p / 2.0 };
    let mut values = Vec::from_iter(p.iter().enumerate().map(on_either_side).chain([f64::NAN]));
    q_values(&mut values).unwrap();
    assert_eq!(values.iter().filter(|q| **q <= 0.05).count(), 4);
    assert_close(values[3], 0.0095 * 15.0 / 4.0, 1e-12);
    assert_close(values[5], 0.0298 * 15.0 / 7.0, 1e-12);
    assert!(values[15].is_nan() && q_values(&mut [1.5]).is_err());
}

#[test]
fn planted_changes_are_found_with_few_false_alarms() {
    let (classifier, mut rng) =
        (Classifier { sharpness: 1.3, ..Classifier::balanced(2, 1.8) }, seeded(1));
    let (mut false_shares, mut found, mut alone) = (0.0, 0, 0);
    for _ in 0..10 {
        let model = classifier.calibrated(&classifier.rows(&[0.5; 2], 400, 0.0, &mut rng));
        let mut values = Vec::from_iter((0..200).map(|business| {
            let (share, tilt) = (rng.random_range(0.45..0.9), rng.random_range(-0.4..0.4));
            let [before, after] = [share, share - 0.3 * f64::from(business < 20)].map(|it| {
                filled(&model, Some(1), &classifier.rows(&[1.0 - it, it], 150, tilt, &mut rng))
            });
            after
                .compare(&before, &Target::Label(None), Level::DEFAULT, true, &Unwatched)
                .unwrap()
                .prob_greater
        }));
        alone += values[20..].iter().filter(|it| !(0.025..0.975).contains(*it)).count();
        q_values(&mut values).unwrap();
        let [real, unreal] =
            [&values[..20], &values[20..]].map(|it| it.iter().filter(|q| **q < 0.1).count());
        (false_shares, found) =
            (false_shares + unreal as f64 / (real + unreal).max(1) as f64, found + real);
    }
    let outcome =
        format!("{alone} of 1800 alone, {found} of 200 found, {false_shares} in ten false");
    assert!(alone < 126 && found > 140 && false_shares <= 1.0, "{outcome}");
}

#[test]
fn drift_gives_the_flagged_share_and_then_every_label() {
    let (classifier, mut rng) = (Classifier::balanced(3, 3.0), seeded(2));
    let model = classifier.calibrated(&classifier.rows(&classifier.prior, 900, 0.0, &mut rng));
    let before = classifier.rows(&[0.5, 0.3, 0.2], 1000, 0.0, &mut rng);
    let mut after = classifier.rows(&[0.3, 0.3, 0.4], 1000, 0.0, &mut rng);
    after[..100].iter_mut().for_each(|row| row.ood = true);
    let [before, after] = [before, after].map(|rows| filled(&model, Some(1), &rows));
    let changes = before.drift(&after, Level::DEFAULT, &Unwatched).unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|it| &it.measure)), ["flagged", "1", "2", "3"]);
    for (change, truth) in changes.iter().zip([0.1, -0.2, 0.0, 0.2]) {
        let (lower, upper) = (change.comparison.lower, change.comparison.upper);
        assert!((lower..upper).contains(&truth) && upper - lower < 0.15, "{change:?}");
    }
}
