//! From a name, or from an opinion, to a version.

use std::rc::Rc;

use super::{built_in, files, select};
use crate::engine::Cache;
use crate::error::quoted;
use crate::model::{FileRef, Folder, Manifest, Part, Store};
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::{Code, Error, Result};
use crate::pg::recent::Recent;
use crate::pg::server::local::backend_local;
use crate::pg::server::snapshot::View;
use crate::pg::{folders, settings};

/// A version whose files can be read, under the snapshot that it was found with.
pub struct Version {
    pub origin: Origin,
    pub manifest: Rc<Manifest>,
    pub(super) home: Home,
}

pub(super) enum Home {
    Installed(Folder),
    Catalog,
}

backend_local! {
    /// So that a statement asks the catalog once.
    static RESOLVED: Recent<(View, String, Option<i32>), Rc<Version>, 16>;
}

backend_local! {
    /// A fingerprint names one content for ever.
    static MANIFESTS: Recent<Fingerprint, Rc<Manifest>, 32>;
}

impl Version {
    /// By default the model is `enn.model`, and the version is the one that is deployed in the
    /// calling statement's snapshot.
    pub fn resolve(model: Option<&str>, version: Option<i32>) -> Result<Rc<Self>> {
        let request = (View::current(), model.map_or_else(settings::model, str::to_owned), version);
        if let Some(known) = RESOLVED.with(|resolved| resolved.borrow_mut().get(&request)) {
            return Ok(known);
        }
        let model = &request.1;
        let found = Self::find(model, version)?.map_or_else(|| Err(absent(model, version)?), Ok)?;
        RESOLVED.with(|resolved| resolved.borrow_mut().put(request, Rc::clone(&found)));
        Ok(found)
    }

    pub fn find(model: &str, version: Option<i32>) -> Result<Option<Rc<Self>>> {
        if model == built_in::NAME {
            let is_wanted = |found: &Rc<Self>| version.is_none_or(|n| n == found.origin.version());
            return Ok(built_in::versions()?.into_iter().rfind(is_wanted));
        }
        let mut origins = select(
            "SELECT version, fingerprint FROM enn.version_entry
             WHERE model = $1 AND dropped_at IS NULL AND version = coalesce($2,
                 (SELECT version FROM enn.deployment WHERE model = $1 ORDER BY step DESC LIMIT 1))",
            &[&model, &version],
            |row| {
                Ok(Origin::new(model.to_owned(), row.get(0)?, row.get::<String>(1)?.try_into()?)?)
            },
        )?;
        let Some(origin) = origins.pop() else { return Ok(None) };
        Ok(Some(Rc::new(Self { manifest: manifest_of(&origin)?, origin, home: Home::Catalog })))
    }

    /// The cache that holds this version, or is about to. It grows only here, so here it is rid of
    /// versions that are gone: a standby never sees the call that drops one.
    pub fn cache(&self) -> Result<Cache> {
        let cache = Cache::new(match self.home {
            Home::Installed(_) => return Ok(Cache::new(folders::built_in_cache())),
            Home::Catalog => folders::database_cache(),
        });
        if !cache.fingerprints().contains(&self.origin.fingerprint()) {
            sweep_cache()?;
        }
        Ok(cache)
    }
}

impl Store for Version {
    fn read(&self, part: Part, file: &FileRef) -> crate::Result<Vec<u8>> {
        match &self.home {
            Home::Installed(folder) => folder.read(part, file),
            Home::Catalog => files::read(file)
                .map_err(|error| crate::Error::malformed(part.file_name(), error.message)),
        }
    }
}

/// Removing too much, by an old snapshot or a drop that is rolled back, only costs a rebuild.
pub(super) fn sweep_cache() -> Result<()> {
    let live =
        select("SELECT fingerprint FROM enn.version_entry WHERE dropped_at IS NULL", &[], |row| {
            row.get::<String>(0)
        })?;
    let cache = Cache::new(folders::database_cache());
    let gone = cache.fingerprints().into_iter().filter(|found| !live.contains(&found.to_string()));
    gone.for_each(|fingerprint| cache.remove(fingerprint));
    Ok(())
}

/// The manifest of the version that made an opinion, though that version may have been dropped.
pub fn manifest_of(origin: &Origin) -> Result<Rc<Manifest>> {
    let fingerprint = origin.fingerprint();
    if let Some(known) = MANIFESTS.with(|manifests| manifests.borrow_mut().get(&fingerprint)) {
        return Ok(known);
    }
    let manifest = find_manifest(origin)?.ok_or_else(|| {
        let (model, version) = (quoted(origin.model()), origin.version());
        let message = format!(
            "version {version} of model {model}, with fingerprint {fingerprint}, is unknown here"
        );
        Error::new(Code::ERRCODE_UNDEFINED_OBJECT, message).with_hint(
            "The opinion was made in another database. Import its model, or score again.",
        )
    })?;
    MANIFESTS.with(|manifests| manifests.borrow_mut().put(fingerprint, Rc::clone(&manifest)));
    Ok(manifest)
}

fn find_manifest(origin: &Origin) -> Result<Option<Rc<Manifest>>> {
    let fingerprint = origin.fingerprint();
    if origin.model() == built_in::NAME {
        let mut installed = built_in::versions()?.into_iter();
        if let Some(version) = installed.find(|found| found.origin.fingerprint() == fingerprint) {
            return Ok(Some(Rc::clone(&version.manifest)));
        }
    }
    let mut texts = select(
        "SELECT manifest FROM enn.version_entry WHERE fingerprint = $1 LIMIT 1",
        &[&fingerprint.to_string()],
        |row| row.get::<String>(0),
    )?;
    let Some(json) = texts.pop() else { return Ok(None) };
    if Fingerprint::of(json.as_bytes()) != fingerprint {
        let message = format!("the manifest of model {} was altered", quoted(origin.model()));
        return Err(Error::new(Code::ERRCODE_DATA_CORRUPTED, message));
    }
    Ok(Some(Rc::new(Manifest::from_json(&json)?)))
}

pub(super) fn no_such_model(model: &str) -> Error {
    Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("model {} does not exist", quoted(model)))
        .with_hint("The view enn.models lists the models.")
}

pub(super) fn no_such_version(model: &str, version: i32) -> Error {
    let message = format!("model {} has no version {version}", quoted(model));
    Error::new(Code::ERRCODE_UNDEFINED_OBJECT, message)
        .with_hint("The view enn.versions lists the versions that were not dropped.")
}

fn absent(model: &str, version: Option<i32>) -> Result<Error> {
    let live = "SELECT FROM enn.version_entry WHERE model = $1 AND dropped_at IS NULL LIMIT 1";
    if model != built_in::NAME && select(live, &[&model], |_| Ok(()))?.is_empty() {
        return Ok(no_such_model(model));
    }
    let undeployed = || {
        let message = format!("model {} has no deployed version", quoted(model));
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Name a version, or deploy one with enn_deploy.")
    };
    Ok(version.map_or_else(undeployed, |version| no_such_version(model, version)))
}
