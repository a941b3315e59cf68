//! From a name, a fingerprint or an opinion to a version.

use std::collections::HashMap;
use std::rc::Rc;

use pgrx::pg_sys::Oid;

use super::version::{Location, Version};
use super::{built_in, has_live_version, owner, registry, require_updated, select, watcher};
use crate::model::Manifest;
use crate::opinion::{Fingerprint, Origin, Question};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::local::backend_local;
use crate::pg::server::session;
use crate::pg::server::snapshot::View;
use crate::pg::server::spi::Row;
use crate::pg::server::text::Bounded;
use crate::pg::settings;
use crate::support::error::quoted;

/// Each of the maps below starts again when it reaches its limit.
const MAX_ASKED: usize = 1024;
const MAX_RESOLVED: usize = 256;
const MAX_MANIFEST_BYTES: usize = 16 << 20;

/// A model's name, a version unless the deployed one is meant, and the role that asks.
type Request = (String, Option<i32>, Oid);

backend_local! {
    /// What was resolved under the latest view, so that a statement asks the catalog once.
    static RESOLVED: (Option<View>, HashMap<Request, Rc<Version>>);
}

backend_local! {
    /// Parsed manifests, and the total length of their texts. A fingerprint names one content for
    /// ever, so none goes stale.
    static MANIFESTS: (HashMap<Fingerprint, Rc<Manifest>>, usize);
}

backend_local! {
    /// The manifests of models of themes, as they are for one question.
    static ASKED: HashMap<(Fingerprint, Question), Rc<Manifest>>;
}

impl Version {
    /// Finds a version that the caller may use. Every use of a model by its name comes through here.
    ///
    /// By default the model is `enn.model`, and the version is the one that is deployed in the
    /// calling statement's snapshot.
    pub fn resolve(model: Option<&str>, version: Option<i32>) -> Result<Rc<Self>> {
        let view = Some(View::current());
        let request = (model.map_or_else(settings::model, str::to_owned), version, session::user());
        let known = RESOLVED.with(|resolved| {
            let (resolved_under, versions) = &mut *resolved.borrow_mut();
            if std::mem::replace(resolved_under, view) != view || versions.len() > MAX_RESOLVED {
                versions.clear();
            }
            versions.get(&request).cloned()
        });
        if let Some(known) = known {
            return Ok(known);
        }
        let found = Self::existing(&request.0, version)?;
        found.require_use()?;
        watcher::resume()?;
        RESOLVED.with(|resolved| resolved.borrow_mut().1.insert(request, Rc::clone(&found)));
        Ok(found)
    }

    /// Does what [`Self::resolve`] does, for a caller who will get a copy of the weights. Those can
    /// reveal their training rows, so the caller must own the model in the snapshot that has the
    /// version. In a later one it may have been dropped, and its name may be anybody's.
    pub fn resolve_owned(model: Option<&str>, version: Option<i32>) -> Result<Rc<Self>> {
        require_updated()?;
        let found = Self::existing(&model.map_or_else(settings::model, str::to_owned), version)?;
        if !found.is_built_in() {
            let model = found.origin.model();
            owner::in_this_snapshot(model)?.ok_or_else(|| no_such_model(model))?.require(model)?;
        }
        Ok(found)
    }

    fn existing(model: &str, version: Option<i32>) -> Result<Rc<Self>> {
        let found = Self::find(model, version)?.map_or_else(|| Err(absent(model, version)?), Ok)?;
        found.require_installed().map(|()| found)
    }

    /// Finds a version without asking whether the caller may use it.
    pub fn find(model: &str, version: Option<i32>) -> Result<Option<Rc<Self>>> {
        if built_in::is_meant_by(model)? {
            return built_in::find(model, version);
        }
        Self::find_in_catalog(model, version)
    }

    pub(super) fn find_in_catalog(model: &str, version: Option<i32>) -> Result<Option<Rc<Self>>> {
        Self::in_catalog(select(
            "SELECT model, version, fingerprint FROM enn.version_entry
             WHERE model = $1 AND dropped_at IS NULL AND version = coalesce($2,
                 (SELECT version FROM enn.deployment WHERE model = $1 ORDER BY step DESC LIMIT 1))",
            &[&model, &version],
            read_origin,
        )?)
    }

