//! A pretrained encoder's three Hugging Face files, whichever kind it is.

use candle_core::{DType, Device, Tensor};

use super::{Kind, Setup, StartingPoint, bert};
use crate::Result;
use crate::model::options::Tuning;
use crate::model::source::{MAX_SETTINGS_BYTES, Source};
use crate::model::{Affine, Checkpoint, Head, ModelFile, tokenizer};
use crate::support::watch::Watch;

pub struct PretrainedFiles {
    pub config_json: Vec<u8>,
    pub tokenizer_json: Vec<u8>,
    pub weights: Vec<u8>,
}

/// Fetches what the `backbone` argument of `train_enn` names, where that is a pretrained encoder.
pub fn from_pretrained(source: &Source, watch: &dyn Watch) -> Result<Box<dyn StartingPoint>> {
    let files = PretrainedFiles::read(source, watch)?;
    match Kind::of(&files.config_json)? {
        Kind::Bert(_) => Ok(Box::new(bert::Backbone::new(files)?)),
        Kind::Other(family) => family.starting_point(files),
    }
}

impl PretrainedFiles {
    /// The configuration comes first, so that a model that would be refused is not downloaded.
    pub fn read(source: &Source, watch: &dyn Watch) -> Result<Self> {
        let files = source.open(watch)?;
        let config_json = files.read(ModelFile::Config.file_name(), MAX_SETTINGS_BYTES)?;
        Kind::of(&config_json)?;
        Ok(Self {
            config_json,
            tokenizer_json: tokenizer::read(&files)?,
            weights: files.read_weights(&[ModelFile::Backbone.file_name()])?,
        })
    }

    /// Puts the files that this tuning leaves unchanged in a checkpoint.
    pub(super) fn put_in(self, checkpoint: &mut Checkpoint, tuning: Tuning) {
        checkpoint.put(ModelFile::Config, self.config_json);
        checkpoint.put(ModelFile::Tokenizer, self.tokenizer_json);
        if tuning == Tuning::Adapter {
            checkpoint.put(ModelFile::Backbone, self.weights);
        }
    }

    /// Does the work of [`StartingPoint::freeze`], for an encoder whose weights take `bytes` in f32.
    pub(super) fn freeze(
        self,
        hidden_size: usize,
        bytes: usize,
        setup: &Setup,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        // The file, its copy for the scorer, its tensors and their packed form.
        setup.require_memory(4 * bytes)?;
        let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &Device::Cpu);
        let output = Affine {
            weight: zeros(&[setup.classes, hidden_size])?,
            bias: zeros(&[setup.classes])?,
        };
        self.put_in(checkpoint, Tuning::Adapter);
        checkpoint.put(ModelFile::Trained, Head::Mean { output }.to_tensors().to_bytes()?);
        Ok(())
    }
}
