use pg_enn::metrics::{Evaluation, OodReport, alarm_threshold};
use pg_enn::opinion::{Basis, Dirichlet};
use rand::Rng;

use crate::support::{assert_near, random};

#[test]
fn auroc_is_the_chance_that_an_outlier_outranks_a_familiar_row() {
    let random = &mut random(1);
    let mut scores =
        |from: u8| (0..60).map(|_| f32::from(random.random_range(from..from + 9))).collect();
    let (familiar, outliers): (Vec<f32>, Vec<f32>) = (scores(0), scores(3));
    let pairs = outliers.iter().flat_map(|o| familiar.iter().map(move |f| (o, f)));
    let wins: f64 = pairs.map(|(o, f)| f64::from(o > f) + f64::from(o == f) / 2.0).sum();
    assert_near(OodReport::new(&familiar, &outliers).unwrap().auroc, wins / 3600.0, 1e-12);
}

#[test]
fn precision_is_at_one_outlier_to_five_familiar_rows() {
    // One outlier is above every familiar row, and the other is below one in five.
    let report = OodReport::new(&[0.1, 0.2, 0.3, 0.4, 0.7], &[0.6, 0.9]).unwrap();
    assert_near(report.aupr, 0.5 * 1.0 + 0.5 * 0.5, 1e-12);
    assert_near(report.fpr90, 0.2, 1e-12);
    assert_near(OodReport::new(&[1.0; 3], &[1.0; 40]).unwrap().aupr, 1.0 / 6.0, 1e-12);
}

#[test]
fn accuracy_f1_and_calibration_match_a_worked_case() {
    let mut evaluation = Evaluation::new(3, Basis::Evidence);
    for (alpha, class) in
        [([8., 1., 1.], 0), ([8., 1., 1.], 0), ([8., 1., 1.], 1), ([1., 2., 1.], 1)]
    {
        evaluation.add(&Dirichlet::from_f64(&alpha).unwrap(), class);
    }
    let report = evaluation.report().unwrap();
    assert_near(report.accuracy, 0.75, 1e-12);
    assert_near(report.macro_f1, (0.8 + 2.0 / 3.0) / 2.0, 1e-12);
    assert_near(report.ece, 0.75 * (0.8 - 2.0 / 3.0) + 0.25 * 0.5, 1e-12);
    assert_eq!(report.ood, None);
}

#[test]
fn the_alarm_flags_its_rate_of_new_rows_even_from_a_small_sample() {
    let random = &mut random(2);
    let flagged = |_| {
        let scores: Vec<f64> = (0..39).map(|_| random.random()).collect();
        1.0 - alarm_threshold(&scores, 0.05).unwrap()
    };
    assert_near((0..2000).map(flagged).sum::<f64>() / 2000.0, 0.05, 0.003);
}
