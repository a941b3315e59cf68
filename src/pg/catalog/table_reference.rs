//! The type `enn.table_reference`, by which the catalog follows a table.
//!
//! It is a `regclass` that also accepts the name of a missing table. Otherwise a dump that leaves out
//! one watched table could not be restored.

use pgrx::pg_sys::Oid;

use super::select;
use crate::pg::error::Result;
use crate::pg::server::call::export;
use crate::pg::server::text::{Literal, MAX_STRING_BYTES};
use crate::pg::server::value::{ToSql, sql_type};
use crate::support::error::within_limit;

struct TableReference(Oid);

sql_type!(TableReference = "enn.table_reference");

impl ToSql for TableReference {
    fn to_datum(&self) -> Option<pgrx::pg_sys::Datum> {
        Some(self.0.into())
    }
}

export!(enn_table_reference_in);

/// A dump qualifies every name, and gives a number or a dash for a table that was dropped.
fn enn_table_reference_in(Literal(name): Literal) -> Result<TableReference> {
    within_limit("the length of a table's name in bytes", name.len(), MAX_STRING_BYTES)?;
    let sql = "SELECT to_regclass($1)::oid WHERE strpos($1, '.') > 0";
    let found = select(sql, &[&name.into_owned()], |row| row.optional::<Oid>(0))?;
    Ok(TableReference(found.into_iter().flatten().next().unwrap_or(Oid::INVALID)))
}
