//! The architectures, each in a folder of its own, and the traits that the rest of the crate knows
//! them by. This file has the only match on an architecture.
//!
//! An architecture must give a plain candle pass, as a [`Network`], and a [`StartingPoint`] for its
//! training. Every faster form is optional. `CONTRIBUTING.md` walks through adding one.

mod backbone;
pub mod bag;
pub mod bert;
mod budget;
mod deberta;
mod files;
mod first_reader;
mod foreign;
mod forms;
pub mod gru;
mod hardware;
mod import;
mod initialiser;
mod model2vec;
mod modernbert;
mod mpnet;
mod ngrams;
mod pretrained;
mod training;

pub use backbone::from_pretrained;
pub use budget::{AdaptiveBudget, TokenBudget};
use candle_core::{Device, Tensor};
pub use files::{Description, WeightFiles, Weights};
pub(crate) use first_reader::FirstReader;
pub use forms::{Input, Packing, ScoringForm};
pub use hardware::{Hardware, Precision};
pub use import::Import;
pub use initialiser::{Initialiser, Parameter};
use serde::Deserialize;
use serde_json::json;
pub(crate) use training::TrainingRows;
pub use training::{Setup, Started, StartingPoint, Untrained};

use self::pretrained::Family;
pub use crate::kernels::sections::SectionReader;
use crate::model::exchange::{Export, PortableNetwork};
use crate::model::source::parse_settings;
use crate::model::{
    ArchitectureName, Batch, Checkpoint, Dropout, Head, MAX_WEIGHT_BYTES, Manifest, States,
    Tensors, Tokenize, Tokenizer, Vocabulary,
};
use crate::support::error::{quoted, within_limit};
use crate::support::watch::Stop;
use crate::{Error, Result};

/// Finds the architecture that a manifest names.
pub fn named(name: ArchitectureName) -> Result<&'static dyn Architecture> {
    match name {
        ArchitectureName::Transformer => Ok(&bert::Bert),
        ArchitectureName::Modernbert => Ok(&modernbert::MODERNBERT),
        ArchitectureName::Deberta => Ok(&deberta::DEBERTA),
        ArchitectureName::Mpnet => Ok(&mpnet::MPNET),
        ArchitectureName::Model2vec => Ok(&model2vec::MODEL2VEC),
        ArchitectureName::Gru => Ok(&gru::GruArchitecture),
        ArchitectureName::BagOfWords => Ok(&bag::BagArchitecture),
        ArchitectureName::Ngrams => Ok(&ngrams::Ngrams),
        ArchitectureName::Custom => Err(Error::unsupported(
            "the model's architecture is not one of this crate's",
            "Pass it to Scorer::open_as or Export::of_architecture.",
        )),
    }
}

/// Finds what the `backbone` argument of `train_enn` names, unless that is a pretrained encoder.
pub fn from_scratch(backbone: &str) -> Option<Box<dyn StartingPoint>> {
    match backbone {
        "gru" => Some(Box::new(gru::GruArchitecture)),
        "bag_of_words" => Some(Box::new(bag::BagArchitecture)),
        "ngrams" => Some(Box::new(ngrams::Ngrams)),
        _ => None,
    }
}

/// The kind of pretrained encoder that a `config.json` describes.
enum Kind {
    Bert(bert::Config),
    Other(&'static Family),
}

impl Kind {
    /// It checks the whole configuration, so that a model can be refused before its weights are fetched.
    fn of(config_json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Typed {
            model_type: String,
        }
        let Typed { model_type } = parse_settings("config.json", config_json)?;
        if bert::MODEL_TYPES.contains(&&*model_type) {
            let config = bert::Config::parse(config_json)?;
            within_limit("the model's size in bytes", 4 * config.parameters(), MAX_WEIGHT_BYTES)?;
            return Ok(Self::Bert(config));
        }
        let others =
            [&modernbert::MODERNBERT, &deberta::DEBERTA, &mpnet::MPNET, &model2vec::MODEL2VEC];
        let Some(family) = others.into_iter().find(|it| it.model_type == model_type) else {
            let known = [&bert::MODEL_TYPES[..], &others.map(|it| it.model_type)].concat();
            return Err(Error::unsupported(
                format!("the architecture {} is not supported", quoted(&model_type)),
                format!("The model_type must be one of {}.", known.join(", ")),
            ));
        };
        (family.design)(config_json).map(|_| Self::Other(family))
    }
}

/// One kind of model: how its files become a tokenizer and a network.
pub trait Architecture: Sync {
    fn name(&self) -> ArchitectureName;

