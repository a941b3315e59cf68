//! How long to train, how fast, and whether it fits in memory.

use super::step::CPU_PIECE_TOKENS;
use super::{Options, Schedule, Tuning};
use crate::model::Config;
use crate::{Error, Result};

const WARM_UP_SHARE: f64 = 0.06;
/// Of the steps, spent on the labeled rows alone before the other terms join.
const FIT_ONLY_SHARE: f64 = 0.3;
const VALIDATION_CHECKS: usize = 5;

pub(super) struct Plan {
    pub steps: usize,
    learning_rate: f64,
    schedule: Schedule,
}

impl Plan {
    /// `tokens` is the mean length of a row.
    pub fn new(rows: usize, tokens: f64, options: &Options) -> Self {
        // More text gets more steps and fewer passes: 3.5 for 7,000 sentences, and never under 1.
        let epochs =
            options.epochs.unwrap_or((1400.0 / (rows as f64 * tokens).sqrt()).clamp(1.0, 15.0));
        let steps = (epochs * rows as f64 / options.batch_size.min(rows) as f64).ceil() as usize;
        Self { steps, learning_rate: options.learning_rate, schedule: options.schedule }
    }

    pub fn learning_rate(&self, step: usize) -> f64 {
        let (done, steps) = (step as f64, self.steps as f64);
        let warm_up = (WARM_UP_SHARE * steps).ceil();
        match self.schedule {
            Schedule::Constant => self.learning_rate,
            Schedule::Linear if done < warm_up => self.learning_rate * (done + 1.0) / warm_up,
            Schedule::Linear => self.learning_rate * (steps - done) / (steps - warm_up),
        }
    }

    pub fn is_regularised(&self, step: usize) -> bool {
        step >= self.first_regularised()
    }

    fn first_regularised(&self) -> usize {
        (FIT_ONLY_SHARE * self.steps as f64) as usize
    }

    /// Checks are spread over the regularised steps, and the last step has one.
    pub fn checks_after(&self, step: usize) -> bool {
        let interval = (self.steps - self.first_regularised()).div_ceil(VALIDATION_CHECKS).max(20);
        step >= self.first_regularised() + interval / 2
            && (self.steps - 1 - step).is_multiple_of(interval)
    }
}

/// Running out of memory would restart the server, so the need is estimated first.
pub(super) fn check_memory(config: &Config, options: &Options) -> Result<()> {
    // Copies of the weights: the file, its tensors and two packed forms; or those, the trained
    // copy, Adam's two moments, the best so far, and gradients.
    let copies = if options.tuning == Tuning::Full { 11 } else { 5 };
    let per_token =
        10 * config.hidden + 2 * config.intermediate + config.heads * options.max_tokens;
    let activations = (config.layers + 2) * per_token * 2 * CPU_PIECE_TOKENS;
    let megabytes = (4 * (copies * config.parameters() + activations)) >> 20;
    if megabytes > options.max_memory_mb {
        return Err(Error::Limit {
            what: "the memory in MB that this training needs (see the option max_memory_mb)".into(),
            value: megabytes as u64,
            limit: options.max_memory_mb as u64,
        });
    }
    Ok(())
}
