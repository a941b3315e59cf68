//! Fits the n-grams' weights by sparse stochastic gradient descent, with AdaGrad's step sizes.
//!
//! The odds of the classes and the amount of evidence are two regressions on the same features. The
//! first is a softmax over the labels. The second tells labeled rows from outliers, and so it is the
//! cross-entropy of the vacuity: outlier exposure, with nothing taken from the fit.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::features::{IS_TOKEN, features};
use super::table::Table;
use crate::arch::Setup;
use crate::model::ordinal::{self, Order};
use crate::support::sampling::evenly_spaced;
use crate::{Error, Result};

pub(super) const LEARNING_RATE: f64 = 0.5;

/// A large table gets three epochs. A small one gets more, until it has had this many rows.
const MIN_ROWS_SEEN: f64 = 40_000.0;
const EPOCHS: std::ops::RangeInclusive<f64> = 3.0..=20.0;

/// The vocabulary is counted on about this much text, of the labeled rows and again of the outliers.
const COUNTED_BYTES: usize = 24 << 20;

/// AdaGrad's sums of squared gradients start here, which damps the first step of a rare feature.
const FIRST_SQUARE: f32 = 0.01;

/// An off-manifold sample is a labeled row in which this share of the n-grams is made unknown.
const UNKNOWN_SHARE: f64 = 0.8;

/// The settings that belong to the reader, whether it stands alone or before an encoder.
pub(crate) struct Recipe {
    pub epochs: Option<f64>,
    pub learning_rate: f64,
}

impl Default for Recipe {
    fn default() -> Self {
        Self { epochs: None, learning_rate: LEARNING_RATE }
    }
}

pub(crate) fn fit(setup: &Setup, recipe: &Recipe) -> Result<Table> {
    let Setup { options, rows, stop, .. } = *setup;
    let (labeled, outliers) =
        (rows.count(), if options.method.uses_outliers() { rows.outlier_count() } else { 0 });
    // The counted features take four bytes each, and the table and its optimiser at most 150 MB.
    let text_bytes: usize = (0..labeled).map(|row| rows.text_bytes(row)).sum();
    setup.require_memory(
        16 * text_bytes.min(COUNTED_BYTES) + (200 << 20) + 4 * (labeled + outliers),
    )?;
    let mut learner =
        Learner::new(setup, vocabulary(setup, outliers)?, recipe.learning_rate as f32)?;

    let random = &mut ChaCha8Rng::seed_from_u64(options.seed);
    let epochs = (recipe.epochs)
        .unwrap_or_else(|| (MIN_ROWS_SEEN / labeled as f64).clamp(*EPOCHS.start(), *EPOCHS.end()));
    // All the outliers together weigh as much as all the labeled rows, times `beta_oe`.
    let outlier_weight = (options.beta_oe * labeled as f64 / outliers.max(1) as f64) as f32;
    let mut order: Vec<u32> = (0..(labeled + outliers) as u32).collect();
    for step in 0..(epochs * order.len() as f64).ceil() as usize {
        stop.check()?;
        if step % order.len() == 0 {
            order.shuffle(random);
        }
        let row = order[step % order.len()] as usize;
        if row >= labeled {
            learner.read(&features(&rows.outlier_text(row - labeled)?), || false);
            learner.learn_familiarity(false, outlier_weight);
            continue;
        }
        let features = features(&rows.text(row)?);
        learner.read(&features, || false);
        learner.learn_classes(&rows.targets(row)?, rows.order(), rows.weight(row) as f32);
        learner.learn_familiarity(true, 1.0);
        if options.method.uses_off_manifold() {
            learner.read(&features, || random.random_bool(UNKNOWN_SHARE));
            learner.learn_familiarity(false, options.beta_ad as f32);
        }
    }
    Ok(learner.finish())
}

/// Lists the features that are in two or more rows: single tokens first, and then the commonest.
/// Those of one row stay unknown, so that training meets unknown n-grams too.
fn vocabulary(Setup { rows, stop, .. }: &Setup, outliers: usize) -> Result<Vec<u32>> {
    let mut all = Vec::new();
    let mut count = |texts: &mut dyn Iterator<Item = Result<String>>| -> Result<()> {
        let mut bytes = 0;
        // Rows are in the order of their hashes, so those that fit are a fair sample.
        while let Some(text) = texts.next().filter(|_| bytes < COUNTED_BYTES) {
            let text = stop.check().and(text)?;
            let mut distinct = features(&text);
            distinct.sort_unstable();
            distinct.dedup();
            bytes += text.len().max(distinct.len());
            crate::support::memory::require(
                "count the n-grams",
                if all.len() + distinct.len() > all.capacity() { 8 * all.len() } else { 0 },
            )?;
            all.extend(distinct);
        }
        Ok(())
    };
    count(&mut (0..rows.count()).map(|row| rows.text(row)))?;
    count(&mut (0..outliers).map(|row| rows.outlier_text(row)))?;
    // Sorting in two steps keeps each sort short, so that a cancel is noticed.
    let mut common: Vec<(usize, u32)> = Vec::new();
    for part in 0..16 {
        stop.check()?;
        let mut some: Vec<u32> =
            all.iter().copied().filter(|feature| feature >> 28 == part).collect();
        some.sort_unstable();
        common.extend(
            some.chunk_by(u32::eq).filter(|run| run.len() > 1).map(|run| (run.len(), run[0])),
        );
    }
    if common.is_empty() {
        let problem = "no word is in 2 or more of the labeled texts";
        return Err(Error::unsuitable(problem, "Check text_column, or label more rows."));
    }
    common.sort_unstable_by_key(|&(rows, feature)| {
        std::cmp::Reverse((feature & IS_TOKEN, rows, feature))
    });
    Ok(common.into_iter().map(|(_, feature)| feature).collect())
}

