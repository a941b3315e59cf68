//! Which version of each built-in model a database uses.
//!
//! The table has a row for each choice of the database's owner, and at step 0 the [`Edition`] that the
//! database started with. Its name is that of release 0.2.0, whose dumps fill it.

use super::registry::{self, DEFAULT_MODEL, Edition};
use super::release::Release;
use super::{change, execute, select, watcher};
use crate::pg::error::Result;
use crate::pg::rights;
use crate::pg::server::call::export;
use crate::pg::server::spi::Row;

/// Until its update, a database of 0.2.0 has no column for the model.
const LAST_STEP: &str = "SELECT step, version FROM enn.sentiment_deployment AS d
                         WHERE step = 0 OR coalesce(to_jsonb(d) ->> 'model', $2) = $1
                         ORDER BY step DESC, version LIMIT 1";

enum Step {
    Start(Edition),
    Choice(i32),
}

impl Step {
    fn read(row: &Row) -> Result<Self> {
        let number = row.get(1)?;
        Ok(if row.get::<i32>(0)? == 0 { Self::Start(number) } else { Self::Choice(number) })
    }

    fn version(step: Option<Self>, model: &str) -> Option<i32> {
        match step.unwrap_or(Self::Start(1)) {
            Self::Start(edition) => registry::starting_version(model, edition),
            Self::Choice(version) => Some(version),
        }
    }
}

fn default_model() -> String {
    DEFAULT_MODEL.to_string_lossy().into_owned()
}

/// Gives the version that is deployed in the calling statement's snapshot.
pub fn deployed(model: &str) -> Result<Option<i32>> {
    let step = match Release::of_this_database()? {
        Release::First => None,
        _ => select(LAST_STEP, &[&model, &default_model()], Step::read)?.pop(),
    };
    Ok(Step::version(step, model))
}

export!(enn_built_in_deployment);

fn enn_built_in_deployment(model: String) -> Result<Option<i32>> {
    deployed(&model)
}

/// The choice of a built-in model's version, locked until the transaction ends.
pub struct Deployment<'a>(&'a str);

impl<'a> Deployment<'a> {
    pub fn lock(model: &'a str) -> Result<Self> {
        rights::require_role("pg_database_owner", "deploy a version of a built-in model")?;
        watcher::wake_for_model()?;
        // An update, so that a transaction with an older snapshot fails instead of acting on it.
        change("UPDATE enn.sentiment_deployment SET step = step", &[])?;
        Ok(Self(model))
    }

    fn current(&self) -> Result<Option<i32>> {
        let step = execute(LAST_STEP, &[&self.0, &default_model()], Step::read)?.pop();
        Ok(Step::version(step, self.0))
    }

    pub fn deploy(&self, version: i32) -> Result<()> {
        if self.current()? == Some(version) {
            return Ok(());
        }
        let add = "INSERT INTO enn.sentiment_deployment (step, version, model)
                   SELECT coalesce(max(step), 0) + 1, $1, $2 FROM enn.sentiment_deployment";
        change(add, &[&version, &self.0]).map(drop)
    }

    /// Undoes the last deployment, if there was one, and gives the version that is deployed then.
    pub fn roll_back(&self) -> Result<Option<i32>> {
        let undo = "DELETE FROM enn.sentiment_deployment
                    WHERE step > 0 AND model = $1
                      AND step = (SELECT max(step) FROM enn.sentiment_deployment WHERE model = $1)
                    RETURNING true";
        if change(undo, &[&self.0])? == 0 { Ok(None) } else { self.current() }
    }
}
