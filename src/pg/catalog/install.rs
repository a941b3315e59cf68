//! `enn_install`: the backbone of a built-in model that is too large for the package.
//!
//! Its files go into the catalog, since the server cannot write beside the package's. So standbys and
//! dumps have them too.

use super::lookup::no_such_model;
use super::version::Location;
use super::{Version, built_in, files, require_updated, select};
use crate::model::source::SourceFiles;
use crate::model::{FileRef, ModelFile, Store};
use crate::pg::error::{Code, Error, Result};
use crate::pg::rights;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::report;
use crate::support::error::quoted;
use crate::support::os::ReleaseMemory;

/// The small files come first, so that a wrong source is refused at once.
const BACKBONE: [ModelFile; 3] = [ModelFile::Config, ModelFile::Tokenizer, ModelFile::Backbone];

impl Version {
    fn fetched_backbone(&self) -> Option<&'static str> {
        match self.location {
            Location::BuiltIn(entry) => entry.fetched_backbone,
            Location::Catalog => None,
        }
    }

    /// Lists the files of a built-in version that `enn_install` stores.
    pub(super) fn fetched_files(&self) -> impl Iterator<Item = (ModelFile, &FileRef)> {
        let kinds = BACKBONE.into_iter().filter(|_| self.fetched_backbone().is_some());
        kinds.filter_map(|kind| Some((kind, self.manifest.files.get(&kind)?)))
    }

    fn lacks_files(&self) -> Result<bool> {
        let hashes = Vec::from_iter(self.fetched_files().map(|(_, it)| it.sha256.to_string()));
        let sql = "SELECT FROM enn.file WHERE sha256 = ANY ($1)";
        Ok(!hashes.is_empty() && select(sql, &[&hashes], |_| Ok(()))?.len() < hashes.len())
    }

    pub(super) fn require_installed(&self) -> Result<()> {
        if !self.lacks_files()? {
            return Ok(());
        }
        let model = self.origin.model();
        let message = format!("model {} needs CALL enn_install('{model}')", quoted(model));
        let megabytes = self.fetched_files().map(|(_, file)| file.bytes).sum::<u64>() / 1_000_000;
        Err(Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(format!(
            "That downloads its backbone of {megabytes} MB, once for each database. On a server with no \
             network, its second argument is a folder that has the backbone's files."
        )))
    }
}

/// Lists the hashes of all the files that `enn_install` may have stored, which no drop may delete.
pub(super) fn hashes() -> Result<Vec<String>> {
    let versions = built_in::versions()?;
    let files = versions.iter().flat_map(|version| version.fetched_files());
    Ok(files.map(|(_, file)| file.sha256.to_string()).collect())
}

struct Fetched<'a>(SourceFiles<'a>);

impl Store for Fetched<'_> {
    fn read(&self, kind: ModelFile, _: &FileRef) -> crate::Result<Vec<u8>> {
        self.0.read(kind.file_name(), kind.max_bytes())
    }
}

export!(enn_install);

fn enn_install(model: String, folder: Option<String>) -> Result<()> {
    require_updated()?;
    rights::require_role("enn_trainer", "install a model")?;
    let version = Version::find(&model, None)?.ok_or_else(|| no_such_model(&model))?;
    let (Some(hub_name), true) = (version.fetched_backbone(), version.lacks_files()?) else {
        report::notice(&format!("model {} is installed already", quoted(&model)));
        return Ok(());
    };
    if let Some(folder) = folder.as_ref().filter(|folder| !folder.starts_with('/')) {
        Err(crate::Error::invalid("folder", "an absolute path", quoted(folder)))?;
    }
    let source = rights::permitted_source(folder.as_deref().unwrap_or(hub_name))?;
    let (_release, fetched) = (ReleaseMemory, Fetched(source.open(&Interrupts)?));
    for (kind, file) in version.fetched_files() {
        files::keep(file, || version.manifest.read(kind, &fetched)).map_err(|error| {
            let hint = format!(
                "The model needs config.json, tokenizer.json and model.safetensors of {hub_name}, \
                 unchanged. The second argument can name a folder that has them."
            );
            if error.hint.is_some() { error } else { error.with_hint(hint) }
        })?;
    }
    Ok(())
}
