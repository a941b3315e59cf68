//! A classifier whose true likelihoods are known, and groups of its opinions.

use pg_enn::opinion::{Dirichlet, Fingerprint, Labels, Opinion, Origin};
use pg_enn::prevalence::{Calibration, Estimate, Estimator, LabeledRow, Level, Sketch, Weight};
use pg_enn::support::watch::Unwatched;
use rand::distr::weighted::WeightedIndex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// A row of class k has a standard normal feature for each class, the k-th raised by `separation`.
pub struct Classifier {
    pub prior: Vec<f64>,
    pub separation: f64,
    /// 1 for true probabilities; more for an overconfident model.
    pub sharpness: f64,
}

impl Classifier {
    pub fn balanced(classes: usize, separation: f64) -> Self {
        Self { prior: vec![1.0 / classes as f64; classes], separation, sharpness: 1.0 }
    }

    /// `tilt` is added to the log likelihood of the last class.
    pub fn row(&self, class: usize, tilt: f64, rng: &mut impl Rng) -> LabeledRow {
        self.row_with_skill(class, 0.0, tilt, rng)
    }

    /// The class's own feature is raised by `skill` more than the model believes.
    pub fn row_with_skill(
        &self,
        class: usize,
        skill: f64,
        tilt: f64,
        rng: &mut impl Rng,
    ) -> LabeledRow {
        let last = self.prior.len() - 1;
        let weight = |(k, prior): (usize, &f64)| {
            let feature = rng.sample::<f64, _>(StandardNormal)
                + (self.separation + skill) * f64::from(k == class);
            let log_likelihood = self.separation * feature + tilt * f64::from(k == last);
            prior * (self.sharpness * log_likelihood).exp()
        };
        let weights: Vec<f64> = self.prior.iter().enumerate().map(weight).collect();
        let total: f64 = weights.iter().sum();
        let alpha: Vec<f64> = weights.iter().map(|weight| 1.0 + 1e6 * weight / total).collect();
        LabeledRow {
            dirichlet: Dirichlet::from_f64(&alpha).unwrap(),
            ood: false,
            class,
            group: None,
        }
    }

    pub fn rows(&self, shares: &[f64], n: usize, tilt: f64, rng: &mut impl Rng) -> Vec<LabeledRow> {
        let classes = WeightedIndex::new(shares).unwrap();
        (0..n).map(|_| self.row(rng.sample(&classes), tilt, rng)).collect()
    }

    pub fn calibrated(&self, held_out: &[LabeledRow]) -> Sketch {
        empty(1, Calibration::fit(&self.prior, held_out, &Unwatched).unwrap())
    }
}

/// Shares drawn uniformly from the simplex.
pub fn any_shares(classes: usize, rng: &mut impl Rng) -> Vec<f64> {
    let weights: Vec<f64> = (0..classes).map(|_| rng.sample(Exp1)).collect();
    weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
}

pub fn origin(version: i32) -> Origin {
    Origin::new("reviews".into(), version, Fingerprint::of(&version.to_le_bytes())).unwrap()
}

pub fn empty(version: i32, calibration: Calibration) -> Sketch {
    let classes = calibration.classes();
    let labels = Labels::numbered(classes).unwrap();
    Sketch::new(
        origin(version),
        origin(version).fingerprint(),
        labels,
        (classes == 2).then_some(1),
        calibration,
    )
    .unwrap()
}

pub fn opinion(row: &LabeledRow, version: Option<i32>) -> Opinion {
    Opinion::new(row.dirichlet.clone(), String::new(), row.ood, version.map(origin)).unwrap()
}

pub fn filled(empty: &Sketch, version: Option<i32>, rows: &[LabeledRow]) -> Sketch {
    let mut sketch = empty.clone();
    rows.iter().for_each(|row| sketch.add(&opinion(row, version), Weight::ONE).unwrap());
    sketch
}

/// Every label's estimate, with its 90% interval.
pub fn estimates(sketch: &Sketch, method: Estimator) -> Vec<Estimate> {
    sketch.estimates(Level::new(0.9).unwrap(), method, &Unwatched).unwrap()
}

pub fn share_of(class: usize, rows: &[LabeledRow]) -> f64 {
    rows.iter().filter(|row| row.class == class).count() as f64 / rows.len() as f64
}

/// Running means over estimates whose truth is known.
#[derive(Debug, Default)]
pub struct Record {
    trials: f64,
    covered: f64,
    error: f64,
    squared_error: f64,
    width: f64,
}

impl Record {
    pub fn add(&mut self, found: &Estimate, truth: f64) {
        self.trials += 1.0;
        self.width += found.upper - found.lower;
        self.covered += f64::from((found.lower..=found.upper).contains(&truth));
        self.error += (found.share.unwrap() - truth).abs();
        self.squared_error += (found.share.unwrap() - truth).powi(2);
    }

    pub fn coverage(&self) -> f64 {
        self.covered / self.trials
    }

    pub fn width(&self) -> f64 {
        self.width / self.trials
    }

    /// The mean width, over that of a 90% interval that knew the errors to be normal and of this size.
    pub fn relative_width(&self) -> f64 {
        self.width() / (2.0 * 1.645 * (self.squared_error / self.trials).sqrt())
    }

    pub fn error(&self) -> f64 {
        self.error / self.trials
    }
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}
