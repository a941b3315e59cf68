//! An encoder's tensors, as its forward pass reads them.

use candle_core::{Device, Module, Tensor};
use candle_nn::Linear;

use super::{Design, Family};
use crate::arch::Weights;
use crate::arch::bert::{LORA_RANK, LORA_SCALE};
use crate::model::{Tensors, standardise};
use crate::support::memory;
use crate::{Error, Result};

/// In `trained.safetensors`, the layers of an imported classifier have this before their names.
pub(super) const STOCK: &str = "stock.";

pub(in crate::arch) trait Parameters {
    fn look_up(&self, ids: &[u32]) -> Result<Tensor>;

    /// Applies a map that the layout lists as linear.
    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor>;

    /// Finds any other tensor of the layout, by its whole name.
    fn find(&self, name: &str) -> Result<Option<Tensor>>;

    fn weight(&self, name: &str) -> Result<Tensor> {
        self.find(&format!("{name}.weight"))?.ok_or_else(|| unlisted(name))
    }

    fn exact_linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        Ok(Linear::new(self.weight(name)?, self.find(&format!("{name}.bias"))?).forward(x)?)
    }

    fn layer_norm(&self, name: &str, x: &Tensor, epsilon: f32) -> Result<Tensor> {
        let scaled = standardise(x, epsilon)?.broadcast_mul(&self.weight(name)?)?;
        Ok(match self.find(&format!("{name}.bias"))? {
            Some(bias) => scaled.broadcast_add(&bias)?,
            None => scaled,
        })
    }
}

pub(super) fn unlisted(name: &str) -> Error {
    Error::malformed("model", format!("its layout has no tensor \"{name}\""))
}

/// The tensors in f32. Any of them may be a variable.
pub(super) struct Exact {
    /// The name of the word embeddings among `tensors`.
    pub words: &'static str,
    pub tensors: Tensors,
    /// The LoRA adapters that are being trained, under [`adapter_names`].
    pub adapters: Tensors,
}

/// The weight of that name gains `LORA_SCALE * up * down`. These are the names of `down` and `up`.
pub(super) fn adapter_names(weight: &str) -> [String; 2] {
    ["down", "up"].map(|half| format!("adapter.{}.{half}", weight.trim_end_matches(".weight")))
}

impl Exact {
    /// Takes the tensors that the design lists out of a checkpoint, and checks their shapes.
    pub fn read(family: &Family, design: &dyn Design, checkpoint: Tensors) -> Result<Self> {
        let unprefixed = |(name, tensor): (String, _)| {
            (name.strip_prefix(family.prefix).unwrap_or(&name).to_owned(), tensor)
        };
        let checkpoint =
            design.prepare(Tensors(checkpoint.0.into_iter().map(unprefixed).collect()))?;
        let (layout, mut tensors) = (design.layout(), Tensors::default());
        // Static embeddings do not give the size of their vocabulary.
        let rows = checkpoint.0.get(family.words).and_then(|words| words.dims().first().copied());
        let words =
            (family.words.to_owned(), vec![rows.unwrap_or(1).max(1), design.shape().hidden]);
        let linears =
            layout.linears.iter().map(|(name, shape)| (format!("{name}.weight"), shape.to_vec()));
        for (name, shape) in linears.chain(layout.others).chain([words]) {
            tensors.put(&name, &checkpoint.get(&name, &shape)?);
        }
        Ok(Self { words: family.words, tensors, adapters: Tensors::default() })
    }

    pub fn bytes(&self) -> usize {
        self.tensors.0.values().map(|tensor| size_of::<f32>() * tensor.elem_count()).sum()
    }

    pub fn merge_adapters(&mut self, trained: &Tensors) -> Result<()> {
        for (name, weight) in &mut self.tensors.0 {
            let [down, up] = adapter_names(name);
            if let (true, &[outputs, inputs]) = (trained.has(&down), weight.dims()) {
                memory::require("merge the adapters", 2 * size_of::<f32>() * outputs * inputs)?;
                let up = (trained.get(&up, &[outputs, LORA_RANK])? * f64::from(LORA_SCALE))?;
                *weight = (&*weight + up.matmul(&trained.get(&down, &[LORA_RANK, inputs])?)?)?;
            }
        }
        Ok(())
    }

    /// Adds the layers of an imported classifier, and says whether `trained` has any.
    pub fn add_stock_classifier(&mut self, design: &dyn Design, trained: &Tensors) -> Result<bool> {
        if !trained.0.keys().any(|name| name.starts_with(STOCK)) {
            return Ok(false);
        }
        for (name, shape) in design.stock_classifier()?.layout.others {
            self.tensors.put(&name, &trained.get(&format!("{STOCK}{name}"), &shape)?);
        }
        Ok(true)
    }

    pub fn to_weights(&self) -> Weights {
        let copy = |tensors: &Tensors| Tensors(tensors.0.clone());
        let backbone = self.adapters.0.is_empty().then(|| copy(&self.tensors));
        Weights { backbone, trained: copy(&self.adapters) }
    }

    fn adapter(&self, weight: &str) -> Option<[&Tensor; 2]> {
        let [down, up] = adapter_names(weight);
        Some([self.adapters.0.get(&down)?, self.adapters.0.get(&up)?])
    }
}

impl Parameters for Exact {
    fn look_up(&self, ids: &[u32]) -> Result<Tensor> {
        let ids = Tensor::new(ids, &Device::Cpu)?;
        let words = self.tensors.any(self.words)?.index_select(&ids, 0)?;
        let Some([down, up]) = self.adapter(self.words) else { return Ok(words) };
        Ok((words + (up.index_select(&ids, 0)? * f64::from(LORA_SCALE))?.matmul(down)?)?)
    }

    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let y = self.exact_linear(name, x)?;
        let Some([down, up]) = self.adapter(name) else { return Ok(y) };
        Ok((y + (x.matmul(&down.t()?)? * f64::from(LORA_SCALE))?.matmul(&up.t()?)?)?)
    }

    fn find(&self, name: &str) -> Result<Option<Tensor>> {
        Ok(self.tensors.0.get(name).cloned())
    }
}
