//! Linear models of word counts, with their penalties chosen by cross-validation.

use rayon::prelude::*;

use super::{generative, logistic};
use crate::Result;
use crate::kernels::rows;
use crate::model::Signals;
use crate::model::options::TrainingMethod;
use crate::support::sampling::evenly_spaced;
use crate::support::watch::Stop;

const FOLDS: usize = 10;
/// Cross-validation uses no more rows than have this many logits, unless that is under 2,000 rows.
const VALIDATED_LOGITS: usize = 40_000;

/// One training row, as the id and the count of each known word in it.
pub struct Document {
    pub class: usize,
    pub counts: Vec<(u32, f32)>,
}

impl Document {
    pub(super) fn new(class: usize, mut ids: Vec<u32>) -> Self {
        ids.retain(|&id| id != 0);
        ids.sort_unstable();
        Self {
            class,
            counts: ids.chunk_by(u32::eq).map(|same| (same[0], same.len() as f32)).collect(),
        }
    }
}

/// Documents, and the numbers of word ids and of classes. Id 0 is in no document.
pub struct Sample<'a> {
    pub documents: Vec<&'a Document>,
    pub words: usize,
    pub classes: usize,
}

pub struct Linear {
    /// A row for each word, and a column for each class.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Linear {
    /// Computes the Brier score on one document: the squared error of the probabilities.
    fn brier(&self, document: &Document) -> f64 {
        let mut logits = self.bias.clone();
        for &(word, count) in &document.counts {
            (0..count as usize).for_each(|_| {
                rows::add(&mut logits, &self.weights[word as usize * self.bias.len()..])
            });
        }
        let error = |(class, log): (usize, f64)| f64::from(class == document.class) - log.exp();
        Signals::of_logits(logits).log_probabilities().enumerate().map(|it| error(it).powi(2)).sum()
    }
}

/// Fits one sample again and again, under penalties that fall.
type Solver<'a> = Box<dyn FnMut(f64) -> Result<Linear> + 'a>;

/// An iterative solver ends at a sweep that gains less than `tolerance` for each document.
fn solver<'a>(
    method: TrainingMethod,
    sample: &Sample,
    tolerance: f64,
    stop: &'a Stop,
) -> Solver<'a> {
    if method == TrainingMethod::Logistic {
        let mut descent = logistic::CoordinateDescent::new(sample);
        return Box::new(move |penalty| descent.fit(penalty, tolerance, stop));
    }
    let counts = generative::Counts::new(sample);
    Box::new(move |penalty| {
        stop.check().map(|()| {
            if method == TrainingMethod::Sage {
                counts.sage(penalty)
            } else {
                counts.naive_bayes(penalty)
            }
        })
    })
}

/// Lists the penalties that cross-validation tries. They are powers of two, the strongest first.
fn penalties(method: TrainingMethod) -> Vec<f64> {
    let powers = if method == TrainingMethod::Logistic { -3..=4 } else { -5..=9 };
    powers.rev().map(|power| 2f64.powi(power)).collect()
}

/// The penalty with the lowest Brier score on held-out folds. Naive Bayes is so sure of its few
/// mistakes that cross-entropy would rather smooth away all that it knows.
pub(super) fn cross_validate(method: TrainingMethod, all: &Sample, stop: &Stop) -> Result<f64> {
    let penalties = penalties(method);
    let documents: Vec<&Document> =
        evenly_spaced(all.documents.iter(), (VALIDATED_LOGITS / all.classes).max(2000))
            .copied()
            .collect();
    let fold = |fold: usize| -> Result<Vec<f64>> {
        let side = |is_held| {
            documents
                .iter()
                .enumerate()
                .filter(move |(i, _)| (i % FOLDS == fold) == is_held)
                .map(|(_, it)| *it)
        };
        let mut solve =
            solver(method, &Sample { documents: side(false).collect(), ..*all }, 3e-4, stop);
        let error = |model: Linear| side(true).map(|document| model.brier(document)).sum();
        penalties.iter().map(|&penalty| solve(penalty).map(error)).collect()
    };
    let folds: Vec<Vec<f64>> = (0..FOLDS).into_par_iter().map(fold).collect::<Result<_>>()?;
    let total = |i: usize| folds.iter().map(|errors| errors[i]).sum::<f64>();
    Ok(penalties
        [(1..penalties.len()).fold(0, |best, i| if total(i) < total(best) { i } else { best })])
}

/// Fits a linear model under one penalty. `method` must be one of [`TrainingMethod::OF_WORDS`].
pub fn fit(method: TrainingMethod, sample: &Sample, penalty: f64, stop: &Stop) -> Result<Linear> {
    // Tight on a few rows, where that is cheap, and looser on many.
    let tolerance = (1e-9 * sample.documents.len() as f64).min(1e-5);
    solver(method, sample, tolerance, stop)(penalty)
}
