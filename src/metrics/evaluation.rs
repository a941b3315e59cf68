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
    /// The report of a model that nothing could validate.
    pub(crate) const UNKNOWN: Self =
        Self { accuracy: f64::NAN, macro_f1: f64::NAN, ece: f64::NAN, ood: None };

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

/// What became of one labeled row.
#[derive(Clone, Copy)]
struct Outcome {
    class: u16,
    winner: u16,
    confidence: f64,
}

pub struct Evaluation {
    basis: Basis,
    classes: usize,
    outcomes: Vec<Outcome>,
    /// The OOD score of each labeled row, and of each outlier.
    familiar: Vec<f32>,
    outliers: Vec<f32>,
}

impl Evaluation {
    pub fn new(classes: usize, basis: Basis) -> Self {
        Self { basis, classes, outcomes: Vec::new(), familiar: Vec::new(), outliers: Vec::new() }
    }

    pub fn add(&mut self, opinion: &Dirichlet, class: usize) {
        let winner = opinion.winner();
        let confidence = f64::from(opinion.alpha()[winner]) / opinion.strength();
        self.outcomes.push(Outcome { class: class as u16, winner: winner as u16, confidence });
        self.familiar.push(self.basis.ood_score(opinion) as f32);
    }

    /// The numbers of labeled rows and of outliers.
    pub(super) fn sizes(&self) -> [usize; 2] {
        [self.familiar.len(), self.outliers.len()]
    }

    /// Makes the evaluation of the rows at these places, which may repeat.
    pub(super) fn of_rows(&self, labeled: &[usize], outliers: &[usize]) -> Self {
        Self {
            outcomes: labeled.iter().map(|&row| self.outcomes[row]).collect(),
            familiar: labeled.iter().map(|&row| self.familiar[row]).collect(),
            outliers: outliers.iter().map(|&row| self.outliers[row]).collect(),
            ..*self
        }
    }

    pub(crate) fn no_rows() -> Error {
        Error::unsuitable(
            "there are no labeled rows to evaluate",
            "A row needs both a text and a label.",
        )
    }

    pub fn add_outlier(&mut self, opinion: &Dirichlet) {
        self.outliers.push(self.basis.ood_score(opinion) as f32);
    }

    pub fn report(&self) -> Result<Report> {
        if self.familiar.is_empty() {
            return Err(Self::no_rows());
        }
        let mut classes = vec![ClassCounts::default(); self.classes];
        // Each bin holds the sum over its rows of the confidence minus the correctness.
        let mut overconfidence = [0.0; CONFIDENCE_BINS];
        for &Outcome { class, winner, confidence } in &self.outcomes {
            classes[usize::from(class)].labeled += 1;
            classes[usize::from(winner)].predicted += 1;
            classes[usize::from(class)].correct += u64::from(class == winner);
            let bin = ((confidence * CONFIDENCE_BINS as f64) as usize).min(CONFIDENCE_BINS - 1);
            overconfidence[bin] += confidence - f64::from(class == winner);
        }
        let rows = self.familiar.len() as f64;
        let f1: Vec<f64> = (classes.iter())
            .filter(|class| class.labeled + class.predicted > 0)
            .map(|class| 2.0 * class.correct as f64 / (class.labeled + class.predicted) as f64)
            .collect();
        Ok(Report {
            accuracy: classes.iter().map(|class| class.correct).sum::<u64>() as f64 / rows,
            macro_f1: f1.iter().sum::<f64>() / f1.len() as f64,
            ece: overconfidence.iter().map(|sum| sum.abs()).sum::<f64>() / rows,
            ood: OodReport::new(&self.familiar, &self.outliers),
        })
    }
}
