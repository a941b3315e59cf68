//! One step of training on one batch: Hu and Khan 2021, eq. 14 and Algorithm 1.

use candle_core::{Tensor, Var, backprop::GradStore};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::adam::Adam;
use super::loss::{cross_entropy, one_hot};
use super::{Loss, Method, Options, Student, Updates};
use crate::engine::Stop;
use crate::engine::gpu::Budget;
use crate::model::Batch;
use crate::{Error, Result};

/// How far `mrc` moves a row's embeddings toward another row, and how much of its label it mixes in.
const DELTA_ON: f64 = 1e-4;
const LABEL_MIX: f64 = 0.1;
/// With summed updates the outlier and off-manifold terms each see one row for this many labeled
/// rows. They only have to lower evidence, which takes fewer examples than the fit does.
const LABELED_PER_REGULARISER_ROW: usize = 4;

pub struct Example {
    pub ids: Vec<u32>,
    pub class: u32,
}

pub struct Learner {
    student: Student,
    options: Options,
    adam: Adam,
    random: ChaCha8Rng,
    /// Since the last update, for each trainable; empty when there is none.
    gradients: Vec<Tensor>,
    /// The tokens that go through the network at once.
    piece: Budget,
}

impl Learner {
    pub fn new(student: Student, options: &Options, piece: Budget) -> Result<Self> {
        Ok(Self {
            adam: Adam::new(student.trainables())?,
            student,
            options: options.clone(),
            random: ChaCha8Rng::seed_from_u64(!options.seed),
            gradients: Vec::new(),
            piece,
        })
    }

    pub fn student(&self) -> &Student {
        &self.student
    }

    pub fn into_student(self) -> Student {
        self.student
    }

    /// How many outliers a step should be given beside `labeled` rows.
    pub fn regulariser_rows(&self, labeled: usize) -> usize {
        match self.options.updates {
            Updates::Summed => labeled.div_ceil(LABELED_PER_REGULARISER_ROW),
            Updates::Alternating => labeled,
        }
    }

    /// `outliers` is `None` while the fit trains alone.
    pub fn step(
        &mut self,
        labeled: &[Example],
        outliers: Option<&[Example]>,
        rate: f64,
        stop: &Stop,
    ) -> Result<()> {
        let mut piece = self.piece;
        piece.spend(|tokens| {
            (self.piece, self.gradients) = (Budget(tokens), Vec::new());
            self.try_step(labeled, outliers, rate, stop)
        })
    }

    fn try_step(
        &mut self,
        labeled: &[Example],
        outliers: Option<&[Example]>,
        rate: f64,
        stop: &Stop,
    ) -> Result<()> {
        let Options { loss, beta_oe, beta_ad, delta_off, updates, .. } = self.options;
        let off_manifold = outliers.is_some() && self.options.method.uses_off_manifold();
        let alternating = updates == Updates::Alternating;

        // The paper first trains its fit with no other term.
        let beta_in_share = f64::from(outliers.is_some() || loss != Loss::Squared);
        let mut slopes = Vec::new();
        for piece in self.pieces(labeled) {
            let (gradients, slope) = self.differentiate(piece, None, stop, |learner, logits| {
                let vacuity =
                    (loss.vacuity(logits)? * (beta_in_share * learner.beta_in(logits.dim(1)?)))?;
                (loss.fit(logits, &classes(piece))? + vacuity)? / labeled.len() as f64
            })?;
            self.gather(&gradients)?;
            slopes.push(slope);
        }
        if alternating {
            self.update(rate)?;
        }

        let outliers = outliers.unwrap_or_default();
        for piece in self.pieces(outliers) {
            let weight = -beta_oe / outliers.len() as f64;
            self.add_term(piece, None, stop, |logits| loss.doubt_of_outliers(logits)? * weight)?;
        }
        if alternating {
            self.update(rate)?;
        }

        if off_manifold && !labeled.is_empty() {
            let chosen = &labeled[..self.regulariser_rows(labeled.len())];
            let slopes = Tensor::cat(&slopes, 0)?;
            let mut first = 0;
            for piece in self.pieces(chosen) {
                let shift = match updates {
                    Updates::Summed => {
                        (slopes.narrow(0, first, tokens(piece))?.sign()? * delta_off)?
                    }
                    Updates::Alternating => self.papers_shift(piece, stop)?,
                };
                first += tokens(piece);
                let weight = -beta_ad / chosen.len() as f64;
                self.add_term(piece, Some(&shift), stop, |logits| {
                    loss.doubt_off_manifold(logits)? * weight
                })?;
                if self.options.method == Method::Mrc {
                    self.stay_on_manifold(piece, chosen.len(), stop)?;
                }
            }
        }
        self.update(rate)
    }

    /// The paper found the labeled rows' vacuity worth lowering only with two classes.
    fn beta_in(&self, classes: usize) -> f64 {
        if self.options.loss == Loss::CrossEntropy {
            return 0.0;
        }
        self.options.beta_in.unwrap_or(if classes == 2 { 0.01 } else { 0.0 })
    }

