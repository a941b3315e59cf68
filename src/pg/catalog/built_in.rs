//! The versions that the registry lists, and their files.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use super::registry::{self, ENTRIES, Entry};
use super::version::{Location, Version};
use super::{deployment, has_live_version, require_updated};
use crate::model::{FileRef, Folder, Manifest, Store};
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::export;
use crate::pg::server::local::backend_local;
use crate::pg::server::rows::Table;
use crate::pg::server::session;
use crate::support::error::quoted;

backend_local! {
    static VERSIONS: Vec<Rc<Version>>;
}

/// Whether the name stands for a built-in model in this database, where a user's may hide it.
pub fn is_meant_by(model: &str) -> Result<bool> {
    Ok(registry::is_reserved(model) && !has_live_version(model)?)
}

/// Lists the versions, in the order of the registry.
pub fn versions() -> Result<Vec<Rc<Version>>> {
    if VERSIONS.with(|versions| versions.borrow().is_empty()) {
        let found = ENTRIES.iter().map(read_version).collect::<crate::Result<_>>();
        let found = found.map_err(|error| {
            Error::from(error)
                .with_hint("The built-in models are installed with pg_enn: install it again.")
        })?;
        VERSIONS.with(|versions| versions.replace(found));
    }
    Ok(VERSIONS.with(|versions| versions.borrow().clone()))
}

/// Finds a version of a built-in model, by default the one that this database deploys.
pub fn find(model: &str, version: Option<i32>) -> Result<Option<Rc<Version>>> {
    let number = if version.is_some() { version } else { deployment::deployed(model)? };
    let is_wanted =
        |it: &Rc<Version>| it.origin.model() == model && Some(it.origin.version()) == number;
    Ok(versions()?.into_iter().find(is_wanted))
}

fn path_of(entry: &Entry) -> PathBuf {
    session::installation_folder().join("pg_enn").join(entry.folder)
}

fn read_version(entry: &'static Entry) -> crate::Result<Rc<Version>> {
    let path = path_of(entry).join("manifest.json");
    let json = fs::read_to_string(&path).map_err(crate::Error::io("read", &path))?;
    let fingerprint = Fingerprint::of(json.as_bytes());
    let origin = Origin::new(entry.model.to_owned(), entry.version, fingerprint)?;
    Ok(Version::new(origin, Rc::new(Manifest::from_json(&json)?), Location::BuiltIn(entry)))
}

/// Reads a file of the package, from the folder of the first version that has it.
pub fn read_file(file: &FileRef) -> Result<Vec<u8>> {
    let found = versions()?.into_iter().zip(ENTRIES).find_map(|(version, entry)| {
        let (&kind, _) = version.manifest.files.iter().find(|(_, it)| *it == file)?;
        Some((Folder(path_of(entry)), kind))
    });
    let (folder, kind) =
        found.ok_or_else(|| Error::internal("a file is of no built-in version"))?;
    Ok(folder.read(kind, file)?)
}

/// The folder of the backbone that training uses by default.
pub fn installed_encoder() -> PathBuf {
    path_of(&ENTRIES[0])
}

pub fn cannot_be_changed(model: &str) -> Error {
    let message = format!("model {} is built in, and cannot be changed", quoted(model));
    Error::new(Code::ERRCODE_RESERVED_NAME, message)
        .with_hint("Use another name, and set enn.model to make that model the default.")
}

export!(enn_built_in_versions);

type Description = (String, i32, String, Vec<String>, Option<String>, i64);

fn enn_built_in_versions() -> Result<Table<Description>> {
    require_updated()?;
    let mut rows = Vec::new();
    for version in versions()? {
        let Version { origin, manifest, .. } = &*version;
        if has_live_version(origin.model())? {
            continue;
        }
        rows.push((
            origin.model().to_owned(),
            origin.version(),
            origin.fingerprint().to_string(),
            manifest.labels.to_vec(),
            manifest.positive_label().cloned(),
            manifest.files.values().map(|file| file.bytes as i64).sum(),
        ));
    }
    Ok(Table(rows))
}
