//! The time between new files and `ALTER EXTENSION pg_enn UPDATE`.
//!
//! Scoring and the functions of stored values go on, since users' inserts depend on them. Whatever
//! reads a user's table, or changes or lists the catalog, asks for the update.

use super::select;
use crate::pg::error::{Code, Error, Result};

/// The release whose SQL objects a database has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// Release 0.1.0, which has no choice of a built-in version.
    First,
    /// Release 0.2.0, which lets everyone use every model.
    Second,
    Current,
}

impl Release {
    pub fn of_this_database() -> Result<Self> {
        let sql = "SELECT extversion FROM pg_extension WHERE extname = 'pg_enn'";
        Ok(match select(sql, &[], |row| row.get::<String>(0))?.pop().as_deref() {
            Some("0.1.0") => Self::First,
            Some("0.2.0") => Self::Second,
            _ => Self::Current,
        })
    }
}

pub fn require_updated() -> Result<()> {
    if Release::of_this_database()? == Release::Current {
        return Ok(());
    }
    let message = concat!(
        "this database needs ALTER EXTENSION pg_enn UPDATE, since the installed files are of ",
        "release ",
        env!("CARGO_PKG_VERSION")
    );
    Err(Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .with_hint("The extension's owner can run it. Scoring goes on until then."))
}
