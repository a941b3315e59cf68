//! How a training run asks an architecture for a network to train.

use super::{Architecture, Hardware, Initialiser, Network, TokenBudget, Weights};
use crate::model::options::{Options, TrainingDefaults};
use crate::model::ordinal::Order;
use crate::model::{Affine, Checkpoint, Head, Vocabulary};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::support::sampling::evenly_spaced;
use crate::support::watch::Stop;
use crate::{Error, Result};

/// What training starts from: pretrained weights, or only an architecture.
pub trait StartingPoint: Send {
    fn architecture(&self) -> &'static dyn Architecture;

    fn defaults(&self) -> TrainingDefaults {
        TrainingDefaults::FROM_SCRATCH
    }

    /// Whether it can train within this much of a GPU's memory.
    fn fits_gpu(&self, _options: &Options, _gpu_bytes: usize) -> bool {
        true
    }

    /// Puts the files that training will not change in `checkpoint`. The tokenizer is one of them.
    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started>;

    /// Puts pretrained weights in `checkpoint` as they are, under a head of zeros that reads the mean
    /// token. It is called instead of `start` for a small table, if the defaults are those of fine-tuning.
    fn freeze(self: Box<Self>, _setup: &Setup, _checkpoint: &mut Checkpoint) -> Result<()> {
        Err(Error::unsupported("this backbone cannot be frozen", "Set the option tuning."))
    }
}

pub enum Started {
    /// The training loop adds a head, and trains both by gradient descent.
    Untrained(Box<Untrained>),
    /// The architecture has fitted itself by a method of its own, and may have a notice for the user.
    Fitted { weights: Weights, head: Head, notice: Option<String> },
}

/// A network whose trainable tensors were all made by `initialiser`.
pub struct Untrained {
    pub network: Box<dyn Network>,
    pub initialiser: Initialiser,
    /// A batch goes through the network in micro-batches of about this many tokens. Their gradients
    /// are accumulated, so memory does not grow with the batch size.
    pub micro_batch: TokenBudget,
    /// Whether a micro-batch costs as much as if every text were as long as its longest.
    pub is_padded: bool,
    /// Pretrained weights need fewer epochs, and must move more slowly than a new head.
    pub is_pretrained: bool,
    /// A pretrained dense layer over the first token, from which a pooled head can start.
    pub pooler: Option<Affine>,
}

impl Untrained {
    /// Gives the settings that suit a small network with random weights.
    pub fn new(network: impl Network + 'static, initialiser: Initialiser) -> Self {
        let (network, micro_batch) = (Box::new(network), TokenBudget(4096));
        Self {
            network,
            initialiser,
            micro_batch,
            is_padded: false,
            is_pretrained: false,
            pooler: None,
        }
    }
}

/// The labeled rows and the outliers that are not held out, by their numbers.
pub(crate) trait TrainingRows: Sync {
    fn count(&self) -> usize;

    fn class(&self, row: usize) -> usize;

    fn text_bytes(&self, row: usize) -> usize;

    /// Reads a row's text, cleaned if the options say so.
    fn text(&self, row: usize) -> Result<String>;

    /// Gives a row's probability for each class: a teacher's, or else 1 for its label.
    fn targets(&self, row: usize) -> Result<Vec<f32>>;

    /// Gives the order of the classes, if their labels are numbers.
    fn order(&self) -> Option<&Order>;

    /// Says how many times a row counts, which is more than once for a rare class.
    fn weight(&self, row: usize) -> usize;

    fn outlier_count(&self) -> usize;

    fn outlier_text(&self, outlier: usize) -> Result<String>;
}

/// What an architecture is told about a training run.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub options: &'a Options,
    pub classes: usize,
    pub hardware: &'a Hardware,
    pub stop: &'a Stop,
    pub(crate) rows: &'a dyn TrainingRows,
}

impl Setup<'_> {
    /// Finds the `most` commonest words of the training rows. A word of a single row is left out, so
    /// that training meets unknown words too.
    pub fn vocabulary(&self, most: usize) -> Result<Vocabulary> {
        const COUNTED_ROWS: usize = 100_000;
        let texts = evenly_spaced(0..self.rows.count(), COUNTED_ROWS)
            .map(|row| self.stop.check().and_then(|()| self.rows.text(row)));
        Vocabulary::of(texts, self.options.max_tokens, 2, most)
    }

    /// Running out of memory would restart the server, so a large need is estimated and checked first.
    pub fn require_memory(&self, bytes: usize) -> Result<()> {
        let what = "the memory in MB that this training needs (see the option max_memory_mb)";
        within_limit(what, bytes >> 20, self.options.max_memory_mb)?;
        memory::require("train", bytes)
    }
}
