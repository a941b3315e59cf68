//! Changes to one model, which its row's lock puts in order.

use std::rc::Rc;

use serde_json::Value;

use super::lookup::{no_such_model, no_such_version, read_origin};
use super::{Version, access, built_in, cache, change, execute, files, owner, registry, watcher};
use crate::model::{Manifest, Store};
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::{Code, Error, Result};
use crate::pg::rights;
use crate::pg::server::{session, snapshot};
use crate::support::error::quoted;

/// A model that the caller owns, locked until the transaction ends.
pub struct Model {
    name: String,
}

pub struct NewVersion<'a> {
    pub manifest: &'a Manifest,
    /// This is read only for files that the catalog lacks. It can be another [`Version`].
    pub files: &'a dyn Store,
    /// A few words on where the version came from.
    pub source: &'a str,
    pub metrics: Value,
    pub options: Value,
    /// Whether everyone may read all that it learned from: see [`super::everyone_may_read`].
    pub is_from_public_rows: bool,
}

/// The deployed version, then those that rollbacks would return to.
struct History(Vec<i32>);

impl Model {
    /// Checks that [`Self::claim`] would succeed now. It locks nothing, so it can precede long
    /// work.
    pub fn check_claim(name: &str) -> Result<()> {
        rights::require_trainer()?;
        Origin::new(name.to_owned(), 1, Fingerprint([0; 8]))?;
        Self::check_name(name).map(drop)
    }

    /// Checks that the name is the caller's or is free, and says whether it is free.
    fn check_name(name: &str) -> Result<bool> {
        match owner::latest(name)? {
            Some(owner) => owner.require(name).map(|()| false),
            None if registry::is_reserved(name) => Err(built_in::cannot_be_changed(name)),
            None => Ok(true),
        }
    }

    /// Locks a model so that a version can be added. A name that has no version left goes to the
    /// caller.
    pub fn claim(name: &str) -> Result<Self> {
        Self::check_claim(name)?;
        watcher::wake_for_model()?;
        let model = Self { name: name.to_owned() };
        let user = session::user_name();
        change(
            "INSERT INTO enn.model_entry VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET name = $1",
            &[&name, &user],
        )?;
        if Self::check_name(name)? {
            model.set_owner(&user)?;
        }
        Ok(model)
    }

