//! A model's files, as an architecture is given them and gives them back.

use std::borrow::Cow;

use candle_core::Device;

use crate::Result;
use crate::model::{Head, Manifest, ModelFile, Store, Tensors};

/// Everything about a model but its weights.
pub struct Description<'a> {
    pub manifest: &'a Manifest,
    /// The content of `config.json`, which is empty if the model has none.
    pub config: Cow<'a, [u8]>,
    /// The content of `tokenizer.json`.
    pub tokenizer: Cow<'a, [u8]>,
}

impl<'a> Description<'a> {
    pub fn read(manifest: &'a Manifest, store: &dyn Store) -> Result<Self> {
        Ok(Self {
            manifest,
            config: manifest.read_optional(ModelFile::Config, store)?.unwrap_or_default().into(),
            tokenizer: manifest.read(ModelFile::Tokenizer, store)?.into(),
        })
    }
}

/// The two weight files, checked against their hashes. They can be parsed on any thread.
pub struct WeightFiles {
    backbone: Vec<u8>,
    trained: Vec<u8>,
}

impl WeightFiles {
    pub fn read(manifest: &Manifest, store: &dyn Store) -> Result<Self> {
        Ok(Self {
            backbone: manifest.read(ModelFile::Backbone, store)?,
            trained: manifest.read(ModelFile::Trained, store)?,
        })
    }

    /// Gives the tensors of `model.safetensors`, and those of `trained.safetensors`.
    pub fn parse(self, device: &Device) -> Result<[Tensors; 2]> {
        let parse =
            |file: ModelFile, bytes: Vec<u8>| Tensors::parse(file.file_name(), &bytes, device);
        Ok([parse(ModelFile::Backbone, self.backbone)?, parse(ModelFile::Trained, self.trained)?])
    }

    pub fn backbone(&self) -> Result<Tensors> {
        Tensors::parse(ModelFile::Backbone.file_name(), &self.backbone, &Device::Cpu)
    }

    pub fn head(&self, manifest: &Manifest, hidden_size: usize) -> Result<Head> {
        let trained = Tensors::parse(ModelFile::Trained.file_name(), &self.trained, &Device::Cpu)?;
        Head::from_tensors(manifest.pooling, manifest.outputs(), hidden_size, &trained)
    }
}

/// A network's tensors, by the file that they go in.
pub struct Weights {
    /// The content of `model.safetensors`, unless training left a pretrained file unchanged.
    pub backbone: Option<Tensors>,
    /// What goes beside the head in `trained.safetensors`, such as LoRA adapters.
    pub trained: Tensors,
}

impl Weights {
    pub fn of_backbone(backbone: Tensors) -> Self {
        Self { backbone: Some(backbone), trained: Tensors::default() }
    }
}
