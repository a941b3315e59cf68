//! The types and methods of release 0.1.0 that changed shape, written on top of today's.

use candle_core::{Device, Tensor, Var};

use crate::Result;
use crate::arch::bag::{Bag, BagArchitecture};
use crate::arch::bert::{self, Backbone, Config, Encoder, LoraAdapter, TrainingForm};
use crate::arch::gru::{Gru, GruArchitecture};
use crate::arch::{
    self, Architecture, Description, Parameter, Setup, Started, StartingPoint, WeightFiles,
};
use crate::model::options::{Loss, Options, TrainingDefaults};
use crate::model::{
    ArchitectureName, Batch, Checkpoint, Head, Manifest, Store, Tensors, Tokenizer,
};
use crate::train::TrainableModel;
use crate::watch::Stop;

#[deprecated(since = "0.2.0", note = "see `arch::Network`")]
pub enum Body {
    Transformer(Box<Encoder>),
    Gru(Gru),
    BagOfWords(Tensor),
}

impl Body {
    pub fn width(&self) -> usize {
        match self {
            Self::Transformer(encoder) => encoder.config.hidden,
            Self::Gru(_) => Gru::WIDTH,
            Self::BagOfWords(words) => words.dims()[1],
        }
    }

    pub fn to_tensors(&self) -> Result<Tensors> {
        match self {
            Self::Transformer(encoder) => encoder.to_tensors(),
            Self::Gru(gru) => Ok(gru.to_tensors()),
            Self::BagOfWords(words) => Ok(Bag(words.clone()).to_tensors()),
        }
    }
}

#[deprecated(since = "0.2.0", note = "see `arch::Network` and `arch::WeightFiles::head`")]
pub struct Network {
    pub body: Body,
    pub head: Head,
}

#[deprecated(since = "0.2.0", note = "see `arch::Description` and `arch::WeightFiles`")]
pub struct NetworkFiles {
    config: Vec<u8>,
    tokenizer: Vec<u8>,
    weights: WeightFiles,
}

impl NetworkFiles {
    pub fn read(manifest: &Manifest, store: &dyn Store) -> Result<Self> {
        let Description { config, tokenizer, .. } = Description::read(manifest, store)?;
        let weights = WeightFiles::read(manifest, store)?;
        Ok(Self { config: config.into(), tokenizer: tokenizer.into(), weights })
    }

    pub fn parse(self, manifest: &Manifest, device: &Device) -> Result<Network> {
        let Self { config, tokenizer, weights } = self;
        let model = &Description { manifest, config: config.into(), tokenizer: tokenizer.into() };
        let hidden_size = arch::named(manifest.architecture)?.hidden_size(model)?;
        let head = weights.head_on(device, manifest, hidden_size)?;
        let body = match manifest.architecture {
            ArchitectureName::Gru => Body::Gru(Gru::load(model, weights, device)?),
            ArchitectureName::BagOfWords => Body::BagOfWords(Bag::load(model, weights, device)?.0),
            _ => Body::Transformer(Encoder::load(model, weights, device)?.into()),
        };
        Ok(Network { body, head })
    }
}

#[deprecated(since = "0.2.0", note = "see `arch::Weights`")]
pub struct Trained {
    pub head: Head,
    pub adapters: Vec<Vec<LoraAdapter>>,
}

impl Trained {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensors = bert::adapter_tensors(&self.adapters);
        tensors.0.extend(self.head.to_tensors().0);
        tensors.to_bytes()
    }
}

#[deprecated(since = "0.2.0", note = "pass a `Backbone`, or what `arch::from_scratch` gives")]
pub enum Start<B = Backbone> {
    Pretrained(B),
    Gru,
    BagOfWords,
}

impl<B> Start<B> {
    pub fn architecture(&self) -> ArchitectureName {
        match self {
            Self::Pretrained(_) => ArchitectureName::Transformer,
            Self::Gru => ArchitectureName::Gru,
            Self::BagOfWords => ArchitectureName::BagOfWords,
        }
    }
}

