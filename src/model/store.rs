//! Where a model's files come from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{FileRef, MAX_WEIGHT_BYTES, Manifest, Part};
use crate::{Error, Result, memory};

pub trait Store {
    fn read(&self, part: Part, file: &FileRef) -> Result<Vec<u8>>;
}

impl Manifest {
    /// Fails unless there is memory for the model's files, their tensors, and one more form of
    /// those. `action` is for the message.
    pub(crate) fn require_memory(&self, action: &str) -> Result<()> {
        let bytes = self.files.values().map(|file| file.bytes.min(MAX_WEIGHT_BYTES as u64));
        memory::require(action, 3 * bytes.sum::<u64>() as usize)
    }

    /// One of the model's files, checked against its hash.
    pub fn read(&self, part: Part, store: &dyn Store) -> Result<Vec<u8>> {
        let file = self.files.get(&part).ok_or_else(|| missing(part))?;
        let content = store.read(part, file)?;
        let found = FileRef::of(&content);
        if found != *file {
            let cause = format!("its SHA-256 is {}, not {}", found.sha256, file.sha256);
            return Err(Error::malformed(part.file_name(), cause));
        }
        Ok(content)
    }
}

fn missing(part: Part) -> Error {
    Error::malformed("model", format!("it has no {}", part.file_name()))
}

/// A folder that holds each file under its own name.
pub struct Folder(pub PathBuf);

impl Store for Folder {
    fn read(&self, part: Part, _: &FileRef) -> Result<Vec<u8>> {
        let path = self.0.join(part.file_name());
        std::fs::read(&path).map_err(Error::io("read", &path))
    }
}

/// A whole model in memory.
pub struct Checkpoint {
    pub manifest: Manifest,
    pub files: BTreeMap<Part, Vec<u8>>,
}

impl Checkpoint {
    /// Adds or replaces a file, and pins it in the manifest.
    pub fn put(&mut self, part: Part, content: Vec<u8>) {
        self.manifest.files.insert(part, FileRef::of(&content));
        self.files.insert(part, content);
    }
}

impl Store for Checkpoint {
    fn read(&self, part: Part, _: &FileRef) -> Result<Vec<u8>> {
        self.files.get(&part).cloned().ok_or_else(|| missing(part))
    }
}
