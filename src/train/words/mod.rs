//! Linear models of word counts, with their penalties chosen by cross-validation.

mod generative;
mod logistic;

use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;

use super::corpus::{Row, spread};
use super::split::Split;
use super::{Method, Options, plan};
use crate::Result;
use crate::engine::cpu::rows;
use crate::engine::{Runtime, Stop};
use crate::model::{Affine, Body, Head, Signals, Trained, Vocabulary};
use crate::watch::Watch;

const MOST_WORDS: usize = 50_000;
/// Many classes get fewer words, so that there are no more weights than this.
const MOST_WEIGHTS: usize = 2_000_000;
const FOLDS: usize = 10;
/// Cross-validation uses no more rows than have this many logits, unless that is under 2,000 rows.
const VALIDATED_LOGITS: usize = 40_000;

/// A row's known words, each with its count.
pub struct Document {
    pub class: usize,
    pub counts: Vec<(u32, f32)>,
}

impl Document {
    fn new(class: usize, mut ids: Vec<u32>) -> Self {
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
    /// The squared error of the probabilities.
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
fn solver<'a>(method: Method, sample: &Sample, tolerance: f64, stop: &'a Stop) -> Solver<'a> {
    if method == Method::Logistic {
        let mut descent = logistic::Descent::new(sample);
        return Box::new(move |penalty| descent.fit(penalty, tolerance, stop));
    }
    let counts = generative::Counts::new(sample);
    Box::new(move |penalty| {
        stop.check().map(|()| {
            if method == Method::Sage { counts.sage(penalty) } else { counts.naive_bayes(penalty) }
        })
    })
}

/// Powers of two, the strongest first.
fn penalties(method: Method) -> Vec<f64> {
    let powers = if method == Method::Logistic { -3..=4 } else { -5..=9 };
    powers.rev().map(|power| 2f64.powi(power)).collect()
}

/// The penalty with the lowest Brier score on held-out folds. Naive Bayes is so sure of its few
/// mistakes that cross-entropy would rather smooth away all that it knows.
fn cross_validate(method: Method, all: &Sample, stop: &Stop) -> Result<f64> {
    let penalties = penalties(method);
    let documents: Vec<&Document> =
        spread(&all.documents, (VALIDATED_LOGITS / all.classes).max(2000)).copied().collect();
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

pub(super) fn train(
    split: &Split,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<(Vocabulary, Trained, Body)> {
    let (classes, method) = (split.labels.len(), options.method);
    // Each word of about five bytes is held twice in eight, and each row has a number for each class.
    let size = |row: &Row| 4 * usize::from(row.bytes) + 8 * classes + 64;
    plan::check_memory(
        split.training.iter().map(size).sum::<usize>() + 32 * MOST_WEIGHTS,
        options,
    )?;
    let (vocabulary, penalty, Linear { weights, bias }) = runtime.run(watch, |stop| {
        let vocabulary =
            split.vocabulary(options.max_tokens, MOST_WORDS.min(MOST_WEIGHTS / classes), stop)?;
        let document = |row: &Row| {
            stop.check()?;
            Ok(Document::new(
                row.class.into(),
                vocabulary.ids(&split.texts.read(row)?, options.max_tokens),
            ))
        };
        let documents: Vec<_> = split.training.par_iter().map(document).collect::<Result<_>>()?;
        let sample =
            Sample { documents: documents.iter().collect(), words: vocabulary.size(), classes };
        let penalty = options.penalty.map_or_else(|| cross_validate(method, &sample, stop), Ok)?;
        Ok((vocabulary, penalty, fit(method, &sample, penalty, stop)?))
    })?;
    if options.penalty.is_none() {
        watch.notice(&format!("cross-validation chose the penalty {penalty}"));
    }
    let output = Affine {
        weight: Tensor::eye(classes, DType::F32, &Device::Cpu)?,
        bias: Tensor::new(bias, &Device::Cpu)?,
    };
    let body =
        Body::BagOfWords(Tensor::from_vec(weights, (vocabulary.size(), classes), &Device::Cpu)?);
    Ok((vocabulary, Trained { head: Head::State { output }, adapters: Vec::new() }, body))
}

/// `method` is one of [`Method::OF_WORDS`].
pub fn fit(method: Method, sample: &Sample, penalty: f64, stop: &Stop) -> Result<Linear> {
    // Tight on a few rows, where that is cheap, and looser on many.
    let tolerance = (1e-9 * sample.documents.len() as f64).min(1e-5);
    solver(method, sample, tolerance, stop)(penalty)
}
