//! A version of a model, and where its files are.

use std::rc::Rc;

use super::registry::Entry;
use super::{built_in, cache, files};
use crate::engine::Cache;
use crate::model::{FileRef, Manifest, ModelFile, Store};
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::Result;
use crate::pg::folders;

/// A version whose files can be read, under the snapshot that it was found with.
pub struct Version {
    pub origin: Origin,
    pub manifest: Rc<Manifest>,
    /// The manifest's [`Manifest::reader`], which is asked for at every row.
    pub reader: Fingerprint,
    pub(super) location: Location,
}

pub(super) enum Location {
    BuiltIn(&'static Entry),
    Catalog,
}

impl Version {
    pub(super) fn new(origin: Origin, manifest: Rc<Manifest>, location: Location) -> Rc<Self> {
        Rc::new(Self { origin, reader: manifest.reader(), manifest, location })
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.location, Location::BuiltIn(_))
    }

    /// Whether its files can be read with no database.
    pub fn is_packaged(&self) -> bool {
        self.is_built_in() && self.fetched_files().next().is_none()
    }

    /// The cache that holds this version, or is about to. A cache grows only through here, so this
    /// is also where it is rid of what is gone.
    pub fn cache(&self) -> Result<Cache> {
        folders::remove_caches_of_dropped_databases();
        if self.is_built_in() {
            return Ok(Cache::new(folders::built_in_cache()));
        }
        let cache = cache::of_this_database();
        if !cache.fingerprints().contains(&self.reader) {
            cache::sweep()?;
        }
        Ok(cache)
    }
}

impl Store for Version {
    fn read(&self, kind: ModelFile, file: &FileRef) -> crate::Result<Vec<u8>> {
        let is_packaged = self.is_built_in() && self.fetched_files().all(|(_, it)| it != file);
        let content = if is_packaged { built_in::read_file(file) } else { files::read(file) };
        content.map_err(|error| crate::Error::malformed(kind.file_name(), error.message))
    }
}
