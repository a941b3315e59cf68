//! The models that belong to the installed files, and which version of `sentiment` a database uses.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use super::release::Release;
use super::version::{Location, Version};
use super::{change, execute, has_live_version, require_updated, select};
use crate::model::{FileRef, Folder, Manifest, ModelFile, Store};
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::{Code, Error, Result};
use crate::pg::rights;
use crate::pg::server::call::export;
use crate::pg::server::local::backend_local;
use crate::pg::server::rows::Table;
use crate::pg::server::session;
use crate::support::error::quoted;

pub const SENTIMENT: &str = "sentiment";

/// No new model can have one of these names. One that had such a name before it was reserved keeps
/// it, and hides the built-in model.
const RESERVED: [&str; 9] = [
    SENTIMENT,
    "sentiment_fast",
    "sentiment_multilingual",
    "stars",
    "stars_fast",
    "stars_multilingual",
    "themes",
    "themes_fast",
    "themes_multilingual",
];

/// Each version's model, number and folder. A file that several versions have is installed only with
/// the first of them. The library of 0.1.0 deploys the newest version that it finds in `sentiment/`,
/// so no later one goes there.
const INSTALLED: [(&str, i32, &str); 3] = [
    (SENTIMENT, 1, "sentiment/1"),
    ("sentiment_fast", 1, "built_in/sentiment_fast"),
    (SENTIMENT, 2, "built_in/sentiment_2"),
];

const DEPLOYED: &str =
    "SELECT version FROM enn.sentiment_deployment ORDER BY step DESC, version LIMIT 1";

backend_local! {
    static VERSIONS: Vec<Rc<Version>>;
}

pub fn has_name(model: &str) -> bool {
    INSTALLED.iter().any(|&(name, ..)| name == model)
}

pub fn is_reserved(model: &str) -> bool {
    RESERVED.contains(&model)
}

/// Lists the installed versions, the oldest first.
pub fn versions() -> Result<Vec<Rc<Version>>> {
    if VERSIONS.with(|versions| versions.borrow().is_empty()) {
        let found = INSTALLED.into_iter().map(read_version).collect::<crate::Result<_>>();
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
    let number = match version {
        Some(number) => number,
        None if model == SENTIMENT && Release::of_this_database()? != Release::First => {
            select(DEPLOYED, &[], |row| row.get(0))?.pop().unwrap_or(1)
        }
        None => 1,
    };
    let is_wanted = |it: &Rc<Version>| (it.origin.model(), it.origin.version()) == (model, number);
    Ok(versions()?.into_iter().find(is_wanted))
}

fn path_of(folder: &str) -> PathBuf {
    session::installation_folder().join("pg_enn").join(folder)
}

fn read_version((model, number, folder): (&str, i32, &str)) -> crate::Result<Rc<Version>> {
    let path = path_of(folder).join("manifest.json");
    let json = fs::read_to_string(&path).map_err(crate::Error::io("read", &path))?;
    Ok(Rc::new(Version {
        origin: Origin::new(model.to_owned(), number, Fingerprint::of(json.as_bytes()))?,
        manifest: Rc::new(Manifest::from_json(&json)?),
        location: Location::Installed,
    }))
}

/// Reads a file of a built-in version, from the folder of the first version that has it.
pub fn read_file(file: &FileRef) -> Result<Vec<u8>> {
    let place =
        |(version, (.., folder)): (Rc<Version>, (_, _, &str))| -> Option<(Folder, ModelFile)> {
            let (&kind, _) = version.manifest.files.iter().find(|(_, it)| *it == file)?;
            Some((Folder(path_of(folder)), kind))
        };
    let found = versions()?.into_iter().zip(INSTALLED).find_map(place);
    let (folder, kind) =
        found.ok_or_else(|| Error::internal("a file is of no built-in version"))?;
    Ok(folder.read(kind, file)?)
}

/// The folder of the backbone that training uses by default.
pub fn installed_encoder() -> PathBuf {
    path_of(INSTALLED[0].2)
}

pub fn cannot_be_changed(model: &str) -> Error {
    let message = format!("model {} is built in, and cannot be changed", quoted(model));
    Error::new(Code::ERRCODE_RESERVED_NAME, message)
        .with_hint("Use another name, and set enn.model to make that model the default.")
}

/// The choice of a version of `sentiment`, locked until the transaction ends.
pub struct Deployment(());

impl Deployment {
    pub fn lock() -> Result<Self> {
        rights::require_role("pg_database_owner", "deploy a version of the built-in model")?;
        super::watcher::wake_for_model()?;
        // An update, so that a transaction with an older snapshot fails instead of acting on it.
        change("UPDATE enn.sentiment_deployment SET step = step", &[])?;
        Ok(Self(()))
    }

    pub fn deploy(&self, version: &Version) -> Result<()> {
        let add = format!(
            "INSERT INTO enn.sentiment_deployment SELECT coalesce(max(step), 0) + 1, $1
             FROM enn.sentiment_deployment HAVING $1 IS DISTINCT FROM ({DEPLOYED})"
        );
        change(&add, &[&version.origin.version()]).map(drop)
    }

    /// Undoes the last deployment, if there was one, and gives the version that is deployed then.
    pub fn roll_back(&self) -> Result<Option<i32>> {
        let undo = "DELETE FROM enn.sentiment_deployment
                    WHERE step > 0 AND step = (SELECT max(step) FROM enn.sentiment_deployment)
                    RETURNING true";
        if change(undo, &[])? == 0 {
            return Ok(None);
        }
        Ok(execute(DEPLOYED, &[], |row| row.get(0))?.pop())
    }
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
