//! A pretrained encoder, as its three Hugging Face files.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Config, Part, hub};
use crate::error::{quoted, within_limit};
use crate::watch::Watch;
use crate::{Error, Result};

pub const MAX_WEIGHT_BYTES: usize = 2 << 30;
pub(super) const MAX_JSON_BYTES: usize = 64 << 20;

pub struct Backbone {
    pub config: Config,
    pub config_json: Vec<u8>,
    pub tokenizer_json: Vec<u8>,
    pub weights: Vec<u8>,
}

impl Backbone {
    pub fn from_folder(folder: &Path) -> Result<Self> {
        Self::read(|part| Ok(folder.join(part.file_name())))
    }

    pub fn from_hub(name: &str, watch: &dyn Watch) -> Result<Self> {
        Self::read(|part| hub::fetch(name, part.file_name(), watch))
    }

    /// The configuration comes first, so that a model that would be refused is not downloaded.
    fn read(locate: impl Fn(Part) -> Result<PathBuf>) -> Result<Self> {
        let config_json = read_bounded(&locate(Part::Config)?, MAX_JSON_BYTES)?;
        let config = Config::parse(&config_json)?;
        within_limit("the backbone's size in bytes", 4 * config.parameters(), MAX_WEIGHT_BYTES)?;
        Ok(Self {
            config,
            config_json,
            tokenizer_json: read_bounded(&locate(Part::Tokenizer)?, MAX_JSON_BYTES)?,
            weights: read_bounded(&locate(Part::Backbone)?, MAX_WEIGHT_BYTES)?,
        })
    }
}

/// Only a regular file: a pipe or a device could block or never end.
pub(super) fn read_bounded(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let metadata = fs::metadata(path).map_err(Error::io("read", path))?;
    let name = quoted(&path.to_string_lossy());
    if !metadata.is_file() {
        return Err(Error::malformed(name, "it is not a regular file"));
    }
    within_limit(format!("the size of {name} in bytes"), metadata.len() as usize, limit)?;
    fs::read(path).map_err(Error::io("read", path))
}
