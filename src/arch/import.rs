//! What `enn_import` is given: one of our own exports, or another library's classifier.

use super::Kind;
use super::foreign::Foreign;
use crate::model::exchange::{ImportOptions, Source, read_export};
use crate::model::source::{MAX_SETTINGS_BYTES, read_bounded};
use crate::model::{Checkpoint, MAX_WEIGHT_BYTES, ModelFile, tokenizer};
use crate::support::watch::Watch;
use crate::{Error, Result};

/// The files of a model, read but not yet understood.
pub enum Import {
    Own(Box<Checkpoint>),
    Foreign(Foreign),
}

impl Import {
    /// The configuration and the tokenizer come from `backbone` where one is given.
    pub fn read(source: &Source, backbone: Option<&Source>, watch: &dyn Watch) -> Result<Self> {
        let is_state_dict = source.is_single_file();
        let own_files = source.open(watch)?;
        let backbone_files = backbone.map(|backbone| backbone.open(watch)).transpose()?;
        let backbone_files = backbone_files.as_ref().unwrap_or(&own_files);
        let described = if is_state_dict { backbone_files } else { &own_files };
        // It is read first, because the hub names the commit of a file that exists.
        let config_json = described.read(ModelFile::Config.file_name(), MAX_SETTINGS_BYTES);
        let may_be_export = matches!(source, Source::Path(_)) || config_json.is_ok();
        if !is_state_dict
            && may_be_export
            && let Some(checkpoint) = read_export(&own_files)?
        {
            return Ok(Self::Own(Box::new(checkpoint)));
        }
        let config_json = config_json?;
        // A model that would be refused is not downloaded.
        Kind::of(&config_json)?;
        let tokenizer_json = tokenizer::read(backbone_files)?;
        let weights = match source {
            Source::Path(file) if is_state_dict => read_bounded(file, MAX_WEIGHT_BYTES)?,
            _ => own_files.read_weights(&[ModelFile::Backbone.file_name(), "pytorch_model.bin"])?,
        };
        Ok(Self::Foreign(Foreign { config_json, tokenizer_json, weights, is_state_dict }))
    }

    /// Turns the files into a model. `check` is called now and then, and may stop the work.
    pub fn convert(
        self,
        options: &ImportOptions,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Checkpoint> {
        match self {
            Self::Foreign(foreign) => foreign.convert(options, check),
            Self::Own(checkpoint) if *options == ImportOptions::default() => {
                for &kind in checkpoint.manifest.files.keys() {
                    check()?;
                    checkpoint.manifest.read(kind, &*checkpoint)?;
                }
                Ok(*checkpoint)
            }
            Self::Own(_) => Err(Error::unsupported(
                "an export of pg_enn is imported as it is",
                "Of the options, only deploy and keep_versions apply to it.",
            )),
        }
    }
}
