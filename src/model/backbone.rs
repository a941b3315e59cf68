//! A pretrained encoder, as its three Hugging Face files.

use std::path::Path;

use super::source::{MAX_SETTINGS_BYTES, Source};
use super::{Config, MAX_WEIGHT_BYTES, Part, tokenizer};
use crate::Result;
use crate::error::within_limit;
use crate::watch::{Unwatched, Watch};

pub struct Backbone {
    pub config: Config,
    pub config_json: Vec<u8>,
    pub tokenizer_json: Vec<u8>,
    pub weights: Vec<u8>,
}

impl Backbone {
    pub fn from_folder(folder: &Path) -> Result<Self> {
        Source::Path(folder.to_owned()).backbone(&Unwatched)
    }

    pub fn from_hub(name: &str, watch: &dyn Watch) -> Result<Self> {
        Source::Hub(name.to_owned()).backbone(watch)
    }
}

impl Source {
    /// The configuration comes first, so that a model that would be refused is not downloaded.
    pub fn backbone(&self, watch: &dyn Watch) -> Result<Backbone> {
        let files = self.open(watch)?;
        let config_json = files.read(Part::Config.file_name(), MAX_SETTINGS_BYTES)?;
        let config = Config::parse(&config_json)?;
        within_limit("the backbone's size in bytes", 4 * config.parameters(), MAX_WEIGHT_BYTES)?;
        Ok(Backbone {
            config,
            config_json,
            tokenizer_json: tokenizer::read(&files)?,
            weights: files.read_weights(&[Part::Backbone.file_name()])?,
        })
    }
}
