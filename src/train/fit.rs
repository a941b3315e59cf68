//! The training loop, with early stopping.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use candle_core::Tensor;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::TrainableModel;
use super::corpus::Row;
use super::plan::Plan;
use super::split::Split;
use super::step::{Example, Learner};
use crate::Result;
use crate::engine::Runtime;
use crate::model::Tokenize;
use crate::model::options::Options;
use crate::support::sampling::evenly_spaced;
use crate::support::sync::lock;
use crate::support::watch::{Progress, Stage, Watch};

/// Rows scored at each check, and measured for the plan.
const SAMPLE_ROWS: usize = 400;

/// Later weights have seen more outliers at a lower rate, and a few hundred rows are noisy. So a
/// check fails only when its error is this many times the lowest so far, and then some.
const TOLERANCE: f64 = 1.25;
const SLACK: f64 = 0.02;

/// Training ends after this many failed checks in a row.
const PATIENCE: usize = 3;

pub(super) fn fit(
    learner: &mut Learner,
    split: &Split,
    tokenizer: &dyn Tokenize,
    options: &Options,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<()> {
    let tokens = Tokens { split, tokenizer, known: Mutex::default() };
    let examples_with = |rows: &[Row], targets: &(dyn Fn(&Row) -> Result<Vec<f32>> + Sync)| {
        let example = |row: &Row| {
            tokens.of(row)?.map(|ids| Ok(Example { ids, targets: targets(row)? })).transpose()
        };
        rows.par_iter().filter_map(|row| example(row).transpose()).collect::<Result<Vec<_>>>()
    };
    let examples =
        |rows: &[Row]| examples_with(rows, &|row| split.texts.targets(row, split.labels.len()));
    let some =
        |rows: &[Row]| evenly_spaced(rows.iter(), SAMPLE_ROWS).copied().collect::<Vec<Row>>();
    let sample = runtime.run(watch, |_| examples(&some(&split.training)))?;
    let total = sample.iter().map(|row| row.ids.len()).sum::<usize>() as f64;
    let mean_tokens = total / sample.len().max(1) as f64;
    let plan = Plan::new(learner.model(), split.training.len(), mean_tokens, options);
    let outlier_rows =
        if options.method.uses_outliers() { &split.training_outliers[..] } else { &[] };
    let mut labeled = EpochSampler::new(&split.training, &split.repeats, options.seed);
    let mut outliers = EpochSampler::new(outlier_rows, &[], options.seed);
    let checked = some(&split.validation);

    let mut stopping = EarlyStopping { lowest: f64::INFINITY, failures: 0, weights: Vec::new() };
    let started = Instant::now();
    for step in 0..plan.steps {
        runtime.run(watch, |stop| {
            let batch = examples(&labeled.draw(options.batch_size))?;
            let foreign = (plan.is_regularised(step))
                .then(|| {
                    examples_with(&outliers.draw(learner.regulariser_rows(batch.len())), &|_| {
                        Ok(Vec::new())
                    })
                })
                .transpose()?;
            learner.step(&batch, foreign.as_deref(), plan.learning_rate(step), stop)?;
            if options.early_stopping && plan.checks_after(step) {
                stopping
                    .judge(learner.brier_score(&examples(&checked)?, stop)?, learner.model())?;
            }
            Ok(())
        })?;
        watch.progress(&Progress::since(started, Stage::Training, step + 1, plan.steps));
        if stopping.failures == PATIENCE {
            break;
        }
    }
    if stopping.failures > 0 {
        watch.notice("the validation error rose late in training, so earlier weights were kept");
        runtime.run(watch, |_| stopping.restore(learner.model()))?;
    }
    Ok(())
}

/// Tokenizes each row once, for as many rows as fit. A larger table is trained on for few epochs.
struct Tokens<'a> {
    split: &'a Split,
    tokenizer: &'a dyn Tokenize,
    known: Mutex<BTreeMap<Row, Vec<u32>>>,
}

impl Tokens<'_> {
    /// At 512 tokens each, these take about 100 MB.
    const MAX_ROWS: usize = 50_000;

    fn of(&self, row: &Row) -> Result<Option<Vec<u32>>> {
        if let Some(ids) = lock(&self.known).get(row) {
            return Ok(Some(ids.clone()));
        }
        let ids = self.tokenizer.encode(&self.split.text_as_read(row)?)?;
        let mut known = lock(&self.known);
        if let Some(ids) = ids.as_ref().filter(|_| known.len() < Self::MAX_ROWS) {
            known.insert(*row, ids.clone());
        }
        Ok(ids)
    }
}

/// Draws rows without end, and shuffles them anew for each epoch.
struct EpochSampler<'a> {
    rows: &'a [Row],
    /// Each class's rows are drawn this many times in an epoch. A class that is not listed has 1.
    repeats: &'a [usize],
    left: Vec<u32>,
    random: ChaCha8Rng,
}

impl<'a> EpochSampler<'a> {
    fn new(rows: &'a [Row], repeats: &'a [usize], seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(1);
        Self { rows, repeats, left: Vec::new(), random }
    }

    fn draw(&mut self, count: usize) -> Vec<Row> {
        let rows = self.rows;
        let next = || {
            if self.left.is_empty() {
                for (row, i) in rows.iter().zip(0..) {
                    let times = self.repeats.get(usize::from(row.class)).unwrap_or(&1);
                    self.left.extend(std::iter::repeat_n(i, *times));
                }
                self.left.shuffle(&mut self.random);
            }
            self.left.pop().map(|i| rows[i as usize])
        };
        std::iter::from_fn(next).take(count.min(rows.len())).collect()
    }
}

/// Holds the latest weights that passed a check.
struct EarlyStopping {
    lowest: f64,
    failures: usize,
    weights: Vec<Tensor>,
}

impl EarlyStopping {
    fn judge(&mut self, error: f64, model: &TrainableModel) -> Result<()> {
        if error > TOLERANCE * self.lowest + SLACK {
            self.failures += 1;
            return Ok(());
        }
        (self.lowest, self.failures) = (self.lowest.min(error), 0);
        self.weights.clear();
        for parameter in model.parameters() {
            self.weights.push(parameter.var.detach().copy()?);
        }
        Ok(())
    }

    fn restore(&self, model: &TrainableModel) -> Result<()> {
        let mut pairs = model.parameters().iter().zip(&self.weights);
        Ok(pairs.try_for_each(|(parameter, weights)| parameter.var.set(weights))?)
    }
}
