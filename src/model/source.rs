//! The files of a pretrained model, in a folder or on the hub.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::hub::{Lookup, Snapshot};
use crate::support::error::{quoted, within_limit};
use crate::support::memory;
use crate::support::watch::Watch;
use crate::{Error, Result};

pub const MAX_WEIGHT_BYTES: usize = 2 << 30;
pub(crate) const MAX_TOKENIZER_BYTES: usize = 64 << 20;

/// The limit for `config.json` and the other small JSON files.
pub(crate) const MAX_SETTINGS_BYTES: usize = 8 << 20;

pub enum Source {
    Path(PathBuf),
    Hub(String),
}

impl Source {
    /// Whether it is weights with no configuration or tokenizer beside them.
    pub fn is_single_file(&self) -> bool {
        matches!(self, Self::Path(path) if path.is_file())
    }

    pub(crate) fn open<'a>(&'a self, watch: &'a dyn Watch) -> Result<SourceFiles<'a>> {
        let location = match self {
            Self::Path(folder) => Location::Folder(folder),
            Self::Hub(name) => Location::Hub(Snapshot::of(name)?),
        };
        Ok(SourceFiles { location, watch })
    }
}

pub(crate) struct SourceFiles<'a> {
    location: Location<'a>,
    watch: &'a dyn Watch,
}

enum Location<'a> {
    Folder(&'a Path),
    Hub(Snapshot),
}

impl SourceFiles<'_> {
    fn lookup(&self, file: &str) -> Result<Lookup> {
        self.watch.check()?;
        match &self.location {
            Location::Hub(snapshot) => snapshot.lookup(file, self.watch),
            Location::Folder(folder) => {
                // A broken link is a file that cannot be read, and not one that is absent.
                let path = folder.join(file);
                match path.symlink_metadata() {
                    Ok(_) => Ok(Lookup::Found(path)),
                    Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Lookup::Absent),
                    Err(cause) => Err(Error::io("read", &path)(cause)),
                }
            }
        }
    }

    /// Whether the file is to be had. It is for choosing among files that serve the same purpose.
    pub fn has(&self, file: &str) -> Result<bool> {
        Ok(matches!(self.lookup(file)?, Lookup::Found(_)))
    }

    /// The hub does not list folders, so this is true only of a folder on this machine.
    pub fn has_folder(&self, name: &str) -> bool {
        matches!(self.location, Location::Folder(folder) if folder.join(name).is_dir())
    }

    pub fn read(&self, file: &str, limit: usize) -> Result<Vec<u8>> {
        self.read_unless_absent(file, limit)?.ok_or_else(|| match &self.location {
            Location::Hub(snapshot) => snapshot.failure(file, "the hub answered 404: no such file"),
            Location::Folder(folder) => {
                let cause = std::io::Error::from_raw_os_error(libc::ENOENT);
                Error::io("read", &folder.join(file))(cause)
            }
        })
    }

    /// `None` only if the model is known not to have the file.
    pub fn read_unless_absent(&self, file: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        match (self.lookup(file)?, &self.location) {
            (Lookup::Found(path), _) => read_bounded(&path, limit).map(Some),
            (Lookup::Unknown, Location::Hub(snapshot)) => {
                Err(snapshot.failure(file, "it is not in the cache, and HF_HUB_OFFLINE is set"))
            }
            _ => Ok(None),
        }
    }

    /// Reads a file that few models need, and that an offline cache may therefore never have held.
    pub fn read_optional(&self, file: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        if matches!(self.lookup(file)?, Lookup::Unknown) {
            self.watch.notice(&format!(
                "HF_HUB_OFFLINE is set, so the model is taken to have no {file}, as the cache has none"
            ));
            return Ok(None);
        }
        self.read_unless_absent(file, limit)
    }

    /// Reads the first of `names` that the model has.
    pub fn read_weights(&self, names: &[&str]) -> Result<Vec<u8>> {
        for name in names {
            if self.has(name)? {
                return self.read(name, MAX_WEIGHT_BYTES);
            }
        }
        for index in ["model.safetensors.index.json", "pytorch_model.bin.index.json"] {
            if self.has(index)? {
                return Err(Error::unsupported(
                    format!("the model's weights are sharded over the files that {index} lists"),
                    "Save it as one file, with save_pretrained(folder, max_shard_size=\"2GB\").",
                ));
            }
        }
        self.read(names[0], MAX_WEIGHT_BYTES)
    }
}

/// Only a regular file is read, because a pipe or a device could block or never end.
pub(crate) fn read_bounded(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let metadata = fs::metadata(path).map_err(Error::io("read", path))?;
    let (name, bytes) = (quoted(&path.to_string_lossy()), metadata.len() as usize);
    if !metadata.is_file() {
        return Err(Error::malformed(name, "it is not a regular file"));
    }
    within_limit(format!("the size of {name} in bytes"), bytes, limit)?;
    memory::require(&format!("read {name}"), bytes)?;
    fs::read(path).map_err(Error::io("read", path))
}

/// Parses one of the small JSON files.
pub(crate) fn parse_settings<T: serde::de::DeserializeOwned>(file: &str, json: &[u8]) -> Result<T> {
    memory::require(&format!("parse {file}"), memory::of_json(json))?;
    serde_json::from_slice(json).map_err(|cause| Error::malformed(file, cause))
}
