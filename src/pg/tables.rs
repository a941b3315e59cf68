//! A user's tables, read with the user's own rights and `search_path`.
//!
//! Names come back quoted from the system catalog, and every other name in a query is qualified.

use pgrx::pg_sys::Oid;

use super::catalog;
use super::error::{Code, Error, Result};
use super::scorer::TextPrefix;
use super::server::{report, session, spi};
use crate::model::MAX_TEXT_BYTES;
use crate::opinion::is_blank;
use crate::support::error::{listed, quoted};

const BATCH_ROWS: usize = 256;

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
    columns: Vec<Column>,
}

pub struct Column {
    name: String,
    pub sql_name: String,
    type_name: String,
    kind: String,
    base_type: Oid,
}

pub struct LabeledRow {
    pub text: String,
    pub label: String,
    pub group: Option<String>,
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

    fn column(&self, name: &str) -> Result<&Column> {
        self.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let names: Vec<_> = self.columns.iter().map(|column| &column.name).collect();
            let message = format!("column {} of {} does not exist", quoted(name), self.sql_name);
            Error::new(Code::ERRCODE_UNDEFINED_COLUMN, message)
                .with_hint(format!("Its columns are {}.", listed(&names)))
        })
    }

    fn column_of(&self, name: &str, kinds: &[&str], expected: &str) -> Result<&Column> {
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
    fn group(&self, column: Option<&str>) -> Result<String> {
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
    fn body(&self) -> String {
        format!("pg_catalog.substr({}, 1, {MAX_TEXT_BYTES})", self.as_text())
    }

    fn as_text(&self) -> String {
        format!("t.{}::pg_catalog.text", self.sql_name)
    }
}

/// A table of labeled texts, whose columns have been checked.
pub struct Labeled {
    pub name: String,
    pub label_column: String,
    /// Whether each row's `text` is that of a stored opinion.
    pub is_scored: bool,
    /// Whether the labels are floats or numerics, which must be whole.
    are_numbers: bool,
    label_type: Oid,
    query: String,
}

impl Labeled {
    pub fn open(table: Oid, text: &str, label: &str, group: Option<&str>) -> Result<Self> {
        let table = Relation::open(table)?;
        let text = table.body(text)?;
        Self::reading(table, &text, label, group)
    }

    /// Does what `open` does, but lets the column `text` hold opinions instead.
    pub fn open_maybe_scored(
        oid: Oid,
        text: &str,
        label: &str,
        group: Option<&str>,
    ) -> Result<Self> {
        let table = Relation::open(oid)?;
        match table.opinion_column(text).map(Column::as_text) {
            Ok(opinion) => {
                Ok(Self { is_scored: true, ..Self::reading(table, &opinion, label, group)? })
            }
            Err(_) => Self::open(oid, text, label, group),
        }
    }

    fn reading(table: Relation, text: &str, label: &str, group: Option<&str>) -> Result<Self> {
        let label_column = label.to_owned();
        let label = table.column_of(
            label,
            &["text", "discrete", "number"],
            "text, enum, boolean or a number",
        )?;
        let (are_numbers, label_type) = (label.kind == "number", label.base_type);
        let label = match are_numbers {
            true => format!(
                "pg_catalog.trim_scale({}::pg_catalog.numeric)::pg_catalog.text",
                label.as_text()
            ),
            false => label.as_text(),
        };
        let query =
            format!("SELECT {text}, {label}, {} FROM {} AS t", table.group(group)?, table.sql_name);
        Ok(Self {
            name: table.sql_name,
            label_column,
            is_scored: false,
            are_numbers,
            label_type,
            query,
        })
    }

    /// Lists the values of the label column's enum in their order, if it has one.
    pub fn enum_order(&self) -> Result<Vec<String>> {
        let sql = "SELECT enumlabel::text FROM pg_enum WHERE enumtypid = $1 ORDER BY enumsortorder";
        session::as_catalog_owner(|| spi::select(sql, &[&self.label_type], |row| row.get(0)))
    }

    /// Skips the rows whose text is NULL or whose label is missing, and says how many.
    pub fn read(&self, consume: impl FnMut(Vec<LabeledRow>) -> Result<()>) -> Result<()> {
        let read = |row: &spi::Row| {
            let label = row.optional::<String>(1)?;
            // A data frame saves a missing number as NaN.
            let label =
                label.filter(|label| !(is_blank(label) || self.are_numbers && label == "NaN"));
            if let Some(label) =
                label.as_ref().filter(|it| self.are_numbers && it.parse::<i128>().is_err())
            {
                let message = format!(
                    "a label of {} is {}, which is not a whole number",
                    self.name,
                    quoted(label)
                );
                return Err(Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message)
                    .with_hint("Round the column, or cast it to text, in a view."));
            }
            let (fields, group) =
                (text_or_opinion(row, self.is_scored)?.zip(label), row.optional(2)?);
            Ok(fields.map(|(text, label)| LabeledRow { text, label, group }))
        };
        read_complete_rows(
            &self.name,
            &self.query,
            "text or label is NULL, or whose label is blank",
            read,
            consume,
        )
    }
}