    /// Algorithm 1, lines 5 to 7: a random start, a step up the fit's slope, and a projection.
    fn papers_shift(&mut self, piece: &[Example], stop: &Stop) -> Result<Tensor> {
        let Options { loss, delta_off, .. } = self.options;
        let (_, slope) =
            self.differentiate(piece, None, stop, |_, logits| loss.fit(logits, &classes(piece)))?;
        let start = (0..slope.elem_count()).map(|_| self.random.random_range(-1f32..=1.0));
        let start = Tensor::from_iter(start, slope.device())?.reshape(slope.shape())?;
        Ok(((start + slope.sign()?)?.clamp(-1f32, 1f32)? * delta_off)?)
    }

    /// Each row moves toward the mean word of the next one, and takes on some of its label.
    fn stay_on_manifold(&mut self, piece: &[Example], rows: usize, stop: &Stop) -> Result<()> {
        let (batch, own) = (batch(piece), classes(piece));
        let words = self.student.look_up(&batch)?.detach();
        let partners = piece
            .iter()
            .zip(1..)
            .flat_map(|(row, next)| row.ids.iter().map(move |_| (next % piece.len()) as u32));
        let goals =
            batch.means(&words)?.index_select(&Tensor::from_iter(partners, words.device())?, 0)?;
        let mut others = own.clone();
        others.rotate_left(1);
        self.add_term(piece, Some(&((goals - words)?.sign()? * DELTA_ON)?), stop, |logits| {
            let mixed = (one_hot(&own, logits)? * (1.0 - LABEL_MIX))?
                + (one_hot(&others, logits)? * LABEL_MIX)?;
            cross_entropy(logits, &mixed?)? / rows as f64
        })
    }

    fn add_term(
        &mut self,
        piece: &[Example],
        shift: Option<&Tensor>,
        stop: &Stop,
        term: impl Fn(&Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<()> {
        let (gradients, _) = self.differentiate(piece, shift, stop, |_, logits| term(logits))?;
        self.gather(&gradients)
    }

    /// The gradients of `term`, and its slope along the word embeddings.
    fn differentiate(
        &mut self,
        piece: &[Example],
        shift: Option<&Tensor>,
        stop: &Stop,
        term: impl Fn(&Self, &Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<(GradStore, Tensor)> {
        let batch = batch(piece);
        let words = self.student.look_up(&batch)?;
        let shift = Var::from_tensor(
            &shift.map_or_else(|| words.zeros_like(), |shift| Ok(shift.clone()))?,
        )?;
        let logits = self.student.logits(
            &(words + shift.as_tensor())?,
            &batch,
            Some(self.random.random()),
            stop,
        )?;
        let gradients = term(self, &logits)?.backward()?;
        let slope = gradient(&gradients, &shift)?;
        Ok((gradients, slope))
    }

    fn gather(&mut self, new: &GradStore) -> Result<()> {
        for (i, trainable) in self.student.trainables().iter().enumerate() {
            let new = gradient(new, &trainable.var)?;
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
            gradients => self.adam.update(self.student.trainables(), gradients, rate),
        }
    }

    /// The mean squared error of the probabilities (the Brier score), with nothing dropped.
    pub(super) fn error(&self, rows: &[Example], stop: &Stop) -> Result<f64> {
        let mut total = 0.0;
        for piece in self.pieces(rows) {
            let batch = batch(piece);
            let logits =
                self.student.logits(&self.student.look_up(&batch)?, &batch, None, stop)?.detach();
            total += self.options.loss.brier(&logits, &classes(piece))?.to_scalar::<f32>()?;
        }
        Ok(f64::from(total) / rows.len() as f64)
    }

    /// Of about equal size: a last sliver would leave threads idle.
    fn pieces<'a>(&self, rows: &'a [Example]) -> Vec<&'a [Example]> {
        let lengths = || rows.iter().map(|row| row.ids.len());
        let runs = Batch::even_runs(lengths(), tokens(rows).div_ceil(self.piece.0));
        runs.into_iter().map(|run| &rows[run]).collect()
    }
}

/// candle leaves a gradient out, silently, when an operation has no backward pass.
fn gradient(gradients: &GradStore, var: &Var) -> Result<Tensor> {
    let missing = || Error::Tensor(candle_core::Error::msg("a trainable tensor got no gradient"));
    gradients.get(var).map(Tensor::detach).ok_or_else(missing)
}

fn batch(rows: &[Example]) -> Batch {
    rows.iter().map(|row| &row.ids).collect()
}

fn classes(rows: &[Example]) -> Vec<u32> {
    rows.iter().map(|row| row.class).collect()
}

fn tokens(rows: &[Example]) -> usize {
    rows.iter().map(|row| row.ids.len()).sum()
}
