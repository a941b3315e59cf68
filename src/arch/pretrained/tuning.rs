//! One of these encoders as the starting point of a training run.

use std::sync::Arc;

use candle_core::Device;

use super::parameters::{Exact, adapter_names};
use super::{Design, Encoder, Family, Shape};
use crate::Result;
use crate::arch::backbone::PretrainedFiles;
use crate::arch::bert::LORA_RANK;
use crate::arch::{
    Architecture, Initialiser, Setup, Started, StartingPoint, TokenBudget, Untrained,
};
use crate::model::options::{TrainingDefaults, Tuning};
use crate::model::{Checkpoint, ModelFile, Tensors};

/// candle keeps every intermediate result for the backward pass, so a micro-batch has few tokens.
const MICRO_BATCH_TOKENS: usize = 256;

/// A word's own adapter gets a gradient only in the steps that have that word, so it needs larger ones.
const WORD_LR_MULTIPLIER: f64 = 10.0;

struct Start {
    family: &'static Family,
    design: Arc<dyn Design>,
    files: PretrainedFiles,
}

impl Family {
    pub fn starting_point(&'static self, files: PretrainedFiles) -> Result<Box<dyn StartingPoint>> {
        Ok(Box::new(Start { family: self, design: (self.design)(&files.config_json)?, files }))
    }
}

impl Start {
    fn parameters(&self) -> Result<Exact> {
        let tensors =
            Tensors::parse(ModelFile::Backbone.file_name(), &self.files.weights, &Device::Cpu)?;
        Exact::read(self.family, &*self.design, tensors)
    }
}

impl StartingPoint for Start {
    fn architecture(&self) -> &'static dyn Architecture {
        self.family
    }

    fn defaults(&self) -> TrainingDefaults {
        TrainingDefaults::FINE_TUNING
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        let (options, mut parameters) = (setup.options, self.parameters()?);
        let Self { design, files, .. } = *self;
        // Copies of the weights: the file, its tensors, the gradients that candle computes for them, and
        // a scorer's; or those, the trained copy, Adam's two moments, the best so far, and summed gradients.
        let copies = if options.tuning == Tuning::Full { 10 } else { 4 };
        let tape = taped_bytes(design.shape(), options.max_tokens);
        let tokens = MICRO_BATCH_TOKENS.max(options.max_tokens);
        setup.require_memory(copies * parameters.bytes() + tape * tokens)?;

        let mut initialiser = Initialiser::new(options.seed, &Device::Cpu)?;
        match options.tuning {
            Tuning::Adapter => add_adapters(&mut parameters, &*design, &mut initialiser)?,
            Tuning::Full => {
                for tensor in parameters.tensors.0.values_mut() {
                    *tensor = initialiser.variable(tensor, 1.0)?;
                }
            }
        }
        files.put_in(checkpoint, options.tuning);
        // With no layers there is little to keep, and each micro-batch costs a gradient of the whole table.
        let has_layers = design.shape().layers > 0;
        let mut untrained =
            Untrained::new(Encoder { design, parameters, is_classifier: false }, initialiser);
        untrained.is_pretrained = true;
        if has_layers {
            untrained.micro_batch = TokenBudget(MICRO_BATCH_TOKENS);
        }
        Ok(Started::Untrained(Box::new(untrained)))
    }

    fn freeze(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<()> {
        let bytes = self.parameters()?.bytes();
        self.files.freeze(self.design.shape().hidden, bytes, setup, checkpoint)
    }
}

/// Estimates the bytes that candle keeps for each token, from the operations of a layer.
fn taped_bytes(shape: &Shape, max_tokens: usize) -> usize {
    let layer = 40 * shape.hidden + 8 * shape.intermediate + 12 * shape.heads * max_tokens;
    size_of::<f32>() * shape.layers * layer
}

/// Every linear map gets an adapter. Static embeddings have none, so there the table of words gets one.
fn add_adapters(parameters: &mut Exact, design: &dyn Design, new: &mut Initialiser) -> Result<()> {
    let mut adapted = design.layout().linears;
    let mut lr_multiplier = 1.0;
    if adapted.is_empty() {
        let (words, hidden) = parameters.tensors.any(parameters.words)?.dims2()?;
        adapted.push((parameters.words.to_owned(), [words, hidden]));
        lr_multiplier = WORD_LR_MULTIPLIER;
    }
    for (name, [outputs, inputs]) in adapted {
        let [down, up] = adapter_names(&name);
        let start = new.random_variable(&[LORA_RANK, inputs], (inputs as f32).powf(-0.5))?;
        parameters.adapters.put(down, &start);
        // `up` starts at zero, so training starts from the backbone as it is.
        let zeros = new.uniform(&[outputs, LORA_RANK], 0.0)?;
        parameters.adapters.put(up, &new.variable(&zeros, lr_multiplier)?);
    }
    Ok(())
}
