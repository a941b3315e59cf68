//! What the pretrained encoders outside BERT's family share.
//!
//! Each of them is only a [`Design`]: the names and shapes of its tensors, and one forward pass. That pass
//! reads its tensors through [`Parameters`], so the same code is trained, with or without adapters, and
//! scores from int8 weights that all connections share. All of it runs on the CPU.
//!
//! The models of candle-transformers do not serve. They use fused operations that have no backward pass,
//! and they own their weights.

mod attention;
mod design;
mod exchange;
mod packed;
mod parameters;
mod tuning;

use std::sync::Arc;

pub(super) use attention::attend;
use candle_core::{Device, Tensor};
pub(super) use design::{Design, Layout, Pass, Shape, StockClassifier, require_supported};
pub(super) use parameters::Parameters;

use self::parameters::Exact;
use super::{
    Architecture, Description, Hardware, Network, Packing, Precision, WeightFiles, Weights,
};
use crate::Result;
use crate::model::exchange::PortableNetwork;
use crate::model::{ArchitectureName, Batch, Dropout, Head, States, Tokenize};
use crate::support::watch::Stop;

pub(super) struct Family {
    pub name: ArchitectureName,
    /// The `model_type` in its `config.json`.
    pub model_type: &'static str,
    /// What a checkpoint with a task head puts before the names of the encoder's tensors.
    pub prefix: &'static str,
    /// The name of the table of word embeddings.
    pub words: &'static str,
    /// Reads a `config.json`.
    pub design: fn(&[u8]) -> Result<Arc<dyn Design>>,
}

impl Architecture for Family {
    fn name(&self) -> ArchitectureName {
        self.name
    }

    fn hidden_size(&self, model: &Description) -> Result<usize> {
        Ok((self.design)(&model.config)?.shape().hidden)
    }

    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        _: &Device,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(self.load(model, files)?))
    }

    fn tokenizer(&self, model: &Description) -> Result<Box<dyn Tokenize>> {
        let design = (self.design)(&model.config)?;
        let tokenizer = design.tokenizer(&model.tokenizer, model.manifest.max_tokens)?;
        Ok(Box::new(tokenizer.following(model.manifest)))
    }

    fn packing(&self, hardware: &Hardware) -> Option<&dyn Packing> {
        (hardware.precision == Precision::Int8).then_some(self)
    }

    fn export(
        &self,
        model: &Description,
        files: WeightFiles,
        head: Head,
    ) -> Result<PortableNetwork> {
        self.portable(model, self.load(model, files)?, &head)
    }
}

impl Family {
    /// Parses a model's weights, and merges in its adapters.
    fn load(&self, model: &Description, files: WeightFiles) -> Result<Encoder<Exact>> {
        let design = (self.design)(&model.config)?;
        let [backbone, trained] = files.parse(&Device::Cpu)?;
        let mut parameters = Exact::read(self, &*design, backbone)?;
        parameters.merge_adapters(&trained)?;
        let is_classifier = parameters.add_stock_classifier(&*design, &trained)?;
        Ok(Encoder { design, parameters, is_classifier })
    }
}

struct Encoder<P> {
    design: Arc<dyn Design>,
    parameters: P,
    /// An imported classifier has layers between the encoder and its output layer.
    is_classifier: bool,
}

impl<P: Parameters> Encoder<P> {
    fn states(&self, batch: &Batch, stop: &Stop) -> Result<Vec<States>> {
        let Self { design, parameters, .. } = self;
        let no_dropout = &mut |_| Dropout::NONE;
        let mut pass = Pass::new(batch, no_dropout, stop);
        let last = design.forward(parameters, &parameters.look_up(batch.ids())?, &mut pass)?;
        let mut states = pass.states(&last)?;
        if self.is_classifier {
            let features = design.classifier_features(parameters, &last, batch)?.to_vec2()?;
            states.iter_mut().zip(features).for_each(|(states, features)| states.first = features);
        }
        Ok(states)
    }
}

impl Network for Encoder<Exact> {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.parameters.look_up(batch.ids())
    }

    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        dropout: &mut dyn FnMut(f32) -> Dropout,
        stop: &Stop,
    ) -> Result<Tensor> {
        self.design.forward(&self.parameters, embeddings, &mut Pass::new(batch, dropout, stop))
    }

    fn states(&self, batch: &Batch, stop: &Stop) -> Result<Vec<States>> {
        Encoder::states(self, batch, stop)
    }

    fn weights(&self) -> Result<Weights> {
        Ok(self.parameters.to_weights())
    }
}
