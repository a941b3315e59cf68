//! An evidential model that is linear in a text's n-grams. It reads the whole stored prefix of a text
//! in a few microseconds, in any language, and needs no download.

mod features;
mod fit;
mod table;

use candle_core::{Device, Tensor};
pub(crate) use features::features;
pub(crate) use fit::{Recipe, fit};
use rayon::prelude::*;
use serde_json::json;
pub(crate) use table::Table;

use super::{
    Architecture, Description, Hardware, Input, Network, Packing, ScoringForm, Setup, Started,
    StartingPoint, WeightFiles, Weights,
};
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::options::{Loss, LossDefaults, TrainingDefaults, TrainingMethod};
use crate::model::{
    ArchitectureName, Batch, Checkpoint, Dropout, Head, MAX_TOKENS, ModelFile, Pooling, States,
    Tokenize,
};
use crate::support::watch::Stop;
use crate::{Error, Result};

pub(crate) struct Ngrams;

fn load(model: &Description, files: WeightFiles) -> Result<Table> {
    Table::from_tensors(&files.parse(&Device::Cpu)?[0], model.manifest.outputs())
}

impl Architecture for Ngrams {
    fn name(&self) -> ArchitectureName {
        ArchitectureName::Ngrams
    }

    fn hidden_size(&self, Description { manifest, .. }: &Description) -> Result<usize> {
        if manifest.pooling != Pooling::State || manifest.files.contains_key(&ModelFile::Density) {
            return Err(Error::malformed("model of n-grams", "it has a pooling or a density"));
        }
        Ok(manifest.outputs())
    }

    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        _: &Device,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(load(model, files)?))
    }

    fn tokenizer(&self, _: &Description) -> Result<Box<dyn Tokenize>> {
        Ok(Box::new(Self))
    }

    fn packing(&self, _: &Hardware) -> Option<&dyn Packing> {
        Some(self)
    }

    fn reads_whole_text(&self) -> bool {
        true
    }

    fn is_linear(&self) -> bool {
        true
    }
}

/// A text's "tokens" are the hashes of its n-grams.
impl Tokenize for Ngrams {
    fn encode(&self, text: &str) -> Result<Option<Vec<u32>>> {
        Ok(Some(features(text)).filter(|features| !features.is_empty()))
    }
}

impl Network for Table {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        let weights = batch.ids().iter().flat_map(|&feature| self.weights(self.row_of(feature)));
        Ok(Tensor::from_iter(weights.copied(), &Device::Cpu)?.reshape((batch.ids().len(), ()))?)
    }

    /// Every feature gets the logits of its text, so the head finds them at the first.
    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        _: &mut dyn FnMut(f32) -> Dropout,
        _: &Stop,
    ) -> Result<Tensor> {
        let (bias, classes) =
            (Tensor::new(self.weights(self.bias_row()), &Device::Cpu)?, self.width() - 2);
        let most = f64::from(table::MAX_FAMILIARITY);
        let logits = batch.spans().iter().map(|text| {
            let sums = embeddings.narrow(0, text.start, text.len())?.sum(0)?;
            let outputs = ((sums / (text.len() as f64).sqrt())? + &bias)?;
            let familiarity = ((outputs.get(classes)? / most)?.tanh()? * most)?;
            outputs
                .narrow(0, 0, classes)?
                .broadcast_add(&familiarity)?
                .broadcast_as((text.len(), classes))
        });
        Ok(Tensor::cat(&logits.collect::<candle_core::Result<Vec<_>>>()?, 0)?.contiguous()?)
    }

    fn weights(&self) -> Result<Weights> {
        self.to_tensors().map(Weights::of_backbone)
    }
}

impl Packing for Ngrams {
    fn pack(
        &self,
        model: &Description,
        files: WeightFiles,
        sections: &mut SectionWriter,
        _: &Stop,
    ) -> Result<()> {
        sections.push(&load(model, files)?.values);
        Ok(())
    }

    fn open(&self, model: &Description) -> Result<Box<dyn ScoringForm>> {
        Ok(Box::new(PackedNgrams { classes: self.hidden_size(model)? }))
    }
}

struct PackedNgrams {
    classes: usize,
}

impl ScoringForm for PackedNgrams {
    fn states(
        &self,
        inputs: &[Input],
        mut packed: SectionReader,
        stop: &Stop,
    ) -> Result<Vec<States>> {
        let table = Table::new(packed.take::<f32>(), self.classes);
        let states = |input: &Input| {
            stop.check().map(|()| States { first: table.logits(input.ids), ..States::default() })
        };
        inputs.par_iter().map(states).collect()
    }
}

impl StartingPoint for Ngrams {
    fn architecture(&self) -> &'static dyn Architecture {
        &Self
    }

    fn defaults(&self) -> TrainingDefaults {
        use TrainingMethod::{Enn, EnnAd, EnnOe, Mix};
        let usual = TrainingDefaults::FROM_SCRATCH;
        TrainingDefaults {
            methods: &[Mix, Enn, EnnOe, EnnAd],
            why_these_methods: " for a model of n-grams",
            evidential_losses: &[Loss::Log],
            learning_rate: fit::LEARNING_RATE,
            max_tokens: MAX_TOKENS,
            is_pooling_fixed: true,
            with_other_losses: LossDefaults { pooling: Pooling::State, ..usual.with_other_losses },
            ..usual
        }
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        // The features need no vocabulary, so this file only says what they are.
        checkpoint.put(
            ModelFile::Tokenizer,
            json!({"type": "pg_enn_ngrams", "version": 1}).to_string().into(),
        );
        let recipe =
            Recipe { epochs: setup.options.epochs, learning_rate: setup.options.learning_rate };
        let weights = Network::weights(&fit(setup, &recipe)?)?;
        Ok(Started::Fitted {
            weights,
            head: Head::identity(vec![0.0; setup.classes])?,
            notice: None,
        })
    }
}