impl StartingPoint for Start {
    fn architecture(&self) -> &'static dyn Architecture {
        match self {
            Self::Pretrained(backbone) => backbone.architecture(),
            Self::Gru => &GruArchitecture,
            Self::BagOfWords => &BagArchitecture,
        }
    }

    fn defaults(&self) -> TrainingDefaults {
        Start::architecture(self).into()
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        match *self {
            Self::Pretrained(backbone) => Box::new(backbone).start(setup, checkpoint),
            Self::Gru => Box::new(GruArchitecture).start(setup, checkpoint),
            Self::BagOfWords => Box::new(BagArchitecture).start(setup, checkpoint),
        }
    }

    fn freeze(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<()> {
        match *self {
            Self::Pretrained(backbone) => Box::new(backbone).freeze(setup, checkpoint),
            Self::Gru | Self::BagOfWords => Box::new(GruArchitecture).freeze(setup, checkpoint),
        }
    }
}

/// `Options::parse` took an architecture's name.
impl From<ArchitectureName> for TrainingDefaults {
    fn from(name: ArchitectureName) -> Self {
        match name {
            ArchitectureName::Gru => GruArchitecture.defaults(),
            ArchitectureName::BagOfWords => BagArchitecture.defaults(),
            _ => Self::FINE_TUNING,
        }
    }
}

#[deprecated(since = "0.2.0", note = "see `arch::Parameter`")]
pub struct Trainable {
    pub var: Var,
    pub pace: f64,
}

#[deprecated(since = "0.2.0", note = "see `train::TrainableModel`")]
pub struct Student(TrainableModel, Vec<Trainable>);

impl Student {
    pub fn new(
        encoder: Encoder,
        classes: usize,
        options: &Options,
        form: TrainingForm,
        stop: &Stop,
    ) -> Result<Self> {
        let hidden_size = encoder.config.hidden;
        let untrained = encoder.into_untrained(options, form, stop)?;
        TrainableModel::new(untrained, hidden_size, classes, options).map(Self::of)
    }

    pub fn gru(vocabulary: usize, classes: usize, options: &Options) -> Result<Self> {
        let untrained = Gru::untrained(vocabulary, options.seed)?;
        TrainableModel::new(untrained, Gru::WIDTH, classes, options).map(Self::of)
    }

    fn of(model: TrainableModel) -> Self {
        let renamed = |it: &Parameter| Trainable { var: it.var.clone(), pace: it.lr_multiplier };
        let trainables = model.parameters().iter().map(renamed).collect();
        Self(model, trainables)
    }

    pub fn trainables(&self) -> &[Trainable] {
        &self.1
    }

    pub fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.0.look_up(batch)
    }

    pub fn logits(
        &self,
        words: &Tensor,
        batch: &Batch,
        dropout_seed: Option<u64>,
        stop: &Stop,
    ) -> Result<Tensor> {
        self.0.logits(words, batch, dropout_seed, stop)
    }
}

impl Tokenizer {
    #[deprecated(since = "0.2.0", note = "see `arch::bert::Config::tokenizer`")]
    pub fn new(json: &[u8], config: &Config, max_tokens: usize) -> Result<Self> {
        config.tokenizer(json, max_tokens)
    }
}

impl Loss {
    #[deprecated(since = "0.2.0", note = "see `outlier_uncertainty`")]
    pub fn doubt_of_outliers(self, logits: &Tensor) -> candle_core::Result<Tensor> {
        self.outlier_uncertainty(logits)
    }

    #[deprecated(since = "0.2.0", note = "see `off_manifold_uncertainty`")]
    pub fn doubt_off_manifold(self, logits: &Tensor) -> candle_core::Result<Tensor> {
        self.off_manifold_uncertainty(logits)
    }
}