    pub fn existing(name: &str) -> Result<Self> {
        watcher::wake_for_model()?;
        // An update, so that a transaction with an older snapshot fails instead of acting on it.
        change("UPDATE enn.model_entry SET name = name WHERE name = $1", &[&name])?;
        let absent = || match registry::is_reserved(name) {
            true => built_in::cannot_be_changed(name),
            false => no_such_model(name),
        };
        owner::latest(name)?.ok_or_else(absent)?.require(name)?;
        Ok(Self { name: name.to_owned() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn set_owner(&self, owner: &str) -> Result<()> {
        change("UPDATE enn.model_entry SET owner = $2 WHERE name = $1", &[&self.name, &owner])
            .map(drop)
    }

    /// Lends the version that is deployed now, whatever the calling statement saw.
    pub fn with_deployed<T>(
        &self,
        work: impl FnOnce(Option<Rc<Version>>) -> Result<T>,
    ) -> Result<T> {
        snapshot::refreshed(|| work(Version::find_in_catalog(&self.name, None)?))
    }

    /// Stores a new version without deploying it, and returns its number.
    pub fn add(&self, new: NewVersion) -> Result<i32> {
        access::admit_version(&self.name, self.live()?.is_empty(), new.is_from_public_rows)?;
        let manifest = new.manifest;
        for (&kind, file) in &manifest.files {
            files::keep(file, || manifest.read(kind, new.files))?;
        }
        let json = manifest.to_json();
        let hashes: Vec<_> = manifest.files.values().map(|file| file.sha256.to_string()).collect();
        let numbers = execute(
            "WITH added AS (
                 INSERT INTO enn.version_entry (model, version, fingerprint, manifest, labels,
                     positive_label, source, metrics, options, created_by, is_from_public_rows)
                 SELECT $1, coalesce(max(version), 0) + 1, $2, $3, $4, $5, $6, $7::jsonb, $8::jsonb, $9, $11
                 FROM enn.version_entry WHERE model = $1
                 RETURNING version)
             INSERT INTO enn.version_file SELECT DISTINCT $1, version, unnest($10) FROM added
             RETURNING version",
            &[
                &self.name,
                &Fingerprint::of(json.as_bytes()).to_string(),
                &json,
                &manifest.labels.to_vec(),
                &manifest.positive_label(),
                &new.source,
                &new.metrics.to_string(),
                &new.options.to_string(),
                &session::user_name(),
                &hashes,
                &new.is_from_public_rows,
            ],
            |row| row.get(0),
        )?;
        numbers.first().copied().ok_or_else(|| Error::internal("a model has no files"))
    }

    pub fn deploy(&self, version: i32) -> Result<()> {
        self.require_live(version)?;
        let History(mut history) = self.history()?;
        history.retain(|&earlier| earlier != version);
        history.insert(0, version);
        self.record(History(history))
    }

    /// Undoes the last deployment, and returns the version that is deployed afterwards.
    pub fn roll_back(&self) -> Result<i32> {
        let History(history) = self.history()?;
        let [_, previous, ..] = history[..] else {
            return Err(no_earlier_version(&self.name));
        };
        self.record(History(history[1..].to_vec()))?;
        Ok(previous)
    }

    pub fn drop_version(&self, version: i32) -> Result<()> {
        self.require_live(version)?;
        if self.history()?.0.first() == Some(&version) {
            let message = format!("version {version} of model {} is deployed", quoted(&self.name));
            return Err(Error::new(Code::ERRCODE_OBJECT_IN_USE, message)
                .with_hint("Deploy another version first, or drop the whole model."));
        }
        self.drop_versions(vec![version])
    }

    pub fn drop_all(&self) -> Result<()> {
        self.record(History(Vec::new()))?;
        self.drop_versions(self.live()?)
    }

    /// Drops all but `keep` versions. The deployed version and the newest always stay. Next is the
    /// one that a rollback would return to, so that a run of rejected versions does not push it
    /// out. The rest stay in order of age.
    pub fn prune(&self, keep: usize) -> Result<()> {
        let (History(history), mut versions) = (self.history()?, self.live()?);
        let (deployed, fallback, newest) =
            (history.first(), history.get(1), versions.first().copied());
        let is_vital = |version: &i32| Some(version) == deployed || Some(*version) == newest;
        versions.sort_by_key(|version| (!is_vital(version), Some(version) != fallback));
        self.drop_versions(versions.into_iter().skip(keep).filter(|v| !is_vital(v)).collect())
    }

    /// Lists the versions that have not been dropped, the newest first.
    fn live(&self) -> Result<Vec<i32>> {
        execute(
            "SELECT version FROM enn.version_entry WHERE model = $1 AND dropped_at IS NULL
             ORDER BY version DESC",
            &[&self.name],
            |row| row.get(0),
        )
    }

    fn require_live(&self, version: i32) -> Result<()> {
        self.live()?
            .contains(&version)
            .then_some(())
            .ok_or_else(|| no_such_version(&self.name, version))
    }

    fn history(&self) -> Result<History> {
        let versions = execute(
            "SELECT h.version
             FROM (SELECT version || fallbacks AS versions FROM enn.deployment WHERE model = $1
                   ORDER BY step DESC LIMIT 1) AS last,
                  unnest(last.versions) WITH ORDINALITY AS h (version, age)
             JOIN enn.version_entry AS v ON (v.model, v.version) = ($1, h.version)
             WHERE v.dropped_at IS NULL ORDER BY h.age",
            &[&self.name],
            |row| row.get(0),
        );
        versions.map(History)
    }

    fn record(&self, History(history): History) -> Result<()> {
        change(
            "INSERT INTO enn.deployment (model, step, version, fallbacks, deployed_by)
             SELECT $1, coalesce(max(step), 0) + 1, $2[1], $2[2:], $3
             FROM enn.deployment WHERE model = $1",
            &[&self.name, &history, &session::user_name()],
        )
        .map(drop)
    }

    fn drop_versions(&self, versions: Vec<i32>) -> Result<()> {
        let dropped = execute(
            "WITH released AS (DELETE FROM enn.version_file WHERE model = $1 AND version = ANY ($2))
             UPDATE enn.version_entry SET dropped_at = clock_timestamp(), training_record = NULL
             WHERE model = $1 AND version = ANY ($2) RETURNING model, version, fingerprint",
            &[&self.name, &versions],
            read_origin,
        )?;
        files::delete_unused()?;
        snapshot::refreshed(|| cache::remove(&dropped))
    }
}

pub(super) fn no_earlier_version(model: &str) -> Error {
    let message = format!("model {} has no earlier deployed version", quoted(model));
    Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .with_hint("Choose a version from enn.versions, and call enn_deploy.")
}
