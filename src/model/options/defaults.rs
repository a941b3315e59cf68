//! The defaults and the choices that depend on what training starts from.

use super::{Loss, Schedule, TrainingMethod};
use crate::model::Pooling;

#[derive(Clone, Copy)]
pub struct TrainingDefaults {
    /// Only pretrained weights can be tuned through LoRA adapters.
    pub(crate) is_pretrained: bool,
    /// The first method is the default.
    pub(crate) methods: &'static [TrainingMethod],
    /// These words end the error message for any other method.
    pub(crate) why_these_methods: &'static str,
    pub(crate) evidential_losses: &'static [Loss],
    /// The rate at which all the weights are trained. Adapters have a rate of their own.
    pub(crate) learning_rate: f64,
    pub(crate) batch_size: usize,
    pub(crate) max_tokens: usize,
    pub(crate) is_pooling_fixed: bool,
    /// The squared loss is the paper's, and brings the paper's other settings with it.
    pub(crate) with_squared_loss: LossDefaults,
    pub(crate) with_other_losses: LossDefaults,
}

#[derive(Clone, Copy)]
pub(crate) struct LossDefaults {
    pub pooling: Pooling,
    pub schedule: Schedule,
    pub dropout: f64,
    pub beta_in: Option<f64>,
}

const MEAN_POOLING: LossDefaults = LossDefaults {
    pooling: Pooling::Mean,
    schedule: Schedule::Linear,
    dropout: 0.1,
    beta_in: None,
};

impl TrainingDefaults {
    /// These suit a pretrained encoder.
    pub const FINE_TUNING: Self = Self {
        is_pretrained: true,
        methods: &TrainingMethod::NEURAL,
        why_these_methods: " unless the backbone is bag_of_words",
        evidential_losses: &[Loss::Log, Loss::Squared],
        learning_rate: 5e-5,
        batch_size: 32,
        max_tokens: 128,
        is_pooling_fixed: false,
        with_squared_loss: LossDefaults {
            pooling: Pooling::Pooled,
            schedule: Schedule::Constant,
            dropout: 0.3,
            beta_in: None,
        },
        with_other_losses: MEAN_POOLING,
    };

    /// These suit a small network that starts from random weights.
    pub const FROM_SCRATCH: Self = Self {
        is_pretrained: false,
        learning_rate: 0.01,
        batch_size: 128,
        with_squared_loss: MEAN_POOLING,
        ..Self::FINE_TUNING
    };
}
