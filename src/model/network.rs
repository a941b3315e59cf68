//! A backbone together with what was trained on top of it.

use candle_core::{Device, Tensor};

use super::{Config, Encoder, Head, Layer, Manifest, Part, Store, Tensors};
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

impl Trained {
    fn from_tensors(manifest: &Manifest, config: &Config, tensors: &Tensors) -> Result<Self> {
        let adapter = |([down, up], (outputs, inputs)): (&[String; 2], _)| {
            Ok(Adapter {
                down: tensors.get(down, &[ADAPTER_RANK, inputs])?,
                up: tensors.get(up, &[outputs, ADAPTER_RANK])?,
            })
        };
        let layer = |i| adapter_names(i).iter().zip(config.linear_shapes()).map(adapter).collect();
        let adapted = if tensors.has(&adapter_names(0)[0][0]) { config.layers } else { 0 };
        let classes = manifest.labels.len();
        Ok(Self {
            head: Head::from_tensors(manifest.pooling, classes, config.hidden, tensors)?,
            adapters: (0..adapted).map(layer).collect::<Result<_>>()?,
        })
    }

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

/// A model's weights, ready to run: the adapters are merged into the encoder.
pub struct Network {
    pub encoder: Encoder,
    pub head: Head,
}

/// The verified files of a network, which can be parsed on any thread.
pub struct NetworkFiles {
    config: Config,
    backbone: Vec<u8>,
    trained: Vec<u8>,
}

impl NetworkFiles {
    pub fn read(manifest: &Manifest, store: &dyn Store) -> Result<Self> {
        Ok(Self {
            config: Config::parse(&manifest.read(Part::Config, store)?)?,
            backbone: manifest.read(Part::Backbone, store)?,
            trained: manifest.read(Part::Trained, store)?,
        })
    }

    pub fn parse(self, manifest: &Manifest, device: &Device) -> Result<Network> {
        let parse = |part: Part, bytes: Vec<u8>| Tensors::parse(part.file_name(), &bytes, device);
        let mut encoder =
            Encoder::from_tensors(self.config, &parse(Part::Backbone, self.backbone)?)?;
        let trained =
            Trained::from_tensors(manifest, &self.config, &parse(Part::Trained, self.trained)?)?;
        for (layer, adapters) in encoder.layers.iter_mut().zip(&trained.adapters) {
            *layer = layer.adapted(adapters)?;
        }
        Ok(Network { encoder, head: trained.head })
    }
}