/// Reads the first column. The text form of an opinion may be longer than a model reads of a text.
fn text_or_opinion(row: &spi::Row, is_opinion: bool) -> Result<Option<String>> {
    if is_opinion { row.optional(0) } else { Ok(row.optional::<TextPrefix>(0)?.map(|body| body.0)) }
}

/// A table of texts that are out of distribution.
pub struct Outliers {
    name: String,
    /// Whether each row is the text form of a stored opinion.
    pub is_scored: bool,
    query: String,
}

impl Outliers {
    /// The texts are in the column `text`, or else in the table's only text column.
    pub fn open(table: Oid, text: &str) -> Result<Self> {
        let table = Relation::open(table)?;
        let candidates: Vec<_> =
            table.columns.iter().filter(|column| column.kind == "text").collect();
        let body = match candidates[..] {
            [only] => only.body(),
            _ => table.body(text)?,
        };
        let query = format!("SELECT {body} FROM {} AS t", table.sql_name);
        Ok(Self { name: table.sql_name, is_scored: false, query })
    }

    /// Does what `open` does, but lets the column `text` hold opinions instead.
    pub fn open_maybe_scored(oid: Oid, text: &str) -> Result<Self> {
        let table = Relation::open(oid)?;
        let Ok(opinion) = table.opinion_column(text).map(Column::as_text) else {
            return Self::open(oid, text);
        };
        let query = format!("SELECT {opinion} FROM {} AS t", table.sql_name);
        Ok(Self { name: table.sql_name, is_scored: true, query })
    }

    pub fn read(&self, mut consume: impl FnMut(Vec<String>) -> Result<()>) -> Result<()> {
        let mut is_empty = true;
        let read = |row: &spi::Row| text_or_opinion(row, self.is_scored);
        read_complete_rows(&self.name, &self.query, "text is NULL", read, |texts| {
            is_empty &= texts.is_empty();
            consume(texts)
        })?;
        if is_empty {
            let problem = format!("the outlier table {} has no text", self.name);
            Err(crate::Error::unsuitable(problem, "Fill it, or leave the argument out."))?;
        }
        Ok(())
    }
}

/// A table of texts that have no labels, and may have groups.
pub struct Unlabeled {
    pub name: String,
    query: String,
}

impl Unlabeled {
    pub fn open(table: Oid, text: &str, group: Option<&str>) -> Result<Self> {
        let table = Relation::open(table)?;
        let (group, text) = (table.group(group)?, table.body(text)?);
        let query = format!(
            r#"SELECT {group} COLLATE pg_catalog."C", {text} FROM {} AS t"#,
            table.sql_name
        );
        Ok(Self { name: table.sql_name, query })
    }

    /// Makes it read one group after another.
    pub fn by_group(self) -> Self {
        Self { query: self.query + " ORDER BY 1", ..self }
    }

    pub fn read(
        &self,
        consume: impl FnMut(Vec<(Option<String>, String)>) -> Result<()>,
    ) -> Result<()> {
        let read = |row: &spi::Row| {
            let group = row.optional(0)?;
            Ok(row.optional::<TextPrefix>(1)?.map(|body| (group, body.0)))
        };
        read_complete_rows(&self.name, &self.query, "text is NULL", read, consume)
    }
}

fn read_complete_rows<T>(
    table: &str,
    query: &str,
    lack: &str,
    read: impl FnMut(&spi::Row) -> Result<Option<T>>,
    mut consume: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let mut skipped = 0;
    spi::stream(query, &[], BATCH_ROWS, read, |rows| {
        skipped += rows.iter().filter(|row| row.is_none()).count();
        consume(rows.into_iter().flatten().collect())
    })?;
    if skipped > 0 {
        let rows = if skipped == 1 { "row" } else { "rows" };
        report::notice(&format!("skipped {skipped} {rows} of {table} whose {lack}"));
    }
    Ok(())
}
