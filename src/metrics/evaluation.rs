//! The figures of `enn_evaluate`, gathered one row at a time.

use serde::Serialize;

use super::OodReport;
use crate::opinion::{Basis, Dirichlet};
use crate::{Error, Result};

const CONFIDENCE_BINS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Report {
    pub accuracy: f64,
    /// Over the classes that occur as a label or as a prediction.
    pub macro_f1: f64,
    /// Expected calibration error of the winning probability, in 15 equal bins.
    pub ece: f64,
    #[serde(flatten)]
    pub ood: Option<OodReport>,
}

impl Report {
    pub fn rows(&self) -> Vec<(&'static str, f64)> {
        let mut rows =
            vec![("accuracy", self.accuracy), ("macro_f1", self.macro_f1), ("ece", self.ece)];
        if let Some(ood) = self.ood {
            rows.extend([("auroc", ood.auroc), ("aupr", ood.aupr), ("fpr90", ood.fpr90)]);
        }
        rows
    }
}

#[derive(Clone, Copy, Default)]
struct ClassCounts {
    labeled: u64,
    predicted: u64,
    correct: u64,
}

pub struct Evaluation {
    basis: Basis,
    classes: Vec<ClassCounts>,
    /// Each bin holds the sum over its rows of the confidence minus the correctness.
    overconfidence: [f64; CONFIDENCE_BINS],
    familiar: Vec<f32>,
    outliers: Vec<f32>,
}

impl Evaluation {
    pub fn new(classes: usize, basis: Basis) -> Self {
        Self {
            basis,
            classes: vec![ClassCounts::default(); classes],
            overconfidence: [0.0; CONFIDENCE_BINS],
            familiar: Vec::new(),
            outliers: Vec::new(),
        }
    }

    pub fn add(&mut self, opinion: &Dirichlet, class: usize) {
        let winner = opinion.winner();
        let correct = winner == class;
        self.classes[class].labeled += 1;
        self.classes[winner].predicted += 1;
        self.classes[class].correct += u64::from(correct);

        let confidence = f64::from(opinion.alpha()[winner]) / opinion.strength();
        let bin = ((confidence * CONFIDENCE_BINS as f64) as usize).min(CONFIDENCE_BINS - 1);
        self.overconfidence[bin] += confidence - f64::from(correct);
        self.familiar.push(self.basis.ood_score(opinion) as f32);
    }

    pub fn add_outlier(&mut self, opinion: &Dirichlet) {
        self.outliers.push(self.basis.ood_score(opinion) as f32);
    }

    pub fn report(&self) -> Result<Report> {
        if self.familiar.is_empty() {
            return Err(Error::unsuitable(
                "there are no labeled rows to evaluate",
                "A row needs both a text and a label.",
            ));
        }
        let rows = self.familiar.len() as f64;
        let f1: Vec<f64> = (self.classes.iter())
            .filter(|class| class.labeled + class.predicted > 0)
            .map(|class| 2.0 * class.correct as f64 / (class.labeled + class.predicted) as f64)
            .collect();
        Ok(Report {
            accuracy: self.classes.iter().map(|class| class.correct).sum::<u64>() as f64 / rows,
            macro_f1: f1.iter().sum::<f64>() / f1.len() as f64,
            ece: self.overconfidence.iter().map(|sum| sum.abs()).sum::<f64>() / rows,
            ood: OodReport::new(&self.familiar, &self.outliers),
        })
    }
}
