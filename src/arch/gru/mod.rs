//! Hu and Khan's two-layer GRU, which is trained from scratch and always runs on the CPU.

mod recurrence;
mod weights;

use candle_core::{Device, Tensor};
pub use weights::Gru;

use super::{
    Architecture, Description, Initialiser, Network, Setup, Started, StartingPoint, Untrained,
    WeightFiles, Weights,
};
use crate::Result;
use crate::model::options::{LossDefaults, Schedule, TrainingDefaults};
use crate::model::{
    ArchitectureName, Batch, Checkpoint, Dropout, ModelFile, Pooling, States, Vocabulary,
};
use crate::support::watch::Stop;

/// The paper's GRU knows this many words.
const MAX_WORDS: usize = 10_000;

/// Word embeddings start at a tenth of PyTorch's standard deviation. Under the full one, a few
/// hundred steps would teach a rare word nothing.
const WORD_BOUND: f32 = 0.173;

pub(crate) struct GruArchitecture;

impl Architecture for GruArchitecture {
    fn name(&self) -> ArchitectureName {
        ArchitectureName::Gru
    }

    fn hidden_size(&self, _: &Description) -> Result<usize> {
        Ok(Gru::WIDTH)
    }

    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        device: &Device,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(Gru::load(model, files, device)?))
    }
}

impl StartingPoint for GruArchitecture {
    fn architecture(&self) -> &'static dyn Architecture {
        &Self
    }

    fn defaults(&self) -> TrainingDefaults {
        let usual = TrainingDefaults::FROM_SCRATCH;
        let last_state = LossDefaults { pooling: Pooling::State, ..usual.with_other_losses };
        let papers =
            LossDefaults { schedule: Schedule::TwoStage, beta_in: Some(0.1), ..last_state };
        TrainingDefaults { with_squared_loss: papers, with_other_losses: last_state, ..usual }
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        let vocabulary = setup.vocabulary(MAX_WORDS)?;
        checkpoint.put(ModelFile::Tokenizer, vocabulary.to_json());
        Ok(Started::Untrained(Box::new(Gru::untrained(vocabulary.size(), setup.options.seed)?)))
    }
}

impl Gru {
    fn load(model: &Description, files: WeightFiles, device: &Device) -> Result<Self> {
        let [backbone, _] = files.parse(device)?;
        Self::from_tensors(Vocabulary::parse(&model.tokenizer)?.size(), &backbone)
    }

    /// Starts from random weights, with PyTorch's variances in the layers.
    pub(crate) fn untrained(vocabulary: usize, seed: u64) -> Result<Untrained> {
        let mut initialiser = Initialiser::new(seed, &Device::Cpu)?;
        let words = initialiser.random_variable(&[vocabulary, Self::WORD_WIDTH], WORD_BOUND)?;
        let bound = (Self::WIDTH as f32).powf(-0.5);
        let gru = Self::new(words, |_, shape| initialiser.random_variable(shape, bound))?;
        Ok(Untrained::new(gru, initialiser))
    }
}

impl Network for Gru {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        Ok(Gru::look_up(self, batch)?)
    }

    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        _: &mut dyn FnMut(f32) -> Dropout,
        _: &Stop,
    ) -> Result<Tensor> {
        Ok(Gru::forward(self, embeddings, batch)?.0)
    }

    fn states(&self, batch: &Batch, _: &Stop) -> Result<Vec<States>> {
        let (last, total) = Gru::forward(self, &Gru::look_up(self, batch)?, batch)?;
        Ok(batch.states(&last, &total, self.layers.len())?)
    }

    fn weights(&self) -> Result<Weights> {
        Ok(Weights::of_backbone(self.to_tensors()))
    }
}
