//! One step of training on one batch: Hu and Khan 2021, eq. 14 and Algorithm 1.
//!
//! The objective has up to three terms: the fit to the labeled rows, the vacuity of outliers (outlier
//! exposure), and the vacuity of off-manifold samples. Those samples are made by the fast gradient
//! sign method (FGSM), which moves each word embedding along the sign of the fit's gradient.

#[cfg(test)]
mod tests;

use candle_core::{Device, Tensor, Var, backprop::GradStore};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::TrainableModel;
use super::adam::Adam;
use super::loss::cross_entropy;
use crate::arch::{AdaptiveBudget, TokenBudget};
use crate::model::Batch;
use crate::model::options::{Loss, Options, TrainingMethod, Updates};
use crate::model::ordinal::Order;
use crate::support::watch::Stop;
use crate::{Error, Result};

/// How far `mrc` moves a row's embeddings toward another row, and how much of its label it mixes in.
const DELTA_ON: f64 = 1e-4;
const LABEL_MIX: f64 = 0.1;
/// With summed updates the outlier and off-manifold terms each see one row for this many labeled
/// rows. They only have to lower evidence, which takes fewer examples than the fit does.
const LABELED_PER_REGULARISER_ROW: usize = 4;

pub struct Example {
    pub ids: Vec<u32>,
    /// The probability of each class that training aims for. An outlier has none.
    pub targets: Vec<f32>,
}

