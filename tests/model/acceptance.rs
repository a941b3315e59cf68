//! The bound on the errors of accepted rows.

use pg_enn::model::{ErrorBound, RiskCoverage};
use pg_enn::opinion::Dirichlet;
use pg_enn::prevalence::LabeledRow;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The opinion of the row at this place, from the surest at 0 to the least sure at 1.
fn opinion(place: f64) -> Dirichlet {
    Dirichlet::new(vec![100.0, 1.0 + 90.0 * place as f32]).unwrap()
}

fn row(place: f64, is_wrong: bool) -> LabeledRow {
    LabeledRow { dirichlet: opinion(place), ood: false, class: is_wrong.into(), group: None }
}

fn share_kept(rows: &[LabeledRow], max_error: f64) -> Option<f64> {
    let acceptance =
        RiskCoverage::of(rows).acceptance(ErrorBound::new(max_error, 0.95).unwrap())?;
    Some(
        (0..1000).filter(|&i| acceptance.covers(&opinion(f64::from(i) / 1e3), false)).count()
            as f64
            / 1e3,
    )
}

#[test]
fn the_bound_holds_at_its_confidence_and_keeps_most_of_what_it_could() {
    // A row is wrong with a fifth of its place as the probability, so keeping a share s errs by s / 10.
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let kept = Vec::from_iter((0..400).map(|_| {
        let rows = (0..2000).map(|_| {
            let place = random.random::<f64>();
            row(place, random.random_bool(place / 5.0))
        });
        share_kept(&Vec::from_iter(rows), 0.05).unwrap()
    }));
    assert!(kept.iter().filter(|&&share| share > 0.5).count() <= 20);
    // The same procedure on SciPy's binomial keeps 0.276, with a standard error of 0.007.
    let mean = kept.iter().sum::<f64>() / 400.0;
    assert!((mean - 0.276).abs() < 0.025, "{mean}");
}

#[test]
fn the_fewest_rows_are_those_of_the_rule_of_three() {
    let right =
        |rows: u32| Vec::from_iter((1..=rows).map(|i| row(f64::from(i) / f64::from(rows), false)));
    assert_eq!(ErrorBound::new(0.02, 0.95).unwrap().rows_needed(), 149);
    assert_eq!([148, 149].map(|rows| share_kept(&right(rows), 0.02)), [None, Some(1.0)]);
}

#[test]
fn one_sure_mistake_does_not_refuse_every_row() {
    let rows = Vec::from_iter((1..=2000).map(|i| row(f64::from(i) / 2e3, i == 1)));
    assert_eq!(share_kept(&rows, 0.02), Some(1.0));
}
