//! How long to train, at what learning rate, and when to check the validation rows.

use super::TrainableModel;
use crate::model::options::{Options, Schedule};

const WARM_UP_SHARE: f64 = 0.06;
/// This share of the steps trains on the labeled rows alone, before the other terms join.
const FIT_ONLY_SHARE: f64 = 0.3;
const VALIDATION_CHECKS: usize = 5;
/// A network that starts from scratch gets the epochs of the paper's GRU, or more on a small table.
const SCRATCH_EPOCHS: f64 = 10.0;
const MIN_SCRATCH_STEPS: f64 = 200.0;

pub(super) struct Plan {
    pub steps: usize,
    learning_rate: f64,
    schedule: Schedule,
}

impl Plan {
    /// Plans a run on `rows` rows, whose mean length is `tokens`.
    pub fn new(model: &TrainableModel, rows: usize, tokens: f64, options: &Options) -> Self {
        let epochs = options.epochs.unwrap_or(match model.is_pretrained() {
            false => SCRATCH_EPOCHS
                .max(MIN_SCRATCH_STEPS * options.batch_size.min(rows) as f64 / rows as f64),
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
