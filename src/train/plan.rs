//! How long to train, how fast, and whether it fits in memory.

use super::{Options, Schedule, Student, Tuning};
use crate::engine::Runtime;
use crate::engine::gpu::Budget;
use crate::error::within_limit;
use crate::model::Config;
use crate::{Result, memory};

const WARM_UP_SHARE: f64 = 0.06;
/// Of the steps, spent on the labeled rows alone before the other terms join.
const FIT_ONLY_SHARE: f64 = 0.3;
const VALIDATION_CHECKS: usize = 5;
/// A batch goes through the network in pieces of about this many tokens, whose gradients add up,
/// so that memory does not grow with the batch size.
const CPU_PIECE_TOKENS: usize = 1024;
pub(super) const GRU_PIECE: Budget = Budget(4096);
/// The paper's, unless a small table would then get fewer steps than these.
const GRU_EPOCHS: f64 = 10.0;
const GRU_STEPS: f64 = 200.0;

pub(super) struct Plan {
    pub steps: usize,
    learning_rate: f64,
    schedule: Schedule,
}

impl Plan {
    /// `tokens` is the mean length of a row.
    pub fn new(student: &Student, rows: usize, tokens: f64, options: &Options) -> Self {
        let epochs = options.epochs.unwrap_or(match student.is_pretrained() {
            false => GRU_EPOCHS.max(GRU_STEPS * options.batch_size.min(rows) as f64 / rows as f64),
            // More text gets more steps and fewer passes: 3.5 for 7,000 sentences, and never under 1.
            true => (1400.0 / (rows as f64 * tokens).sqrt()).clamp(1.0, 15.0),
        });
        let steps = (epochs * rows as f64 / options.batch_size.min(rows) as f64).ceil() as usize;
        Self { steps, learning_rate: options.learning_rate, schedule: options.schedule }
    }

    pub fn learning_rate(&self, step: usize) -> f64 {
        let (done, steps) = (step as f64, self.steps as f64);
        let warm_up = (WARM_UP_SHARE * steps).ceil();
        match self.schedule {
            Schedule::TwoStage if self.is_regularised(step) => self.learning_rate / 100.0,
            Schedule::Constant | Schedule::TwoStage => self.learning_rate,
            Schedule::Linear if done < warm_up => self.learning_rate * (done + 1.0) / warm_up,
            Schedule::Linear => self.learning_rate * (steps - done) / (steps - warm_up),
        }
    }

    pub fn is_regularised(&self, step: usize) -> bool {
        step >= self.first_regularised()
    }

    fn first_regularised(&self) -> usize {
        let share = if self.schedule == Schedule::TwoStage { 0.5 } else { FIT_ONLY_SHARE };
        (share * self.steps as f64) as usize
    }

    /// Checks are spread over the regularised steps, and the last step has one.
    pub fn checks_after(&self, step: usize) -> bool {
        let interval = (self.steps - self.first_regularised()).div_ceil(VALIDATION_CHECKS).max(20);
        step >= self.first_regularised() + interval / 2
            && (self.steps - 1 - step).is_multiple_of(interval)
    }
}

/// Running out of memory would restart the server, so the need is estimated first.
pub(super) fn check_memory(bytes: usize, options: &Options) -> Result<()> {
    let what = "the memory in MB that this training needs (see the option max_memory_mb)";
    within_limit(what, bytes >> 20, options.max_memory_mb)?;
    memory::require("train", bytes)
}

/// The size of a transformer's pieces, if its training fits in memory.
pub(super) fn piece(config: &Config, options: &Options, runtime: &Runtime) -> Result<Budget> {
    // Copies of the weights: the file, its tensors and two packed forms; or those, the trained
    // copy, Adam's two moments, the best so far, and gradients.
    let copies = if options.tuning == Tuning::Full { 11 } else { 5 };
    let per_token =
        10 * config.hidden + 2 * config.intermediate + config.heads * options.max_tokens;
    let activations = (config.layers + 2) * per_token * 2 * CPU_PIECE_TOKENS;
    let weights = 4 * copies * config.parameters();
    check_memory(weights + 4 * activations, options)?;
    if runtime.device().is_cpu() {
        return Ok(Budget(CPU_PIECE_TOKENS));
    }
    // candle's own operations keep about eight tensors where a fused layer keeps one.
    Budget::under(runtime.gpu_bytes(), weights, 8 * 4 * config.layers * per_token)
}
