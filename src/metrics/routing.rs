//! Which labels a model fails on, and what routing its rows by a threshold would give.

use std::collections::BTreeMap;

use crate::opinion::Dirichlet;

const THRESHOLDS: [f64; 13] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99];

/// It gathers labeled rows in memory that does not grow with them.
pub struct Confusion {
    classes: Vec<Class>,
    /// For each threshold, the rows whose winning probability reaches it, and the correct ones of those.
    kept: [[u64; 2]; THRESHOLDS.len()],
}

#[derive(Clone, Default)]
struct Class {
    /// How many of its rows each class won.
    winners: BTreeMap<usize, u64>,
    predicted: u64,
    flagged: u64,
}

/// How the model did on one class. A share of no rows is `None`.
pub struct ClassReport {
    pub rows: u64,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    pub flagged: Option<f64>,
    /// The class that its rows are most often mistaken for.
    pub confused_with: Option<usize>,
}

pub struct Threshold {
    pub probability: f64,
    pub share_kept: Option<f64>,
    pub accuracy: Option<f64>,
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Confusion {
    pub fn new(classes: usize) -> Self {
        Self { classes: vec![Class::default(); classes], kept: Default::default() }
    }

    pub fn add(&mut self, opinion: &Dirichlet, is_flagged: bool, class: usize) {
        let winner = opinion.winner();
        *self.classes[class].winners.entry(winner).or_default() += 1;
        self.classes[class].flagged += u64::from(is_flagged);
        self.classes[winner].predicted += 1;
        let probability = f64::from(opinion.alpha()[winner]) / opinion.strength();
        for ([kept, correct], _) in
            self.kept.iter_mut().zip(THRESHOLDS).filter(|it| probability >= it.1)
        {
            (*kept, *correct) = (*kept + 1, *correct + u64::from(winner == class));
        }
    }

    pub fn rows(&self) -> u64 {
        self.kept[0][0]
    }

    pub fn by_class(&self) -> impl Iterator<Item = ClassReport> {
        self.classes.iter().enumerate().map(|(class, Class { winners, predicted, flagged })| {
            let (rows, correct) =
                (winners.values().sum(), winners.get(&class).copied().unwrap_or(0));
            let mistakes = winners.iter().rev().filter(|it| *it.0 != class);
            ClassReport {
                rows,
                precision: share(correct, *predicted),
                recall: share(correct, rows),
                f1: share(2 * correct, rows + predicted),
                flagged: share(*flagged, rows),
                confused_with: mistakes.max_by_key(|it| it.1).map(|it| *it.0),
            }
        })
    }

    pub fn by_threshold(&self) -> impl Iterator<Item = Threshold> {
        THRESHOLDS.into_iter().zip(self.kept).map(|(probability, [kept, correct])| Threshold {
            probability,
            share_kept: share(kept, self.rows()),
            accuracy: share(correct, kept),
        })
    }
}
