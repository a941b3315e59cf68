//! A relation's columns, and the expressions that read them.

use pgrx::pg_sys::Oid;

use crate::model::MAX_TEXT_BYTES;
use crate::pg::catalog;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::{session, spi};
use crate::support::error::{listed, quoted};

/// The texts of several columns, such as a title and a body, are joined by this.
pub const BETWEEN_COLUMNS: &str = "\n";

/// Splits `title, body` into its names, unless one column has that very name.
pub fn column_names(names: &str, is_one_column: bool) -> Vec<&str> {
    if is_one_column { vec![names] } else { names.split(',').map(str::trim).collect() }
}

/// A table, view, partitioned or foreign table.
pub struct Relation {
    /// The relation's name, qualified and quoted.
    pub sql_name: String,
    pub(super) columns: Vec<Column>,
}

pub struct Column {
    name: String,
    pub sql_name: String,
    type_name: String,
    pub(super) kind: String,
    pub(super) base_type: Oid,
}

impl Relation {
    pub fn open(oid: Oid) -> Result<Self> {
        catalog::require_updated()?;
        let (mut names, columns) = session::as_catalog_owner(|| {
            let names = spi::select(
                "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = $1",
                &[&oid],
                |row| row.get(0),
            );
            // A domain has the category and the output function of its base type.
            let columns = spi::select(
                "SELECT attname::text, quote_ident(attname), format_type(atttypid, atttypmod),
                        CASE WHEN typcategory = 'S' THEN 'text'
                             WHEN typcategory IN ('B', 'E')
                               OR typoutput = ANY ('{int2out, int4out, int8out}'::regproc[]) THEN 'discrete'
                             WHEN typoutput = ANY ('{float4out, float8out, numeric_out}'::regproc[]) THEN 'number'
                             WHEN typoutput = ANY ('{jsonb_out, json_out}'::regproc[]) THEN 'themes'
                             WHEN typcategory = 'A' AND (SELECT typcategory FROM pg_type WHERE oid = t.typelem) IN ('S', 'E')
                                 THEN 'themes'
                             WHEN typoutput = 'enn.opinion_out'::regproc THEN 'opinion'
                             WHEN (SELECT typoutput FROM pg_type WHERE oid = t.typelem) = 'enn.opinion_out'::regproc
                                 THEN 'opinions'
                             ELSE 'other' END,
                        coalesce(nullif(typbasetype, 0), atttypid)
                 FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
                 WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                &[&oid],
                |row| {
                    let (name, sql_name) = (row.get(0)?, row.get(1)?);
                    Ok(Column { name, sql_name, type_name: row.get(2)?, kind: row.get(3)?, base_type: row.get(4)? })
                },
            );
            Ok::<_, Error>((names?, columns?))
        })?;
        let missing = || {
            let message = format!("relation with OID {} does not exist", oid.to_u32());
            Error::new(Code::ERRCODE_UNDEFINED_TABLE, message)
        };
        Ok(Self { sql_name: names.pop().ok_or_else(missing)?, columns })
    }

    pub(super) fn column(&self, name: &str) -> Result<&Column> {
        self.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let names: Vec<_> = self.columns.iter().map(|column| &column.name).collect();
            let message = format!("column {} of {} does not exist", quoted(name), self.sql_name);
            Error::new(Code::ERRCODE_UNDEFINED_COLUMN, message)
                .with_hint(format!("Its columns are {}.", listed(&names)))
        })
    }

    pub(super) fn column_of(&self, name: &str, kinds: &[&str], expected: &str) -> Result<&Column> {
        let column = self.column(name)?;
        if kinds.contains(&column.kind.as_str()) {
            return Ok(column);
        }
        let (table, found) = (&self.sql_name, &column.type_name);
        let message =
            format!("column {} of {table} is of type {found}, not {expected}", quoted(name));
        Err(Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message))
    }

    /// `names` is that of a text column, or those of several with commas between them.
    fn text_columns(&self, names: &str) -> Result<Vec<&Column>> {
        let names = column_names(names, self.column(names).is_ok());
        names.into_iter().map(|name| self.column_of(name, &["text"], "text")).collect()
    }

    /// A condition that holds if a row of `t` has a text in any of these columns.
    pub fn has_text(&self, names: &str) -> Result<String> {
        let each = self
            .text_columns(names)?
            .into_iter()
            .map(|it| format!("t.{} IS NOT NULL", it.sql_name));
        Ok(format!("({})", Vec::from_iter(each).join(" OR ")))
    }

    /// An expression for as much of that text as any model reads.
    pub fn body(&self, names: &str) -> Result<String> {
        let bodies = Vec::from_iter(self.text_columns(names)?.into_iter().map(Column::body));
        if let [only] = &bodies[..] {
            return Ok(only.clone());
        }
        let (has_text, bodies) = (self.has_text(names)?, bodies.join(", "));
        Ok(format!(
            "CASE WHEN {has_text} THEN pg_catalog.concat_ws('{BETWEEN_COLUMNS}', {bodies}) END"
        ))
    }

    /// An expression for the group of a row of `t`, as text. Without a column it is NULL.
    pub(super) fn group(&self, column: Option<&str>) -> Result<String> {
        column
            .map_or(Ok("NULL::pg_catalog.text".to_owned()), |name| Ok(self.column(name)?.as_text()))
    }

    pub fn opinion_column(&self, name: &str) -> Result<&Column> {
        self.column_of(name, &["opinion"], "opinion")
    }

    /// A column that holds an opinion, or an array of them.
    pub fn opinions_column(&self, name: &str) -> Result<&Column> {
        self.column_of(name, &["opinion", "opinions"], "opinion")
    }
}

impl Column {
    pub fn is_array_of_opinions(&self) -> bool {
        self.kind == "opinions"
    }

    /// An expression for as much of this column of `t` as any model reads.
    pub(super) fn body(&self) -> String {
        format!("pg_catalog.substr({}, 1, {MAX_TEXT_BYTES})", self.as_text())
    }

    pub(super) fn as_text(&self) -> String {
        format!("t.{}::pg_catalog.text", self.sql_name)
    }
}