/// What the network is given in a pass.
#[derive(Clone, Copy)]
enum Input<'a> {
    Words,
    /// The words, with nothing dropped.
    WordsWithoutDropout,
    /// The words' embeddings plus this. The gradient reaches the table of words.
    Shifted(&'a Tensor),
    /// The same as a new sample, which teaches the table of words nothing.
    Sample(&'a Tensor),
}

pub struct Learner {
    model: TrainableModel,
    options: Options,
    order: Option<Order>,
    adam: Adam,
    random: ChaCha8Rng,
    /// Each parameter's gradient, accumulated since the last update. It is empty just after an
    /// update.
    gradients: Vec<Tensor>,
    /// The number of tokens in a micro-batch.
    budget: AdaptiveBudget,
    /// The budget of the attempt that is running, and whether its padding counts against it.
    micro_batch_tokens: usize,
    is_padded: bool,
}

impl Learner {
    pub fn new(
        model: TrainableModel,
        options: &Options,
        budget: TokenBudget,
        is_padded: bool,
    ) -> Result<Self> {
        Ok(Self {
            adam: Adam::new(model.parameters())?,
            model,
            options: options.clone(),
            order: None,
            random: ChaCha8Rng::seed_from_u64(!options.seed),
            gradients: Vec::new(),
            budget: AdaptiveBudget::new(budget),
            micro_batch_tokens: budget.0,
            is_padded,
        })
    }

    pub fn with_order(self, order: Option<Order>) -> Self {
        Self { order, ..self }
    }

    pub fn model(&self) -> &TrainableModel {
        &self.model
    }

    pub fn into_model(self) -> TrainableModel {
        self.model
    }

    /// How many outliers a step should be given beside `labeled` rows.
    pub fn regulariser_rows(&self, labeled: usize) -> usize {
        match self.options.updates {
            Updates::Summed => labeled.div_ceil(LABELED_PER_REGULARISER_ROW),
            Updates::Alternating => labeled,
        }
    }

    /// Takes one step on one batch. `outliers` is `None` while the fit trains alone.
    pub fn step(
        &mut self,
        labeled: &[Example],
        outliers: Option<&[Example]>,
        rate: f64,
        stop: &Stop,
    ) -> Result<()> {
        let alternating = self.options.updates == Updates::Alternating;
        let embedding_grads =
            self.retrying(|learner| learner.add_fit(labeled, outliers.is_some(), stop))?;
        if alternating {
            self.update(rate)?;
        }
        if let Some(outliers) = outliers {
            self.retrying(|learner| learner.add_outliers(outliers, stop))?;
            if alternating {
                self.update(rate)?;
            }
            if self.options.method.uses_off_manifold() && !labeled.is_empty() {
                self.retrying(|learner| learner.add_off_manifold(labeled, &embedding_grads, stop))?;
            }
        }
        self.update(rate)
    }

    /// Adds one term's gradients, again with smaller micro-batches whenever the device is out of memory.
    /// An update is never tried again, because a part of it may have been applied.
    fn retrying<T>(&mut self, mut add: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (mut budget, before) = (self.budget, self.gradients.clone());
        let outcome = budget.spend(|tokens| {
            (self.micro_batch_tokens, self.gradients) = (tokens, before.clone());
            add(self)
        });
        self.budget = budget;
        outcome
    }

    /// Also gives the fit's gradient for the word embeddings, one tensor for each micro-batch.
    fn add_fit(
        &mut self,
        labeled: &[Example],
        is_regularised: bool,
        stop: &Stop,
    ) -> Result<Vec<Tensor>> {
        let loss = self.options.loss;
        // The paper first trains its fit with no other term.
        let beta_in_share = f64::from(is_regularised || loss != Loss::Squared);
        let mut embedding_grads = Vec::new();
        for micro_batch in self.micro_batches(labeled) {
            let (gradients, embedding_grad) =
                self.differentiate(micro_batch, Input::Words, stop, |learner, logits| {
                    let vacuity = (loss.vacuity(logits)?
                        * (beta_in_share * learner.beta_in(logits.dim(1)?)))?;
                    (loss.fit_in_order(
                        logits,
                        &targets(micro_batch, logits)?,
                        learner.order.as_ref(),
                    )? + vacuity)?
                        / labeled.len() as f64
                })?;
            self.accumulate(&gradients, Input::Words)?;
            embedding_grads.push(embedding_grad);
        }
        Ok(embedding_grads)
    }

    fn add_outliers(&mut self, outliers: &[Example], stop: &Stop) -> Result<()> {
        let (loss, weight) = (self.options.loss, -self.options.beta_oe / outliers.len() as f64);
        self.micro_batches(outliers).into_iter().try_for_each(|micro_batch| {
            self.add_term(micro_batch, Input::Words, stop, |logits| {
                loss.outlier_uncertainty(logits)? * weight
            })
        })
    }

    fn add_off_manifold(
        &mut self,
        labeled: &[Example],
        embedding_grads: &[Tensor],
        stop: &Stop,
    ) -> Result<()> {
        let Options { loss, beta_ad, delta_off, updates, .. } = self.options;
        let chosen = &labeled[..self.regulariser_rows(labeled.len())];
        let (embedding_grads, mut first) = (Tensor::cat(embedding_grads, 0)?, 0);
        for micro_batch in self.micro_batches(chosen) {
            let perturbation = match updates {
                Updates::Summed => {
                    (embedding_grads.narrow(0, first, tokens(micro_batch))?.sign()? * delta_off)?
                }
                Updates::Alternating => self.random_start_fgsm(micro_batch, stop)?,
            };
            first += tokens(micro_batch);
            let weight = -beta_ad / chosen.len() as f64;
            let input = match updates {
                Updates::Summed => Input::Shifted(&perturbation),
                Updates::Alternating => Input::Sample(&perturbation),
            };
            self.add_term(micro_batch, input, stop, |logits| {
                loss.off_manifold_uncertainty(logits)? * weight
            })?;
            if self.options.method == TrainingMethod::Mrc {
                self.stay_on_manifold(micro_batch, chosen.len(), stop)?;
            }
        }
        Ok(())
    }

    /// The paper found the labeled rows' vacuity worth lowering only with two classes.
    fn beta_in(&self, classes: usize) -> f64 {
        if self.options.loss == Loss::CrossEntropy {
            return 0.0;
        }
        self.options.beta_in.unwrap_or(if classes == 2 { 0.01 } else { 0.0 })
    }

    /// Makes the perturbation of Algorithm 1, lines 5 to 7. It takes a random start and one step of
    /// FGSM, and projects the result back into the ball of radius `delta_off`.
    fn random_start_fgsm(&mut self, micro_batch: &[Example], stop: &Stop) -> Result<Tensor> {
        let Options { loss, delta_off, .. } = self.options;
        let (_, embedding_grad) =
            self.differentiate(micro_batch, Input::WordsWithoutDropout, stop, |_, logits| {
                loss.fit_targets(logits, &targets(micro_batch, logits)?)
            })?;
        let start = match embedding_grad.device() {
            // candle's generator for the CPU cannot be seeded.
            Device::Cpu => {
                let draw = |_| self.random.random_range(-1f32..=1.0);
                Tensor::from_iter((0..embedding_grad.elem_count()).map(draw), &Device::Cpu)?
                    .reshape(embedding_grad.shape())?
            }
            _ => embedding_grad.rand_like(-1.0, 1.0)?,
        };
        Ok(((start + embedding_grad.sign()?)?.clamp(-1f32, 1f32)? * delta_off)?)
    }

    /// Each row moves toward the mean word of the next one, and takes on some of its label.
    fn stay_on_manifold(
        &mut self,
        micro_batch: &[Example],
        rows: usize,
        stop: &Stop,
    ) -> Result<()> {
        let batch = batch(micro_batch);
        let words = self.model.look_up(&batch)?.detach();
        let partners = micro_batch
            .iter()
            .zip(1..)
            .flat_map(|(row, next)| row.ids.iter().map(move |_| (next % micro_batch.len()) as u32));
        let goals =
            batch.means(&words)?.index_select(&Tensor::from_iter(partners, words.device())?, 0)?;
        let shift = ((goals - words)?.sign()? * DELTA_ON)?;
        self.add_term(micro_batch, Input::Shifted(&shift), stop, |logits| {
            let own = targets(micro_batch, logits)?;
            let mixed = (&own * (1.0 - LABEL_MIX))? + (own.roll(-1, 0)? * LABEL_MIX)?;
            cross_entropy(logits, &mixed?)? / rows as f64
        })
    }

    fn add_term(
        &mut self,
        micro_batch: &[Example],
        input: Input,
        stop: &Stop,
        term: impl Fn(&Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<()> {
        let (gradients, _) =
            self.differentiate(micro_batch, input, stop, |_, logits| term(logits))?;
        self.accumulate(&gradients, input)
    }

    /// Gives the gradients of `term` for the parameters, and its gradient for the word embeddings.
    fn differentiate(
        &mut self,
        micro_batch: &[Example],
        input: Input,
        stop: &Stop,
        term: impl Fn(&Self, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<(GradStore, Tensor)> {
        let batch = batch(micro_batch);
        let words = self.model.look_up(&batch)?;
        let (perturbation, words) = match input {
            Input::Words | Input::WordsWithoutDropout => (words.zeros_like()?, words),
            Input::Shifted(shift) => (shift.clone(), words),
            Input::Sample(shift) => (shift.clone(), words.detach()),
        };
        let perturbation = Var::from_tensor(&perturbation)?;
        let seed = (!matches!(input, Input::WordsWithoutDropout)).then(|| self.random.random());
        let logits = self.model.logits(&(words + perturbation.as_tensor())?, &batch, seed, stop)?;
        let gradients = term(self, &logits)?.backward()?;
        let embedding_grad = gradient(&gradients, &perturbation)?;
        Ok((gradients, embedding_grad))
    }

    fn accumulate(&mut self, new: &GradStore, input: Input) -> Result<()> {
        for (i, parameter) in self.model.parameters().iter().enumerate() {
            let new = match (new.get(&parameter.var), input) {
                (None, Input::Sample(_)) => parameter.var.zeros_like()?,
                _ => gradient(new, &parameter.var)?,
            };
            match self.gradients.get_mut(i) {
                Some(sum) => *sum = (&*sum + new)?,
                None => self.gradients.push(new),
            }
        }
        Ok(())
    }

    fn update(&mut self, rate: f64) -> Result<()> {
        match &std::mem::take(&mut self.gradients)[..] {
            [] => Ok(()),
            gradients => self.adam.update(self.model.parameters(), gradients, rate),
        }
    }

    /// The mean squared error of the probabilities (the Brier score), with nothing dropped.
    pub(super) fn brier_score(&self, rows: &[Example], stop: &Stop) -> Result<f64> {
        let mut total = 0.0;
        for micro_batch in self.micro_batches(rows) {
            let batch = batch(micro_batch);
            let logits =
                self.model.logits(&self.model.look_up(&batch)?, &batch, None, stop)?.detach();
            total += self
                .options
                .loss
                .brier(&logits, &targets(micro_batch, &logits)?)?
                .to_scalar::<f32>()?;
        }
        Ok(f64::from(total) / rows.len() as f64)
    }

    /// Cuts `rows` into micro-batches of about equal size, since a small last one would leave
    /// threads idle.
    fn micro_batches<'a>(&self, rows: &'a [Example]) -> Vec<&'a [Example]> {
        let lengths = || rows.iter().map(|row| row.ids.len());
        let runs = match self.is_padded {
            true => Batch::padded_runs(lengths(), self.micro_batch_tokens),
            false => Batch::even_runs(lengths(), tokens(rows).div_ceil(self.micro_batch_tokens)),
        };
        runs.into_iter().map(|run| &rows[run]).collect()
    }
}

/// candle leaves a gradient out, silently, when an operation has no backward pass.
fn gradient(gradients: &GradStore, var: &Var) -> Result<Tensor> {
    let missing = || Error::Tensor(candle_core::Error::msg("a parameter tensor got no gradient"));
    gradients.get(var).map(Tensor::detach).ok_or_else(missing)
}

fn batch(rows: &[Example]) -> Batch {
    rows.iter().map(|row| &row.ids).collect()
}

/// Stacks the rows' targets into a tensor like `logits`.
fn targets(rows: &[Example], logits: &Tensor) -> candle_core::Result<Tensor> {
    let values: Vec<f32> = rows.iter().flat_map(|row| &row.targets).copied().collect();
    Tensor::from_vec(values, logits.shape(), logits.device())
}

fn tokens(rows: &[Example]) -> usize {
    rows.iter().map(|row| row.ids.len()).sum()
}
