//! A toy architecture that has only what the traits require. `CONTRIBUTING.md` points to it.
//!
//! Each word's embedding goes through one dense layer, and the head reads their mean.

use candle_core::{Device, Tensor};
use pg_enn::Result;
use pg_enn::arch::{
    Architecture, Description, Initialiser, Network, Setup, Started, StartingPoint, Untrained,
    WeightFiles, Weights,
};
use pg_enn::model::{ArchitectureName, Batch, Checkpoint, Dropout, ModelFile, Tensors, Vocabulary};
use pg_enn::support::watch::Stop;

pub const WIDTH: usize = 8;

pub struct Toy;

impl Architecture for Toy {
    fn name(&self) -> ArchitectureName {
        ArchitectureName::Custom
    }

    fn hidden_size(&self, _: &Description) -> Result<usize> {
        Ok(WIDTH)
    }

    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        device: &Device,
    ) -> Result<Box<dyn Network>> {
        let [tensors, _] = files.parse(device)?;
        Ok(Box::new(ToyNetwork {
            words: tensors.get("words", &[Vocabulary::parse(&model.tokenizer)?.size(), WIDTH])?,
            dense: tensors.get("dense", &[WIDTH, WIDTH])?,
        }))
    }
}

impl StartingPoint for Toy {
    fn architecture(&self) -> &'static dyn Architecture {
        &Self
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        let vocabulary = setup.vocabulary(100)?;
        checkpoint.put(ModelFile::Tokenizer, vocabulary.to_json());
        let mut initialiser = Initialiser::new(setup.options.seed, &Device::Cpu)?;
        let network = ToyNetwork {
            words: initialiser.random_variable(&[vocabulary.size(), WIDTH], 0.5)?,
            dense: initialiser.random_variable(&[WIDTH, WIDTH], 0.5)?,
        };
        Ok(Started::Untrained(Box::new(Untrained::new(network, initialiser))))
    }
}

struct ToyNetwork {
    words: Tensor,
    dense: Tensor,
}

impl Network for ToyNetwork {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        Ok(self.words.index_select(&Tensor::new(batch.ids(), &Device::Cpu)?, 0)?)
    }

    fn forward(
        &self,
        embeddings: &Tensor,
        _: &Batch,
        dropout: &mut dyn FnMut(f32) -> Dropout,
        _: &Stop,
    ) -> Result<Tensor> {
        Ok(dropout(0.1).apply_to_tensor(embeddings.matmul(&self.dense)?.tanh()?)?)
    }

    fn weights(&self) -> Result<Weights> {
        let mut tensors = Tensors::default();
        tensors.put("words", &self.words);
        tensors.put("dense", &self.dense);
        Ok(Weights::of_backbone(tensors))
    }
}
