//! A pretrained encoder, as its three Hugging Face files.

use std::path::Path;

use super::{Bert, Config, Encoder, TrainingForm};
use crate::Result;
use crate::arch::backbone::PretrainedFiles;
use crate::arch::{Architecture, Setup, Started, StartingPoint, TokenBudget, Untrained};
use crate::kernels::gpu::attention::MAX_HEAD_SIZE;
use crate::model::options::{Options, TrainingDefaults, Tuning};
use crate::model::source::Source;
use crate::model::{Checkpoint, ModelFile, Tensors};
use crate::support::watch::{Unwatched, Watch};

/// On the CPU, a batch goes through the encoder in micro-batches of about this many tokens.
const CPU_MICRO_BATCH_TOKENS: usize = 1024;

pub struct Backbone {
    pub config: Config,
    pub config_json: Vec<u8>,
    pub tokenizer_json: Vec<u8>,
    pub weights: Vec<u8>,
}

impl Backbone {
    pub(in crate::arch) fn new(files: PretrainedFiles) -> Result<Self> {
        let PretrainedFiles { config_json, tokenizer_json, weights } = files;
        Ok(Self { config: Config::parse(&config_json)?, config_json, tokenizer_json, weights })
    }

    pub fn from_folder(folder: &Path) -> Result<Self> {
        Self::new(PretrainedFiles::read(&Source::Path(folder.to_owned()), &Unwatched)?)
    }

    pub fn from_hub(name: &str, watch: &dyn Watch) -> Result<Self> {
        Self::new(PretrainedFiles::read(&Source::Hub(name.to_owned()), watch)?)
    }
}

impl StartingPoint for Backbone {
    fn architecture(&self) -> &'static dyn Architecture {
        &Bert
    }

    fn defaults(&self) -> TrainingDefaults {
        TrainingDefaults::FINE_TUNING
    }

    fn fits_gpu(&self, options: &Options, gpu_bytes: usize) -> bool {
        self.config.gpu_micro_batch(options, gpu_bytes).is_ok()
    }

    fn start(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<Started> {
        let Self { config, config_json, tokenizer_json, weights } = *self;
        let Setup { options, hardware, stop, .. } = *setup;
        let micro_batch = micro_batch(&config, setup)?;
        let tensors = Tensors::parse(ModelFile::Backbone.file_name(), &weights, &hardware.device)?;
        let encoder = Encoder::from_tensors(config, &tensors)?;
        PretrainedFiles { config_json, tokenizer_json, weights }.put_in(checkpoint, options.tuning);
        let form = match config.is_fused_on_gpu() {
            true => TrainingForm::Fused(hardware.precision),
            false => TrainingForm::of(hardware),
        };
        let untrained = encoder.into_untrained(options, form, stop)?;
        Ok(Started::Untrained(Box::new(Untrained { micro_batch, ..untrained })))
    }

    fn freeze(self: Box<Self>, setup: &Setup, checkpoint: &mut Checkpoint) -> Result<()> {
        let Self { config, config_json, tokenizer_json, weights } = *self;
        let files = PretrainedFiles { config_json, tokenizer_json, weights };
        files.freeze(config.hidden, 4 * config.parameters(), setup, checkpoint)
    }
}

/// Checks that the training fits in memory, and gives the size of its micro-batches.
fn micro_batch(config: &Config, setup: &Setup) -> Result<TokenBudget> {
    let Setup { options, hardware, .. } = *setup;
    let weights = 4 * config.parameters();
    if !hardware.device.is_cpu() {
        // The file, its tensors, and the trained model as tensors, as a file and in a scorer.
        setup.require_memory(5 * weights)?;
        return config.gpu_micro_batch(options, hardware.gpu_bytes);
    }
    // Copies of the weights: the file, its tensors and two packed forms; or those, the trained
    // copy, Adam's two moments, the best so far, and gradients.
    let copies = if options.tuning == Tuning::Full { 11 } else { 5 };
    let tapes = (config.layers + 2) * config.taped_bytes(options) * 2 * CPU_MICRO_BATCH_TOKENS;
    setup.require_memory(copies * weights + tapes)?;
    Ok(TokenBudget(CPU_MICRO_BATCH_TOKENS))
}

impl Config {
    fn is_fused_on_gpu(&self) -> bool {
        self.head_size() <= MAX_HEAD_SIZE
    }

    /// Gives the bytes that a fused layer keeps for each token.
    fn taped_bytes(&self, options: &Options) -> usize {
        4 * (10 * self.hidden + 2 * self.intermediate + self.heads * options.max_tokens)
    }

    /// Gives the size of a micro-batch on a GPU of which training may take `cap` bytes.
    pub fn gpu_micro_batch(&self, options: &Options, cap: usize) -> Result<TokenBudget> {
        // Copies of the weights: the tensors and their merged form; or the tensors, the trained copy,
        // Adam's two moments, the best so far, and the gradients of a micro-batch beside their sums.
        let copies = if options.tuning == Tuning::Full { 9 } else { 2 };
        // candle's own operations keep about eight tensors where a fused layer keeps one.
        let tapes = if self.is_fused_on_gpu() { self.layers + 4 } else { 8 * self.layers };
        let (weights, per_token) = (4 * copies * self.parameters(), self.taped_bytes(options));
        TokenBudget::under(cap, weights, tapes * per_token, options.max_tokens)
    }
}
