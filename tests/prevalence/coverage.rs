//! The intervals of `auto`, over a grid of flawed models and of groups.

use pg_enn::prevalence::{Calibration, Estimator, LabeledRow, Weight};
use pg_enn::support::watch::Unwatched;
use rand::Rng;
use rand::distr::weighted::WeightedIndex;
use rand_distr::StandardNormal;

use crate::simulation::*;

/// A model that is overconfident, and has learned each class more or less well. Its probabilities do not
/// show that, and its rare classes are the worst.
struct Flawed {
    claimed: Classifier,
    skills: Vec<f64>,
}

impl Flawed {
    fn new(classes: usize, separation: f64, has_rare_class: bool, rng: &mut impl Rng) -> Self {
        let mut claimed =
            Classifier { sharpness: 1.5, ..Classifier::balanced(classes, separation) };
        let skill = |_| 0.25 * separation * rng.sample::<f64, _>(StandardNormal);
        let mut skills = Vec::from_iter((0..classes).map(skill));
        if has_rare_class {
            (claimed.prior[0], skills[0]) = (0.04 / classes as f64, -0.5 * separation);
            let total: f64 = claimed.prior.iter().sum();
            claimed.prior.iter_mut().for_each(|share| *share /= total);
        }
        Self { claimed, skills }
    }

    /// With `flags`, two fifths of the first class and a tenth of the others are flagged, and read less well.
    fn rows(&self, shares: &[f64], n: usize, flags: bool, rng: &mut impl Rng) -> Vec<LabeledRow> {
        let classes = WeightedIndex::new(shares).unwrap();
        let row = |_| {
            let class = rng.sample(&classes);
            let ood = flags && rng.random_bool(if class == 0 { 0.4 } else { 0.1 });
            let skill = self.skills[class] - 0.3 * self.claimed.separation * f64::from(ood);
            LabeledRow { ood, ..self.claimed.row_with_skill(class, skill, 0.0, rng) }
        };
        (0..n).map(row).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Twist {
    None,
    RareClass,
    FlaggedRows,
    Weights,
    TwoVersions,
}

/// Judges every label in groups like the training rows and in groups with any shares. It gives the record of
/// `auto`, and the mean error of counting every row's label.
fn judge(
    classes: usize,
    held_out: usize,
    separation: f64,
    twist: Twist,
    models: usize,
) -> (Record, f64) {
    let (mut rng, mut record, mut counting) = (seeded(15), Record::default(), Vec::new());
    let flags = twist == Twist::FlaggedRows;
    for _ in 0..models {
        let versions =
            Vec::from_iter((1..=1 + i32::from(twist == Twist::TwoVersions)).map(|version| {
                let model = Flawed::new(classes, separation, twist == Twist::RareClass, &mut rng);
                let rows = model.rows(&model.claimed.prior, held_out, flags, &mut rng);
                let calibration =
                    Calibration::fit(&model.claimed.prior, &rows, &Unwatched).unwrap();
                (version, model, empty(version, calibration))
            }));
        let usual = versions[0].1.claimed.prior.clone();
        for (shares, n) in [
            (usual, 500),
            (any_shares(classes, &mut rng), 60),
            (any_shares(classes, &mut rng), 500),
        ] {
            let (mut sketch, mut truth, mut counted) =
                (versions[0].2.clone(), vec![0.0; classes], vec![0.0; classes]);
            for (version, model, empty) in &versions {
                sketch.merge(empty).unwrap();
                for row in model.rows(&shares, n / versions.len(), flags, &mut rng) {
                    let spread = f64::from(twist == Twist::Weights);
                    let weight = (spread
                        * (rng.sample::<f64, _>(StandardNormal) + 0.5 * f64::from(row.class == 0)))
                    .exp();
                    sketch
                        .add(&opinion(&row, Some(*version)), Weight::new(weight).unwrap().unwrap())
                        .unwrap();
                    truth[row.class] += weight;
                    counted[row.dirichlet.winner()] += weight;
                }
            }
            let total: f64 = truth.iter().sum();
            for ((found, truth), counted) in
                estimates(&sketch, Estimator::Auto).iter().zip(truth).zip(counted)
            {
                record.add(found, truth / total);
                counting.push((counted - truth).abs() / total);
            }
        }
    }
    (record, counting.iter().sum::<f64>() / counting.len() as f64)
}

fn check_cells(classes: usize, sizes: [usize; 3], models: usize) {
    let mut failures = Vec::new();
    for (held_out, separation) in sizes.into_iter().flat_map(|rows| [(rows, 0.8), (rows, 3.5)]) {
        for twist in
            [Twist::None, Twist::RareClass, Twist::FlaggedRows, Twist::Weights, Twist::TwoVersions]
        {
            let (found, counting) = judge(classes, held_out, separation, twist, models);
            let (coverage, width, error) = (found.coverage(), found.width(), found.error());
            let cell = format!(
                "{classes} labels, {held_out} held out, separation {separation}, {twist:?}: coverage {coverage:.3}, \
                 width {width:.3} or {:.2} of the errors', error {error:.4}, counting {counting:.4}",
                found.relative_width()
            );
            println!("{cell}");
            let is_too_wide = found.relative_width() > 2.5 || width > 0.85;
            if coverage < 0.87 || is_too_wide || error > counting + 0.005 {
                failures.push(cell);
            }
        }
    }
    assert!(failures.is_empty(), "{} cells fail", failures.len());
}

#[test]
fn intervals_of_two_labels_cover_in_every_cell() {
    check_cells(2, [0, 50, 500], 150);
}

#[test]
fn intervals_of_five_labels_cover_in_every_cell() {
    check_cells(5, [0, 50, 500], 30);
}

#[test]
fn intervals_of_many_labels_cover_in_every_cell() {
    check_cells(30, [0, 100, 600], 4);
    check_cells(150, [0, 150, 1500], 1);
}
