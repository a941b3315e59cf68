//! Scoring on the CPU, from int8 weights in a file that all connections share.

mod forward;
mod packed;

use std::sync::Mutex;

use candle_core::Device;

use self::forward::Workspace;
use self::packed::PackedEncoder;
use super::{Bert, Config, Encoder};
use crate::Result;
use crate::arch::forms::{batches, calibration_sample};
use crate::arch::{Architecture, Description, Input, Packing, ScoringForm, WeightFiles};
use crate::kernels::Kernel;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::States;
use crate::support::sync::lock;
use crate::support::watch::Stop;

/// Each thread takes about this many tokens through all the layers at once.
const BATCH_TOKENS: usize = 128;

pub(super) struct Int8Packing;

impl Packing for Int8Packing {
    fn pack(
        &self,
        model: &Description,
        files: WeightFiles,
        sections: &mut SectionWriter,
        stop: &Stop,
    ) -> Result<()> {
        let encoder = Encoder::load(model, files, &Device::Cpu)?;
        PackedEncoder::write(
            &encoder,
            &calibration_sample(&*Bert.tokenizer(model)?)?,
            sections,
            stop,
        )
    }

    fn open(&self, model: &Description) -> Result<Box<dyn ScoringForm>> {
        Ok(Box::new(Int8Form {
            config: Config::parse(&model.config)?,
            workspace: Mutex::default(),
        }))
    }
}

struct Int8Form {
    config: Config,
    workspace: Mutex<Workspace>,
}

impl ScoringForm for Int8Form {
    fn states(
        &self,
        inputs: &[Input],
        mut packed: SectionReader,
        stop: &Stop,
    ) -> Result<Vec<States>> {
        let (encoder, workspace) =
            (PackedEncoder::read(self.config, &mut packed), &mut lock(&self.workspace));
        encoder.states(Kernel::best(), &batches(inputs, BATCH_TOKENS), workspace, stop)
    }
}
