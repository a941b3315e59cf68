//! The estimators that take probabilities at face value, and the ways to read a posterior.

use pg_enn::opinion::{Dirichlet, Opinion};
use pg_enn::prevalence::{
    Accumulator, Calibration, Estimator, LabeledRow, Level, Posterior, Row, Sketch, Target, Weight,
    likelihoods,
};
use pg_enn::support::watch::Unwatched;
use serde::Deserialize;
use statrs::distribution::{Beta, Continuous, ContinuousCDF};

use crate::simulation::*;

fn of_probabilities(probabilities: &[f64], train_prior: f64) -> Sketch {
    let mut state = Accumulator { request: vec![], sketch: Sketch::without_model(2).unwrap() };
    for chunk in probabilities.chunks(20) {
        let mut bytes = state.pack().unwrap();
        for &p in chunk {
            let alpha = likelihoods(p, train_prior).unwrap().into_iter();
            let row = Row { origin_key: &[], ood: false, alpha, weight: Weight::ONE };
            assert!(Accumulator::append_row(&mut bytes, &[], row));
        }
        state = Accumulator::unpack(&bytes, &Unwatched).unwrap();
    }
    state.sketch
}

/// Rows that leave no doubt, so that the posterior is Beta(yes + 1, no + 1).
fn certain(yes: usize, no: usize) -> Posterior {
    let probabilities = [vec![1.0; yes], vec![0.0; no]].concat();
    of_probabilities(&probabilities, 0.5).posterior(None, Estimator::Implicit, &Unwatched).unwrap()
}

fn of_alphas(alphas: &[&[f64]]) -> Sketch {
    let mut sketch = Sketch::without_model(alphas[0].len()).unwrap();
    alphas
        .iter()
        .for_each(|alpha| sketch.add(&Opinion::from_alpha(alpha).unwrap(), Weight::ONE).unwrap());
    sketch
}

#[test]
fn implicit_matches_freq_e() {
    #[derive(Deserialize)]
    struct Case {
        train_prior: f64,
        level: f64,
        estimate: f64,
        lower: f64,
        upper: f64,
        p: Vec<f64>,
    }
    let cases: Vec<&str> = include_str!("freq_e_cases.jsonl").lines().collect();
    assert_eq!(cases.len(), 24);
    for line in cases {
        let case: Case = serde_json::from_str(line).unwrap();
        let (sketch, level) = (of_probabilities(&case.p, case.train_prior), Level::new(case.level));
        let found = sketch
            .estimate(&Target::Label(None), level.unwrap(), Estimator::Implicit, &Unwatched)
            .unwrap();
        assert_close(found.share.unwrap(), case.estimate, 0.001);
        assert_close(found.lower, case.lower, 0.0015);
        assert_close(found.upper, case.upper, 0.0015);
    }
}

#[test]
fn certain_rows_give_a_beta_posterior() {
    let (posterior, beta) = (certain(30, 10), Beta::new(31.0, 11.0).unwrap());
    let (lower, upper) = posterior.interval(Level::DEFAULT);
    assert_close(posterior.estimate().unwrap(), 0.75, 1e-6);
    assert_close(beta.cdf(upper) - beta.cdf(lower), 0.95, 1e-3);
    assert_close(beta.pdf(lower) / beta.pdf(upper), 1.0, 0.01);
    posterior.density().for_each(|(share, density)| assert_close(density, beta.pdf(share), 0.02));
}

#[test]
fn rows_that_repeat_the_prior_say_nothing() {
    let found = &estimates(&of_probabilities(&[0.3; 5], 0.3), Estimator::Implicit)[1];
    assert_eq!(found.share, Some(0.5));
    assert_close(found.lower, 0.05, 1e-9);
    assert_close(found.upper, 0.95, 1e-9);
}

#[test]
fn binning_leaves_no_bias_that_a_million_rows_could_show() {
    for separation in [0.1, 0.5, 2.0] {
        let rows =
            Classifier::balanced(2, separation).rows(&[0.8, 0.2], 50_000, 0.0, &mut seeded(1));
        let sketch = filled(&Sketch::without_model(2).unwrap(), None, &rows);
        let found = &estimates(&sketch, Estimator::Implicit)[1];
        // At the exact mode, the score of the unbinned rows is 0.
        let share = found.share.unwrap();
        let score = |p: f64| (2.0 * p - 1.0) / (share * p + (1.0 - share) * (1.0 - p));
        let scores = rows.iter().map(|row| score(row.dirichlet.probabilities()[1]));
        let information: f64 = scores.clone().map(|score| score * score).sum();
        let error_at_a_million = (information * 20.0).powf(-0.5);
        assert_close(scores.sum::<f64>() / information, 0.0, error_at_a_million / 5.0);
    }
}

