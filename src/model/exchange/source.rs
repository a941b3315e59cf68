//! Where the files of an import are.

use std::path::PathBuf;

use crate::Result;
use crate::model::backbone::{MAX_JSON_BYTES, read_bounded};
use crate::model::{Backbone, hub};
use crate::watch::Watch;

pub enum Source {
    Path(PathBuf),
    Hub(String),
}

impl Source {
    pub fn backbone(&self, watch: &dyn Watch) -> Result<Backbone> {
        match self {
            Self::Path(folder) => Backbone::from_folder(folder),
            Self::Hub(name) => Backbone::from_hub(name, watch),
        }
    }

    /// Weights with no configuration or tokenizer beside them.
    pub fn is_single_file(&self) -> bool {
        matches!(self, Self::Path(path) if path.is_file())
    }

    pub(super) fn locate(&self, file: &'static str, watch: &dyn Watch) -> Result<PathBuf> {
        match self {
            Self::Path(folder) => {
                let path = folder.join(file);
                path.metadata().map_err(crate::Error::io("read", &path))?;
                Ok(path)
            }
            Self::Hub(name) => hub::fetch(name, file, watch),
        }
    }

    pub(super) fn read_small(&self, file: &'static str, watch: &dyn Watch) -> Result<Vec<u8>> {
        read_bounded(&self.locate(file, watch)?, MAX_JSON_BYTES)
    }
}
