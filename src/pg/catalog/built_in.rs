//! The model that belongs to the installed files: one numbered folder for each released version.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use super::version::{Location, Version};
use crate::error::quoted;
use crate::model::{Folder, Manifest};
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::call::export;
use crate::pg::server::local::backend_local;
use crate::pg::server::rows::Table;
use crate::pg::server::session;

pub const NAME: &str = "sentiment";

backend_local! {
    static INSTALLED: Vec<Rc<Version>>;
}

/// Lists the installed versions, the oldest first.
pub fn versions() -> Result<Vec<Rc<Version>>> {
    if INSTALLED.with(|installed| installed.borrow().is_empty()) {
        let found = read_installed().map_err(|error| {
            Error::from(error)
                .with_hint("The built-in model is installed with pg_enn: install it again.")
        })?;
        INSTALLED.with(|installed| installed.replace(found));
    }
    Ok(INSTALLED.with(|installed| installed.borrow().clone()))
}

fn root() -> PathBuf {
    session::share_folder().join("pg_enn").join(NAME)
}

fn read_installed() -> crate::Result<Vec<Rc<Version>>> {
    let root = root();
    let entries = fs::read_dir(&root).map_err(crate::Error::io("read", &root))?;
    let mut numbers: Vec<i32> =
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    let read = |number: i32| {
        let folder = root.join(number.to_string());
        let path = folder.join("manifest.json");
        let json = fs::read_to_string(&path).map_err(crate::Error::io("read", &path))?;
        Ok(Rc::new(Version {
            origin: Origin::new(NAME.to_owned(), number, Fingerprint::of(json.as_bytes()))?,
            manifest: Rc::new(Manifest::from_json(&json)?),
            location: Location::Installed(Folder(folder)),
        }))
    };
    numbers.into_iter().map(read).collect()
}

/// The folder of the backbone that training uses by default.
pub fn installed_encoder() -> Result<PathBuf> {
    let newest = versions()?.last().map_or(1, |version| version.origin.version());
    Ok(root().join(newest.to_string()))
}

pub fn refuse_change(model: &str) -> Result<()> {
    if model != NAME {
        return Ok(());
    }
    let message = format!("model {} is built in, and cannot be changed", quoted(NAME));
    Err(Error::new(Code::ERRCODE_RESERVED_NAME, message)
        .with_hint("Use another name, and set enn.model to make that model the default."))
}

export!(enn_built_in_versions);

type Description = (&'static str, i32, String, Vec<String>, Option<String>, i64);

fn enn_built_in_versions() -> Result<Table<Description>> {
    let describe = |version: Rc<Version>| {
        let Version { origin, manifest, .. } = &*version;
        let positive = manifest.positive.map(|class| manifest.labels[class].clone());
        let bytes = manifest.files.values().map(|file| file.bytes as i64).sum();
        (
            NAME,
            origin.version(),
            origin.fingerprint().to_string(),
            manifest.labels.to_vec(),
            positive,
            bytes,
        )
    };
    Ok(Table(versions()?.into_iter().map(describe).collect()))
}
