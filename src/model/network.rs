//! A backbone together with what was trained on top of it.

use candle_core::{Device, Tensor};

use super::{
    Architecture, Config, Encoder, Gru, Head, Layer, Manifest, Part, Store, Tensors, Vocabulary,
};
use crate::Result;

pub const ADAPTER_RANK: usize = 16;
pub const ADAPTER_SCALE: f32 = 2.0;

/// A low-rank change to one linear map: its weight gains `ADAPTER_SCALE * up * down`.
#[derive(Clone)]
pub struct Adapter {
    pub down: Tensor,
    pub up: Tensor,
}

impl Layer {
    /// With one adapter merged into each linear map.
    pub fn adapted(&self, adapters: &[Adapter]) -> Result<Self> {
        let mut layer = self.clone();
        for (linear, adapter) in layer.linears.iter_mut().zip(adapters) {
            let change = (&adapter.up * f64::from(ADAPTER_SCALE))?.matmul(&adapter.down)?;
            linear.weight = (&linear.weight + change)?;
        }
        Ok(layer)
    }
}

/// The content of `trained.safetensors`.
pub struct Trained {
    pub head: Head,
    /// For each layer, one per linear map. Empty when the backbone itself was tuned.
    pub adapters: Vec<Vec<Adapter>>,
}

fn adapter_names(layer: usize) -> [[String; 2]; 4] {
    ["qkv", "output", "up", "down"]
        .map(|linear| ["down", "up"].map(|half| format!("adapter.{layer}.{linear}.{half}")))
}

fn read_adapters(config: &Config, tensors: &Tensors) -> Result<Vec<Vec<Adapter>>> {
    let adapter = |([down, up], (outputs, inputs)): (&[String; 2], _)| {
        Ok(Adapter {
            down: tensors.get(down, &[ADAPTER_RANK, inputs])?,
            up: tensors.get(up, &[outputs, ADAPTER_RANK])?,
        })
    };
    let layer = |i| adapter_names(i).iter().zip(config.linear_shapes()).map(adapter).collect();
    let adapted = if tensors.has(&adapter_names(0)[0][0]) { config.layers } else { 0 };
    (0..adapted).map(layer).collect()
}

impl Trained {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensors = self.head.to_tensors();
        for (layer, adapters) in self.adapters.iter().enumerate() {
            for ([down, up], adapter) in adapter_names(layer).into_iter().zip(adapters) {
                tensors.put(down, &adapter.down);
                tensors.put(up, &adapter.up);
            }
        }
        tensors.to_bytes()
    }
}

/// What turns tokens into states.
pub enum Body {
    /// With its adapters merged in.
    Transformer(Box<Encoder>),
    Gru(Gru),
    /// For each word, what it adds to each class's logit.
    BagOfWords(Tensor),
}

impl Body {
    const BAG: &str = "bag.weight";

    /// Of a state.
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
            Self::BagOfWords(words) => Ok(Tensors([(Self::BAG.to_owned(), words.clone())].into())),
        }
    }
}

/// A model's weights, ready to run.
pub struct Network {
    pub body: Body,
    pub head: Head,
}

/// The verified files of a network, which can be parsed on any thread.
pub struct NetworkFiles {
    /// What gives the tensors' shapes: a transformer's configuration, or else the vocabulary.
    shapes: Vec<u8>,
    backbone: Vec<u8>,
    trained: Vec<u8>,
}

impl NetworkFiles {
    pub fn read(manifest: &Manifest, store: &dyn Store) -> Result<Self> {
        let shapes =
            if manifest.architecture.is_transformer() { Part::Config } else { Part::Tokenizer };
        Ok(Self {
            shapes: manifest.read(shapes, store)?,
            backbone: manifest.read(Part::Backbone, store)?,
            trained: manifest.read(Part::Trained, store)?,
        })
    }

    pub fn parse(self, manifest: &Manifest, device: &Device) -> Result<Network> {
        let parse = |part: Part, bytes: Vec<u8>| Tensors::parse(part.file_name(), &bytes, device);
        let (backbone, trained) =
            (parse(Part::Backbone, self.backbone)?, parse(Part::Trained, self.trained)?);
        let (classes, vocabulary) = (manifest.labels.len(), || Vocabulary::parse(&self.shapes));
        let body = match manifest.architecture {
            Architecture::Transformer => {
                let mut encoder = Encoder::from_tensors(Config::parse(&self.shapes)?, &backbone)?;
                drop(backbone);
                let adapters = read_adapters(&encoder.config, &trained)?;
                for (layer, adapters) in encoder.layers.iter_mut().zip(&adapters) {
                    *layer = layer.adapted(adapters)?;
                }
                Body::Transformer(Box::new(encoder))
            }
            Architecture::Gru => Body::Gru(Gru::from_tensors(vocabulary()?.size(), &backbone)?),
            Architecture::BagOfWords => {
                Body::BagOfWords(backbone.get(Body::BAG, &[vocabulary()?.size(), classes])?)
            }
        };
        Ok(Network {
            head: Head::from_tensors(manifest.pooling, classes, body.width(), &trained)?,
            body,
        })
    }
}
