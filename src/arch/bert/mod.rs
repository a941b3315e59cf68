//! The BERT family of pretrained encoders: BERT, MiniLM, DistilBERT and RoBERTa.
//!
//! `encoder` is the plain candle pass. Four faster forms are tested against it: `int8` scores on
//! the CPU, `half` scores on a GPU, `fused` trains on the CPU, and `fused_gpu` trains on a GPU.

mod backbone;
mod config;
mod encoder;
mod export;
mod fused;
mod fused_gpu;
mod half;
mod import;
mod int8;
mod lora;
mod tuning;
mod weights;

pub use backbone::Backbone;
use candle_core::{Device, Tensor};
pub use config::Config;
pub(super) use config::MODEL_TYPES;
pub(super) use import::classifier;
pub(super) use lora::{LORA_RANK, LORA_SCALE};
pub use tuning::TrainingForm;
pub use weights::Encoder;

use self::config::Family;
use self::encoder::Padding;
pub use self::half::HalfEncoder;
use self::lora::{LoraAdapter, adapter_tensors};
use self::weights::{Embeddings, Layer};
use super::forms::InBatches;
use super::{
    Architecture, Description, Hardware, Network, Packing, Precision, ScoringForm, TokenBudget,
    WeightFiles,
};
use crate::Result;
use crate::model::exchange::PortableNetwork;
use crate::model::{ArchitectureName, Head, MAX_TOKENS, Tensors, Tokenize};

pub(crate) struct Bert;

impl Encoder {
    /// Parses a model's weights, and merges in its adapters.
    fn load(model: &Description, files: WeightFiles, device: &Device) -> Result<Self> {
        let [backbone, trained] = files.parse(device)?;
        let encoder = Self::from_tensors(Config::parse(&model.config)?, &backbone)?;
        drop(backbone);
        encoder.with_adapters(&trained)
    }
}

impl Architecture for Bert {
    fn name(&self) -> ArchitectureName {
        ArchitectureName::Transformer
    }

    fn hidden_size(&self, model: &Description) -> Result<usize> {
        Ok(Config::parse(&model.config)?.hidden)
    }

    fn network(
        &self,
        model: &Description,
        files: WeightFiles,
        device: &Device,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(Encoder::load(model, files, device)?))
    }

    fn tokenizer(&self, model: &Description) -> Result<Box<dyn Tokenize>> {
        let config = Config::parse(&model.config)?;
        let tokenizer = config.tokenizer(&model.tokenizer, model.manifest.max_tokens)?;
        Ok(Box::new(tokenizer.following(model.manifest)))
    }

    fn token_embeddings(&self, backbone: &Tensors) -> Result<Tensor> {
        backbone.any(weights::WORDS)
    }

    fn uses_gpu(&self) -> bool {
        true
    }

    fn packing(&self, hardware: &Hardware) -> Option<&dyn Packing> {
        let is_int8 = hardware.device.is_cpu() && hardware.precision == Precision::Int8;
        is_int8.then_some(&int8::Int8Packing)
    }

    fn scoring_form(
        &self,
        model: &Description,
        files: WeightFiles,
        hardware: &Hardware,
    ) -> Result<Box<dyn ScoringForm>> {
        let budget = scoring_budget(&Config::parse(&model.config)?, hardware)?;
        Ok(match hardware.precision {
            Precision::F32 => {
                let network = self.network(model, files, &hardware.device)?;
                InBatches::boxed(budget, move |batch, stop| network.states(batch, stop))
            }
            // The weights are rounded on the CPU, so that the device never holds them in f32.
            Precision::Int8 => {
                let exact = Encoder::load(model, files, &Device::Cpu)?;
                let half = HalfEncoder::new(&exact, &hardware.device)?;
                InBatches::boxed(budget, move |batch, stop| half.states(batch, stop))
            }
        })
    }

    fn export(
        &self,
        model: &Description,
        files: WeightFiles,
        head: Head,
    ) -> Result<PortableNetwork> {
        export::export(
            Encoder::load(model, files, &Device::Cpu)?,
            head,
            &model.manifest.output_labels(),
        )
    }
}

fn scoring_budget(config: &Config, hardware: &Hardware) -> Result<TokenBudget> {
    if hardware.device.is_cpu() {
        // Each text goes alone, so that its f32 result cannot depend on its neighbours.
        return Ok(TokenBudget(0));
    }
    // In f32, each step of candle's softmax keeps a copy of the attention weights until the last is done.
    let (bytes, copies) = if hardware.precision == Precision::F32 { (4, 5) } else { (2, 3) };
    // A token needs a layer's tensors, its share of padded attention, and its share of the pooling.
    let per_token =
        12 * config.hidden + 3 * config.intermediate + (copies * config.heads + 4) * MAX_TOKENS;
    TokenBudget::under(
        hardware.gpu_bytes,
        bytes * config.parameters(),
        bytes * per_token,
        MAX_TOKENS,
    )
}