    /// Finds the built-in version that has this fingerprint.
    pub fn installed(fingerprint: Fingerprint) -> Result<Option<Rc<Self>>> {
        Ok(built_in::versions()?.into_iter().find(|it| it.origin.fingerprint() == fingerprint))
    }

    /// A version in the catalog that has this fingerprint, and is not dropped.
    pub fn stored(fingerprint: Fingerprint) -> Result<Option<Rc<Self>>> {
        Self::in_catalog(select(
            "SELECT model, version, fingerprint FROM enn.version_entry
             WHERE fingerprint = $1 AND dropped_at IS NULL LIMIT 1",
            &[&fingerprint.to_string()],
            read_origin,
        )?)
    }

    fn in_catalog(mut origins: Vec<Origin>) -> Result<Option<Rc<Self>>> {
        let Some(origin) = origins.pop() else { return Ok(None) };
        let manifest = manifest_of(&origin)?;
        Ok(Some(Self::new(origin, manifest, Location::Catalog)))
    }
}

pub(super) fn read_origin(row: &Row) -> Result<Origin> {
    Ok(Origin::new(row.get(0)?, row.get(1)?, row.get::<String>(2)?.try_into()?)?)
}

/// The manifest of the version that made an opinion, though that version may have been dropped.
pub fn manifest_of(origin: &Origin) -> Result<Rc<Manifest>> {
    let Some(question) = origin.question() else { return whole_manifest(origin) };
    let key = (origin.fingerprint(), question.clone());
    if let Some(known) = ASKED.with(|all| all.borrow().get(&key).cloned()) {
        return Ok(known);
    }
    let asked = Rc::new(whole_manifest(origin)?.asked(question)?);
    ASKED.with(|all| {
        if all.borrow().len() >= MAX_ASKED {
            all.take();
        }
        all.borrow_mut().insert(key, Rc::clone(&asked));
    });
    Ok(asked)
}

fn whole_manifest(origin: &Origin) -> Result<Rc<Manifest>> {
    let fingerprint = origin.fingerprint();
    if let Some(known) = MANIFESTS.with(|all| all.borrow().0.get(&fingerprint).cloned()) {
        return Ok(known);
    }
    let (manifest, bytes) = find_manifest(origin)?.ok_or_else(|| {
        let (model, version) = (quoted(origin.model()), origin.version());
        let message = format!(
            "version {version} of model {model}, with fingerprint {fingerprint}, is unknown here"
        );
        Error::new(Code::ERRCODE_UNDEFINED_OBJECT, message).with_hint(
            "The opinion was made in another database. Import its model, or score again.",
        )
    })?;
    MANIFESTS.with(|all| {
        if all.borrow().1 > MAX_MANIFEST_BYTES {
            all.take();
        }
        let (manifests, total_bytes) = &mut *all.borrow_mut();
        manifests.insert(fingerprint, Rc::clone(&manifest));
        *total_bytes += bytes;
    });
    Ok(manifest)
}

/// Finds a manifest and the length of its text. A built-in one counts as 0, since it is in memory
/// anyway.
fn find_manifest(origin: &Origin) -> Result<Option<(Rc<Manifest>, usize)>> {
    let fingerprint = origin.fingerprint();
    if registry::is_reserved(origin.model())
        && let Some(version) = Version::installed(fingerprint)?
    {
        return Ok(Some((Rc::clone(&version.manifest), 0)));
    }
    let mut texts = select(
        "SELECT manifest FROM enn.version_entry WHERE fingerprint = $1 LIMIT 1",
        &[&fingerprint.to_string()],
        |row| row.get::<Bounded<{ Manifest::MAX_BYTES }>>(0),
    )?;
    let Some(Bounded(json)) = texts.pop() else { return Ok(None) };
    if Fingerprint::of(json.as_bytes()) != fingerprint {
        let message = format!("the manifest of model {} was altered", quoted(origin.model()));
        return Err(Error::new(Code::ERRCODE_DATA_CORRUPTED, message));
    }
    Ok(Some((Rc::new(Manifest::from_json(&json)?), json.len())))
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
    if !registry::is_reserved(model) && !has_live_version(model)? {
        return Ok(no_such_model(model));
    }
    let undeployed = || {
        let message = format!("model {} has no deployed version", quoted(model));
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Name a version, or deploy one with enn_deploy.")
    };
    Ok(version.map_or_else(undeployed, |version| no_such_version(model, version)))
}
