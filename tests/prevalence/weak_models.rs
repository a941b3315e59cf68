//! Intervals of models that are weak, or that few held-out rows have validated.

use pg_enn::prevalence::{Estimator, LabeledRow, Level};
use pg_enn::support::watch::Unwatched;
use rand::Rng;
use rand::seq::IndexedRandom;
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

    fn rows(&self, shares: &[f64], n: usize, rng: &mut impl Rng) -> Vec<LabeledRow> {
        let classes = Vec::from_iter(0..shares.len());
        let row = |_| {
            let class = *classes.choose_weighted(rng, |&class| shares[class]).unwrap();
            self.claimed.row_with_skill(class, self.skills[class], 0.0, rng)
        };
        (0..n).map(row).collect()
    }
}

#[test]
fn intervals_cover_in_every_cell() {
    let (mut rng, mut failures) = (seeded(15), Vec::new());
    for (classes, models, held_out) in [
        (2, 150, 50),
        (2, 150, 500),
        (5, 60, 50),
        (5, 60, 500),
        (30, 12, 100),
        (150, 3, 150),
        (150, 3, 1500),
    ] {
        for (separation, has_rare_class) in [(0.8, false), (0.8, true), (3.5, false), (3.5, true)] {
            let [mut all, mut first]: [Record; 2] = Default::default();
            for _ in 0..models {
                let model = Flawed::new(classes, separation, has_rare_class, &mut rng);
                let empty =
                    model.claimed.calibrated(&model.rows(&model.claimed.prior, held_out, &mut rng));
                for (shares, n) in [
                    (model.claimed.prior.clone(), 600),
                    (any_shares(classes, &mut rng), 100),
                    (any_shares(classes, &mut rng), 1000),
                ] {
                    let rows = model.rows(&shares, n, &mut rng);
                    let found = filled(&empty, Some(1), &rows)
                        .estimates(Level::DEFAULT, Estimator::Auto, &Unwatched)
                        .unwrap();
                    found
                        .iter()
                        .enumerate()
                        .for_each(|(class, own)| all.add(own, share_of(class, &rows)));
                    first.add(&found[0], share_of(0, &rows));
                }
            }
            let cell = format!(
                "{classes} classes, {held_out} held out, separation {separation}, rare {has_rare_class}: \
                 coverage {:.3}, of the first class {:.3}, width {:.3}",
                all.coverage(),
                first.coverage(),
                all.width()
            );
            println!("{cell}");
            // With many classes, the first one has too few trials to be judged alone.
            if all.coverage() < 0.9 || classes <= 5 && first.coverage() < 0.9 {
                failures.push(cell);
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
