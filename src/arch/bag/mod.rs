//! A bag of words: each word adds its own weight to each class's logit.
//!
//! It is fitted directly, by one of Keith and O'Connor's three methods, and not by the training loop.

mod fit;
mod generative;
mod logistic;

use candle_core::{Device, Tensor};
pub use fit::{Document, Linear, Sample, fit};
use rayon::prelude::*;

use super::{
    Architecture, Description, Hardware, Input, Network, Packing, ScoringForm, Setup, Started,
    StartingPoint, WeightFiles, Weights,
};
use crate::kernels::rows;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::options::{LossDefaults, TrainingDefaults, TrainingMethod};
use crate::model::{
    ArchitectureName, Batch, Checkpoint, Dropout, Head, MAX_TOKENS, ModelFile, Pooling, States,
    Tensors, Vocabulary,
};
use crate::support::watch::Stop;
use crate::{Error, Result};

const MAX_WORDS: usize = 50_000;
/// Many classes get fewer words, so that there are no more weights than this.
const MAX_WEIGHTS: usize = 2_000_000;

pub(super) struct BagArchitecture;

/// The weights, with a row for each word and a column for each class.
struct Bag(Tensor);

impl Bag {
    const TENSOR: &str = "bag.weight";

    fn load(model: &Description, files: WeightFiles, device: &Device) -> Result<Self> {
        let shape = [Vocabulary::parse(&model.tokenizer)?.size(), model.manifest.labels.len()];
        files.parse(device)?[0].get(Self::TENSOR, &shape).map(Self)
    }
}

impl Architecture for BagArchitecture {
    fn name(&self) -> ArchitectureName {
        ArchitectureName::BagOfWords
    }

    fn hidden_size(&self, Description { manifest, .. }: &Description) -> Result<usize> {
        if manifest.pooling != Pooling::State || manifest.files.contains_key(&ModelFile::Density) {
            return Err(Error::malformed("bag of words", "it has a pooling or a density"));
        }
        Ok(manifest.labels.len())
    }

    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        device: &Device,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(Bag::load(model, files, device)?))
    }

    fn packing(&self, _: &Hardware) -> Option<&dyn Packing> {
        Some(self)
    }

    fn is_linear(&self) -> bool {
        true
    }
}

impl Network for Bag {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        Ok(self.0.index_select(&Tensor::new(batch.ids(), self.0.device())?, 0)?)
    }

    /// Every token gets the sum over its text, so the head finds that sum at the first token.
    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        _: &mut dyn FnMut(f32) -> Dropout,
        _: &Stop,
    ) -> Result<Tensor> {
        let sums = batch.spans().iter().map(|text| {
            let words = embeddings.narrow(0, text.start, text.len())?;
            words.sum_keepdim(0)?.broadcast_as(words.shape())
        });
        Ok(Tensor::cat(&sums.collect::<candle_core::Result<Vec<_>>>()?, 0)?.contiguous()?)
    }

    fn weights(&self) -> Result<Weights> {
        Ok(Weights::of_backbone(Tensors([(Self::TENSOR.to_owned(), self.0.clone())].into())))
    }
}

impl Packing for BagArchitecture {
    fn pack(
        &self,
        model: &Description,
        files: WeightFiles,
        sections: &mut SectionWriter,
        _: &Stop,
    ) -> Result<()> {
        sections.push_tensor(&Bag::load(model, files, &Device::Cpu)?.0)
    }

    fn open(&self, model: &Description) -> Result<Box<dyn ScoringForm>> {
        Ok(Box::new(PackedBag { classes: self.hidden_size(model)? }))
    }
}

struct PackedBag {
    classes: usize,
}

impl ScoringForm for PackedBag {
    fn states(&self, inputs: &[Input], mut packed: SectionReader, _: &Stop) -> Result<Vec<States>> {
        let words: &[f32] = packed.take();
        let sum = |Input { ids, .. }: &Input| {
            let mut first = vec![0.0; self.classes];
            ids.iter().for_each(|&id| rows::add(&mut first, &words[id as usize * self.classes..]));
            States { first, ..States::default() }
        };
        Ok(inputs.iter().map(sum).collect())
    }
}

impl StartingPoint for BagArchitecture {
    fn architecture(&self) -> &'static dyn Architecture {
        &Self
    }

    /// The options of the training loop have no effect on it, and keep their usual values.
    fn defaults(&self) -> TrainingDefaults {
        let usual = TrainingDefaults::FINE_TUNING;
        TrainingDefaults {
            is_pretrained: false,
            methods: &TrainingMethod::OF_WORDS,
            why_these_methods: " for a bag of words",
            max_tokens: MAX_TOKENS,
            is_pooling_fixed: true,
            with_other_losses: LossDefaults { pooling: Pooling::State, ..usual.with_other_losses },
            ..usual
        }
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        let Setup { options, classes, rows, stop, .. } = *setup;
        // A word of about five bytes is held twice in eight, and a row has a number for each class.
        let row_bytes = |row| 4 * rows.text_bytes(row) + 8 * classes + 64;
        setup.require_memory((0..rows.count()).map(row_bytes).sum::<usize>() + 32 * MAX_WEIGHTS)?;
        let vocabulary = setup.vocabulary(MAX_WORDS.min(MAX_WEIGHTS / classes))?;
        checkpoint.put(ModelFile::Tokenizer, vocabulary.to_json());

        let document = |row| {
            stop.check()?;
            Ok(Document::new(rows.class(row), vocabulary.ids(&rows.text(row)?, options.max_tokens)))
        };
        let documents: Vec<_> =
            (0..rows.count()).into_par_iter().map(document).collect::<Result<_>>()?;
        let sample =
            Sample { documents: documents.iter().collect(), words: vocabulary.size(), classes };
        let penalty = options
            .penalty
            .map_or_else(|| fit::cross_validate(options.method, &sample, stop), Ok)?;
        let Linear { weights, bias } = fit(options.method, &sample, penalty, stop)?;
        Ok(Started::Fitted {
            weights: Bag(Tensor::from_vec(weights, (sample.words, classes), &Device::Cpu)?)
                .weights()?,
            head: Head::identity(bias)?,
            notice: options
                .penalty
                .is_none()
                .then(|| format!("cross-validation chose the penalty {penalty}")),
        })
    }
}