struct Learner {
    table: Table,
    /// AdaGrad's sum of squared gradients for each weight, laid out as the table is.
    squares: Vec<f32>,
    /// Each row's class weights learn this much faster. See [`log_count_ratios`].
    relevance: Vec<f32>,
    learning_rate: f32,
    /// The rows of the text that is being learned, each with its value as an input.
    inputs: Vec<(usize, f32)>,
}

impl Learner {
    fn new(setup: &Setup, vocabulary: Vec<u32>, learning_rate: f32) -> Result<Self> {
        let table = Table::knowing(&vocabulary, setup.classes)?;
        let relevance = log_count_ratios(setup, &table)?;
        let mut squares = vec![FIRST_SQUARE; table.values.len()];
        // The biases and the unknown n-grams are in nearly every text, and need no large first step.
        squares[table.unknown_row(0) * table.width()..].fill(25.0);
        Ok(Self { table, squares, relevance, learning_rate, inputs: Vec::new() })
    }

    /// Takes up a text. A feature counts as unknown whenever `is_hidden` says so.
    fn read(&mut self, features: &[u32], mut is_hidden: impl FnMut() -> bool) {
        let (table, value) = (&self.table, (features.len() as f32).sqrt().recip());
        let mut unknown = [0, IS_TOKEN].map(|kind| (table.unknown_row(kind), 0.0));
        self.inputs.clear();
        for &feature in features {
            match table.row_of(feature) {
                row if row < unknown[0].0 && !is_hidden() => self.inputs.push((row, value)),
                _ => unknown[(feature & IS_TOKEN) as usize].1 += value,
            }
        }
        self.inputs.extend(unknown.into_iter().chain([(table.bias_row(), 1.0)]));
    }

    fn learn_classes(&mut self, targets: &[f32], order: Option<&Order>, weight: f32) {
        let mut errors = vec![0.0; targets.len()];
        for &(row, value) in &self.inputs {
            let weights = self.table.weights(row);
            errors.iter_mut().zip(weights).for_each(|(logit, weight)| *logit += value * weight);
        }
        let top = errors.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        errors.iter_mut().for_each(|logit| *logit = (*logit - top).exp());
        let total: f32 = errors.iter().sum();
        errors.iter_mut().for_each(|odds| *odds /= total);
        ordinal::into_gradient(&mut errors, targets, order, weight);
        self.descend(0, &errors, true);
    }

    fn learn_familiarity(&mut self, is_familiar: bool, weight: f32) {
        let column = self.table.width() - 2;
        let logit: f32 =
            self.inputs.iter().map(|&(row, value)| value * self.table.weights(row)[column]).sum();
        let error = 1.0 / (1.0 + (-logit).exp()) - f32::from(is_familiar);
        self.descend(column, &[weight * error], false);
    }

    /// Takes one step for the weights from `column` on, whose outputs have these errors.
    fn descend(&mut self, column: usize, errors: &[f32], by_relevance: bool) {
        let width = self.table.width();
        for &(row, value) in &self.inputs {
            let rate = self.learning_rate * if by_relevance { self.relevance[row] } else { 1.0 };
            let weights = &mut self.table.weights_mut(row)[column..];
            let squares = &mut self.squares[row * width + 1 + column..];
            for ((weight, square), error) in weights.iter_mut().zip(squares).zip(errors) {
                let gradient = error * value;
                *square += gradient * gradient;
                *weight -= rate * gradient / square.sqrt();
            }
        }
    }

    /// Centres each row's class weights, so that only familiarity moves all the logits together.
    fn finish(mut self) -> Table {
        let classes = self.table.width() - 2;
        for row in 0..self.table.rows() {
            let weights = &mut self.table.weights_mut(row)[..classes];
            let mean = weights.iter().sum::<f32>() / classes as f32;
            weights.iter_mut().for_each(|weight| *weight -= mean);
        }
        self.table
    }
}

/// Measures how much each n-gram tells the classes apart by itself, as the range of its log frequency
/// over them. Scaling features by this ratio is Wang and Manning's NBSVM (2012).
fn log_count_ratios(Setup { rows, classes, stop, .. }: &Setup, table: &Table) -> Result<Vec<f32>> {
    const COUNTED_ROWS: usize = 200_000;
    let known = table.unknown_row(0);
    let mut counts = vec![0f32; known * classes];
    for row in evenly_spaced(0..rows.count(), COUNTED_ROWS) {
        stop.check()?;
        let targets = rows.targets(row)?;
        let slots = features(&rows.text(row)?).into_iter().map(|feature| table.row_of(feature));
        for slot in slots.filter(|&slot| slot < known) {
            counts[slot * classes..]
                .iter_mut()
                .zip(&targets)
                .for_each(|(count, share)| *count += share);
        }
    }
    let mut totals = vec![0f64; *classes];
    for counts in counts.chunks_exact(*classes).filter(|counts| counts.iter().any(|&it| it > 0.0)) {
        totals.iter_mut().zip(counts).for_each(|(total, &count)| *total += f64::from(count) + 1.0);
    }
    let ratio = |counts: &[f32]| {
        let frequencies =
            counts.iter().zip(&totals).map(|(count, &total)| (count + 1.0) / total.max(1.0) as f32);
        (frequencies.clone().fold(0.0, f32::max) / frequencies.fold(f32::INFINITY, f32::min)).ln()
    };
    // An unknown n-gram says nothing of the class, and the bias learns at the plain rate.
    Ok(counts.chunks_exact(*classes).map(ratio).chain([0.0, 0.0, 1.0]).collect())
}