#[test]
fn the_chance_of_being_greater_matches_its_closed_form() {
    let greater = |a: Posterior, b| a.probability_greater(&b, &Unwatched).unwrap();
    // Beta(2, 1) exceeds Beta(1, 2) with probability 5/6.
    assert_close(greater(certain(1, 0), certain(0, 1)), 5.0 / 6.0, 1e-3);
    assert_close(greater(certain(0, 1), certain(1, 0)), 1.0 / 6.0, 1e-3);
    assert_eq!(greater(certain(7, 3), certain(7, 3)), 0.5);
}

#[test]
fn the_sparkline_peaks_at_the_estimate() {
    let bars: Vec<char> =
        certain(260, 740).sparkline(&['0', '1', '2', '3', '4', '5', '6', '7']).chars().collect();
    assert_eq!(bars.len(), 40);
    assert_eq!((bars[0], bars[10], bars[39]), ('0', '7', '0'));
}

#[test]
fn cc_and_pcc_count_labels_and_probabilities() {
    let sketch = of_alphas(&[&[1.0, 9.0], &[2.0, 8.0], &[4.0, 6.0], &[9.0, 1.0], &[1.0, 1.5]]);
    assert_eq!((sketch.rows(), sketch.ood()), (4, 1));
    assert_eq!(estimates(&sketch, Estimator::Cc)[1].share, Some(0.75));
    let pcc = &estimates(&sketch, Estimator::Pcc)[1];
    assert_close(pcc.share.unwrap(), 0.6, 1e-6);
    assert_close(pcc.upper, 0.6 + 1.644854 * (0.09_f64 + 0.16 + 0.24 + 0.09).sqrt() / 4.0, 1e-5);
}

#[test]
fn acc_undoes_the_held_out_error_rates() {
    let rows = |n: usize, class: usize, winner: usize| {
        let alpha = if winner == 1 { vec![2.0, 50.0] } else { vec![50.0, 2.0] };
        vec![
            LabeledRow { dirichlet: Dirichlet::new(alpha).unwrap(), ood: false, class, group: None };
            n
        ]
    };
    let held_out = [rows(90, 1, 1), rows(10, 1, 0), rows(20, 0, 1), rows(80, 0, 0)].concat();
    let model = empty(1, Calibration::fit(&[0.5, 0.5], &held_out, &Unwatched).unwrap());
    let sketch = filled(&model, Some(1), &[rows(41, 0, 1), rows(59, 0, 0)].concat());
    assert_close(estimates(&sketch, Estimator::Acc)[1].share.unwrap(), (0.41 - 0.2) / 0.7, 1e-12);
}

#[test]
fn a_group_of_only_strange_rows_has_no_estimate() {
    let found = &estimates(&of_alphas(&[&[1.0, 1.0], &[1.2, 1.1]]), Estimator::Auto)[1];
    assert_eq!((found.share, found.lower, found.upper), (None, 0.0, 1.0));
    assert_eq!((found.rows, found.ood), (0, 2));
}

#[test]
fn many_class_intervals_cover_the_population_at_their_nominal_rate() {
    let mut rng = seeded(2);
    for (classes, separation, n, groups) in [
        (5, 2.0, 30, 300),
        (5, 1.2, 500, 200),
        (20, 3.0, 300, 60),
        (6, 2.0, 10_000, 40),
        (10, 2.0, 10_000, 20),
    ] {
        let classifier = Classifier::balanced(classes, separation);
        let mut record = Record::default();
        for _ in 0..groups {
            let shares = any_shares(classes, &mut rng);
            let rows = classifier.rows(&shares, n, 0.0, &mut rng);
            let sketch = filled(&Sketch::without_model(classes).unwrap(), None, &rows);
            let found = estimates(&sketch, Estimator::Implicit);
            assert_close(found.iter().map(|own| own.share.unwrap()).sum(), 1.0, 1e-9);
            found.iter().zip(shares).for_each(|(own, share)| record.add(own, share));
        }
        println!("{classes} classes, {n} rows: coverage {:.3}", record.coverage());

        assert_close(record.coverage(), 0.905, 0.045);
    }
}

#[test]
fn bad_arguments_are_named() {
    let two = of_alphas(&[&[1.0, 9.0]]);
    let refused = |method| two.estimates(Level::DEFAULT, method, &Unwatched).unwrap_err();
    for (error, expected) in [
        (Level::new(f64::NAN).unwrap_err(), "level must be above 0 and below 1, not NaN"),
        (likelihoods(1.5, 0.5).unwrap_err(), "a probability must be from 0 to 1, not 1.5"),
        (likelihoods(0.5, 1.0).unwrap_err(), "train_prior must be above 0 and below 1, not 1"),
        ("emq".parse::<Estimator>().unwrap_err(), "and \"ppi\", not \"emq\""),
        (two.class_of(Some("3")).unwrap_err(), "has no label \"3\""),
        (of_alphas(&[&[9.0; 3]]).class_of(None).unwrap_err(), "one of \"1\", \"2\" and \"3\""),
        (refused(Estimator::Ppi), "needs an audit"),
        (refused(Estimator::Acc), "needs a calibration on held-out rows"),
    ] {
        assert!(error.to_string().contains(expected), "{error}");
    }
}