    /// The width of the network's output for each token, which the head and the density read.
    fn hidden_size(&self, model: &Description) -> Result<usize>;

    /// Loads the plain candle pass of a stored model.
    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        device: &Device,
    ) -> Result<Box<dyn Network>>;

    /// By default the tokens are the whole words of a [`Vocabulary`].
    fn tokenizer(&self, model: &Description) -> Result<Box<dyn Tokenize>> {
        let vocabulary = Vocabulary::parse(&model.tokenizer)?;
        Ok(Box::new(Tokenizer::Words { vocabulary, max_tokens: model.manifest.max_tokens }))
    }

    /// Whether it reads all the words of a text, whatever the manifest's `max_tokens` is.
    fn reads_whole_text(&self) -> bool {
        false
    }

    /// Whether its logits are sums of weights that it looks up. Such a model scores a text in
    /// microseconds, which the planner is told, and has no hidden state to fit a density to.
    fn is_linear(&self) -> bool {
        false
    }

    /// Gives the embedding of each token in a row, by which a model of themes matches words.
    fn token_embeddings(&self, _backbone: &Tensors) -> Result<Tensor> {
        Err(Error::malformed("model of themes", "its backbone is not of BERT's family"))
    }

    /// Whether it can run on a GPU. If not, none is opened for it.
    fn uses_gpu(&self) -> bool {
        false
    }

    /// How to pack the weights into a file that processes share, if that suits this hardware.
    fn packing(&self, _hardware: &Hardware) -> Option<&dyn Packing> {
        None
    }

    /// Makes the form that scores texts where there is no packing. By default it is the plain pass,
    /// on the CPU.
    fn scoring_form(
        &self,
        model: &Description,
        files: WeightFiles,
        _hardware: &Hardware,
    ) -> Result<Box<dyn ScoringForm>> {
        Ok(Box::new(forms::TextByText(self.network(model, files, &Device::Cpu)?)))
    }

    /// By default an export holds the network's and the head's tensors under their own names.
    fn export(
        &self,
        model: &Description,
        files: WeightFiles,
        head: Head,
    ) -> Result<PortableNetwork> {
        let Weights { backbone, trained } = self.network(model, files, &Device::Cpu)?.weights()?;
        let mut tensors = backbone.unwrap_or_default();
        tensors.0.extend(trained.0.into_iter().chain(head.to_tensors().0));
        let Manifest { architecture, pooling, .. } = model.manifest;
        let labels = model.manifest.output_labels();
        let config = json!({"model_type": architecture, "labels": labels, "pooling": pooling});
        // A vocabulary pads with its unknown word, and hashed n-grams have no vocabulary.
        let padding_id = (!self.reads_whole_text()).then_some(0);
        Ok(PortableNetwork { config, weights: tensors.to_bytes()?, padding_id })
    }
}

/// A forward pass on candle, from token ids to one row for each token. For training, each of its
/// operations must have a backward pass.
pub trait Network: Send + Sync {
    /// Looks up the embedding of each token. It is a step of its own, because FGSM perturbs the
    /// embeddings before they go on.
    fn look_up(&self, batch: &Batch) -> Result<Tensor>;

    /// Computes the last layer's output for each token. Wherever the network drops out, it calls
    /// `dropout` with the rate that it wants.
    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        dropout: &mut dyn FnMut(f32) -> Dropout,
        stop: &Stop,
    ) -> Result<Tensor>;

    /// Gives the tensors to store, as they are now.
    fn weights(&self) -> Result<Weights>;

    /// Pools each text's output for scoring. By default the density sees only the last layer.
    fn states(&self, batch: &Batch, stop: &Stop) -> Result<Vec<States>> {
        let last = self.forward(&self.look_up(batch)?, batch, &mut |_| Dropout::NONE, stop)?;
        Ok(batch.states(&last, &last, 1)?)
    }
}

impl Export {
    pub fn of(checkpoint: Checkpoint) -> Result<Self> {
        Self::of_architecture(named(checkpoint.manifest.architecture)?, checkpoint)
    }

    /// Does what [`Self::of`] does, for an architecture that the caller supplies.
    pub fn of_architecture(
        architecture: &dyn Architecture,
        checkpoint: Checkpoint,
    ) -> Result<Self> {
        let manifest = &checkpoint.manifest;
        manifest.require_memory("export the model")?;
        let (model, files) =
            (Description::read(manifest, &checkpoint)?, WeightFiles::read(manifest, &checkpoint)?);
        let head = files.head(manifest, architecture.hidden_size(&model)?)?;
        let network = architecture.export(&model, files, head)?;
        Self::new(checkpoint, network)
    }
}
