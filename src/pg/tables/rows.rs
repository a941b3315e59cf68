//! The kinds of table that training and evaluation read, a batch of rows at a time.

use pgrx::pg_sys::Oid;

use super::relation::{Column, Relation};
use crate::opinion::is_blank;
use crate::pg::error::{Code, Error, Result};
use crate::pg::scorer::TextPrefix;
use crate::pg::server::text::Bounded;
use crate::pg::server::{report, session, spi};
use crate::support::error::quoted;
use crate::themes::Mentions;

const BATCH_ROWS: usize = 256;

pub struct LabeledRow {
    pub text: String,
    pub label: String,
    pub group: Option<String>,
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
            if let Some(label) =
                label.as_ref().filter(|it| it.starts_with("{\"") && Mentions::parse(it).is_ok())
            {
                let message = format!(
                    "a label of {} is {}, which looks like themes",
                    self.name,
                    quoted(label)
                );
                return Err(Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message)
                    .with_hint("Change the column's type to jsonb, or cast it in a view."));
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

/// A table whose label column holds each text's themes, as JSON, or its tags, as an array.
pub struct Themed {
    pub name: String,
    query: String,
}

pub struct ThemedRow {
    pub text: String,
    pub mentions: Mentions,
    pub group: Option<String>,
}

impl Themed {
    pub fn is_column(table: Oid, label: &str) -> Result<bool> {
        Ok(Relation::open(table)?.column(label).is_ok_and(|column| column.kind == "themes"))
    }

    pub fn open(table: Oid, text: &str, label: &str, group: Option<&str>) -> Result<Self> {
        let table = Relation::open(table)?;
        let label = &table.column_of(label, &["themes"], "jsonb or text[]")?.sql_name;
        let (text, group, name) = (table.body(text)?, table.group(group)?, table.sql_name.clone());
        let query = format!(
            "SELECT {text}, pg_catalog.to_jsonb(t.{label})::pg_catalog.text, {group} FROM {name} AS t"
        );
        Ok(Self { name, query })
    }

    pub fn read(&self, consume: impl FnMut(Vec<ThemedRow>) -> Result<()>) -> Result<()> {
        let read = |row: &spi::Row| {
            let json = row.optional::<Bounded<{ 1 << 19 }>>(1)?;
            let mentions = json.map(|it| Mentions::parse(&it.0)).transpose()?.flatten();
            let (fields, group) = (row.optional::<TextPrefix>(0)?.zip(mentions), row.optional(2)?);
            Ok(fields.map(|(text, mentions)| ThemedRow { text: text.0, mentions, group }))
        };
        read_complete_rows(&self.name, &self.query, "text or label is NULL", read, consume)
    }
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
