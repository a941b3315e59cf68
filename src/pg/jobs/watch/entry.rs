//! A watch's row in the catalog.

use std::rc::Rc;

use pgrx::pg_sys::Oid;

use super::column::{self, Column};
use crate::pg::catalog::{self, Version};
use crate::pg::error::{Code, Error, Result};
use crate::pg::jobs::target::FAMILY;
use crate::pg::server::{report, session, snapshot, spi};
use crate::support::error::quoted;

const MAX_ERROR_CHARS: usize = 1000;

const SELECT: &str = "SELECT name, target::oid, model, role::text, renewed_for, last_error
                      FROM enn.watch_entry JOIN pg_class ON oid = target::oid";

pub struct Entry {
    pub name: String,
    pub table: Oid,
    pub model: String,
    /// The name of the role that asked. It is empty if the role was dropped.
    role: String,
    /// The stamp that every opinion of the column is known to have.
    pub renewed_for: Option<String>,
    pub last_error: Option<String>,
}

impl Entry {
    pub fn all() -> Result<Vec<Self>> {
        catalog::execute(SELECT, &[], Self::read)
    }

    pub fn named(name: &str) -> Result<Option<Self>> {
        Ok(catalog::select(&format!("{SELECT} WHERE name = $1"), &[&name], Self::read)?.pop())
    }

    fn read(row: &spi::Row) -> Result<Self> {
        Ok(Self {
            name: row.get(0)?,
            table: row.get(1)?,
            model: row.get(2)?,
            role: row.get(3)?,
            renewed_for: row.optional(4)?,
            last_error: row.optional(5)?,
        })
    }

    /// Records a watch as the current role's, and forgets those whose table was dropped.
    pub fn put(name: &str, table: Oid, opinion_column: &str, model: &str) -> Result<()> {
        let clear = "DELETE FROM enn.watch_entry
                     WHERE name = $1 OR NOT EXISTS (SELECT FROM pg_class WHERE oid = target::oid)";
        catalog::change(clear, &[&name])?;
        catalog::change(
            "INSERT INTO enn.watch_entry (name, target, opinion_column, model, role)
             VALUES ($1, $2::enn.table_reference, $3, $4, $5::enn.role_reference)",
            &[&name, &table, &opinion_column, &model, &session::user_name()],
        )
        .map(drop)
    }

    /// The deployed version, if the role that asked could still ask for this watch.
    pub fn version(&self, column: &Column) -> Result<Rc<Version>> {
        let role = session::role_named(&self.role).ok_or_else(|| {
            let role =
                if self.role.is_empty() { "that asked".to_owned() } else { quoted(&self.role) };
            let message = format!("the role {role} does not exist: call enn_watch again");
            Error::new(Code::ERRCODE_UNDEFINED_OBJECT, message)
        })?;
        session::as_role(role, || {
            column::require_owner(self.table, &column.target.name)?;
            snapshot::refreshed(|| Version::resolve(Some(&self.model), None))
        })
    }

    pub fn set_renewed_for(&self, stamp: Option<&str>) -> Result<()> {
        match self.renewed_for.as_deref() == stamp {
            true => Ok(()),
            false => self.update("renewed_for = $2", stamp),
        }
    }

    pub fn set_last_error(&self, error: Option<&Error>) -> Result<()> {
        let message = error.map(described);
        match self.last_error == message {
            true => Ok(()),
            false => self.update("last_error = $2", message.as_deref()),
        }
    }

    pub fn note_scoring(&self) -> Result<()> {
        self.update("last_scored_at = clock_timestamp()", None)
    }

    fn update(&self, assignment: &str, value: Option<&str>) -> Result<()> {
        let sql = format!("UPDATE enn.watch_entry SET {assignment} WHERE name = $1");
        catalog::change(&sql, &[&self.name, &value]).map(drop)
    }
}

/// An error as `enn.watches` shows it. The detail is what names a failing row.
pub fn described(error: &Error) -> String {
    let parts = [Some(&error.message), error.detail.as_ref(), error.hint.as_ref()];
    let whole = Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join("\n");
    report::printable(&String::from_iter(whole.chars().take(MAX_ERROR_CHARS)))
}

/// A watch of which anything is left. A dump of one table has its trigger, but not its entry.
pub struct Listed {
    pub name: String,
    pub table: Oid,
    pub model: Option<String>,
}

impl Listed {
    /// Lists the watches of a column, in this table and in those above and below it.
    pub fn of_column(table: Oid, opinion_column: &str) -> Result<Vec<Self>> {
        let sql = format!(
            "{FAMILY} SELECT name, target, model, opinion_column FROM enn.watch_list
             WHERE target IN (SELECT oid FROM family UNION SELECT pg_partition_ancestors($1)::oid)"
        );
        let related = catalog::execute(&sql, &[&table], |row| {
            let watch = Self { name: row.get(0)?, table: row.get(1)?, model: row.optional(2)? };
            Ok((watch, row.optional::<String>(3)?))
        })?;
        let mut found = Vec::new();
        for (watch, first_name) in related {
            let names = snapshot::refreshed(|| column::names(watch.table, &watch.name))?;
            // With neither an index nor an entry it keeps no column, and any call may clear it away.
            let name = names.into_iter().next().or(first_name);
            if name.map_or(watch.table == table, |name| name == opinion_column) {
                found.push(watch);
            }
        }
        Ok(found)
    }
}
