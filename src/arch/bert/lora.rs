//! Low-rank adaptation (LoRA, Hu et al. 2021): the small matrices that `"tuning": "adapter"` trains
//! beside the frozen weights. They are stored in `trained.safetensors`, and merged in for scoring.

use candle_core::Tensor;

use super::{Config, Encoder, Layer};
use crate::Result;
use crate::model::Tensors;

pub const LORA_RANK: usize = 16;
pub const LORA_SCALE: f32 = 2.0;

/// A LoRA adapter is a low-rank change to one linear map, whose weight gains `LORA_SCALE * up *
/// down`.
#[derive(Clone)]
pub struct LoraAdapter {
    pub down: Tensor,
    pub up: Tensor,
}

impl Layer {
    /// Returns this layer with one adapter merged into each of its linear maps.
    pub fn adapted(&self, adapters: &[LoraAdapter]) -> Result<Self> {
        let mut layer = self.clone();
        for (linear, adapter) in layer.linears.iter_mut().zip(adapters) {
            let change = (&adapter.up * f64::from(LORA_SCALE))?.matmul(&adapter.down)?;
            linear.weight = (&linear.weight + change)?;
        }
        Ok(layer)
    }
}

fn adapter_names(layer: usize) -> [[String; 2]; 4] {
    ["qkv", "output", "up", "down"]
        .map(|linear| ["down", "up"].map(|half| format!("adapter.{layer}.{linear}.{half}")))
}

fn read_adapters(config: &Config, tensors: &Tensors) -> Result<Vec<Vec<LoraAdapter>>> {
    let adapter = |([down, up], (outputs, inputs)): (&[String; 2], _)| {
        Ok(LoraAdapter {
            down: tensors.get(down, &[LORA_RANK, inputs])?,
            up: tensors.get(up, &[outputs, LORA_RANK])?,
        })
    };
    let layer = |i| adapter_names(i).iter().zip(config.linear_shapes()).map(adapter).collect();
    let adapted = if tensors.has(&adapter_names(0)[0][0]) { config.layers } else { 0 };
    (0..adapted).map(layer).collect()
}

/// Gives the adapters of each layer their stored names.
pub(super) fn adapter_tensors(adapters: &[Vec<LoraAdapter>]) -> Tensors {
    let mut tensors = Tensors::default();
    for (layer, adapters) in adapters.iter().enumerate() {
        for ([down, up], adapter) in adapter_names(layer).into_iter().zip(adapters) {
            tensors.put(down, &adapter.down);
            tensors.put(up, &adapter.up);
        }
    }
    tensors
}

impl Encoder {
    /// Merges in the adapters that `trained` holds, if it holds any.
    pub(super) fn with_adapters(mut self, trained: &Tensors) -> Result<Self> {
        for (layer, adapters) in self.layers.iter_mut().zip(read_adapters(&self.config, trained)?) {
            *layer = layer.adapted(&adapters)?;
        }
        Ok(self)
    }
}
