//! Where a model's files come from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{FileRef, MAX_WEIGHT_BYTES, Manifest, ModelFile};
use crate::support::memory;
use crate::{Error, Result};

pub trait Store {
    fn read(&self, kind: ModelFile, file: &FileRef) -> Result<Vec<u8>>;
}

impl Manifest {
    /// Fails unless there is memory for the model's files, their tensors, and one more form of
    /// those. `action` is for the message.
    pub(crate) fn require_memory(&self, action: &str) -> Result<()> {
        let bytes = self.files.values().map(|file| file.bytes.min(MAX_WEIGHT_BYTES as u64));
        memory::require(action, 3 * bytes.sum::<u64>() as usize)
    }

    /// Does what [`Self::read`] does, for a file that not every model has.
    pub(crate) fn read_optional(
        &self,
        kind: ModelFile,
        store: &dyn Store,
    ) -> Result<Option<Vec<u8>>> {
        self.files.contains_key(&kind).then(|| self.read(kind, store)).transpose()
    }

    /// Reads one of the model's files, and checks it against its hash.
    pub fn read(&self, kind: ModelFile, store: &dyn Store) -> Result<Vec<u8>> {
        let file = self.files.get(&kind).ok_or_else(|| missing(kind))?;
        let content = store.read(kind, file)?;
        let found = FileRef::of(&content);
        if found != *file {
            let cause = format!("its SHA-256 is {}, not {}", found.sha256, file.sha256);
            return Err(Error::malformed(kind.file_name(), cause));
        }
        Ok(content)
    }
}

fn missing(kind: ModelFile) -> Error {
    Error::malformed("model", format!("it has no {}", kind.file_name()))
}

/// A folder that holds each file under its own name.
pub struct Folder(pub PathBuf);

impl Store for Folder {
    fn read(&self, kind: ModelFile, _: &FileRef) -> Result<Vec<u8>> {
        let path = self.0.join(kind.file_name());
        std::fs::read(&path).map_err(Error::io("read", &path))
    }
}

/// A whole model in memory.
pub struct Checkpoint {
    pub manifest: Manifest,
    pub files: BTreeMap<ModelFile, Vec<u8>>,
}

impl Checkpoint {
    /// Reads every file that the manifest names, and checks each against its hash.
    pub(crate) fn load(manifest: Manifest, store: &dyn Store) -> Result<Self> {
        let files = manifest.files.keys().map(|&kind| Ok((kind, manifest.read(kind, store)?)));
        Ok(Self { files: files.collect::<Result<_>>()?, manifest })
    }

    /// Adds or replaces a file, and pins it in the manifest.
    pub fn put(&mut self, kind: ModelFile, content: Vec<u8>) {
        self.manifest.files.insert(kind, FileRef::of(&content));
        self.files.insert(kind, content);
    }
}

impl Store for Checkpoint {
    fn read(&self, kind: ModelFile, _: &FileRef) -> Result<Vec<u8>> {
        self.files.get(&kind).cloned().ok_or_else(|| missing(kind))
    }
}
