//! `enn_backfill`: scoring a large table in short transactions.
//!
//! It walks the table's pages in order, so it needs no key and no index, and reads each page once.
//! The table is its only state: a second call finds what the first did not reach.

use pgrx::pg_sys::Oid;

use super::catalog::Version;
use super::error::{Code, Error, Result};
use super::server::call::{Call, export};
use super::server::procedure::Procedure;
use super::server::{report, session, spi};
use super::tables::Relation;
use crate::support::error::quoted;

const MAX_BATCH_ROWS: i32 = 10_000;

/// Pages searched for stale rows at once, over all partitions.
const WINDOW_PAGES: i64 = 1024;

/// The caller's `search_path` stays in force for the table's triggers, so nothing relies on it.
const EQUALS: &str = "OPERATOR(pg_catalog.=)";

export!(enn_backfill);

fn enn_backfill(
    call: &Call,
    target: Oid,
    text_column: String,
    opinion_column: String,
    model: Option<String>,
    batch_size: i32,
) -> Result<()> {
    if !(1..=MAX_BATCH_ROWS).contains(&batch_size) {
        Err(crate::Error::invalid(
            "batch_size",
            format!("from 1 to {MAX_BATCH_ROWS}"),
            batch_size,
        ))?;
    }
    let origin = Version::resolve(model.as_deref(), None)?.origin.clone();
    let (model, version) = (origin.model(), origin.version());
    let table = Relation::open(target)?;
    let size = TableSize::of(target, &table)?;
    let queries = Queries::new(&table, &text_column, &opinion_column, &extension_schema(call)?)?;
    let procedure = Procedure::of(call);

    let (mut stale, mut scored) = (0, 0);
    let window = (WINDOW_PAGES / size.tables).max(1);
    for first in (0..size.pages).step_by(window as usize) {
        let [from, to] = [first, size.pages.min(first + window)].map(|page| format!("({page},0)"));
        let places = spi::execute(&queries.find, &[&model, &version, &from, &to], |row| {
            Ok((row.get::<Oid>(0)?, row.get::<String>(1)?))
        })?;
        stale += places.len();
        procedure.commit_if_allowed();
        for batch in
            places.chunk_by(|a, b| a.0 == b.0).flat_map(|it| it.chunks(batch_size as usize))
        {
            let rows: Vec<String> = batch.iter().map(|(_, row)| row.clone()).collect();
            scored +=
                spi::execute(&queries.score, &[&model, &version, &batch[0].0, &rows], |_| Ok(()))?
                    .len();
            procedure.commit_if_allowed();
        }
    }
    let (table, model) = (&table.sql_name, quoted(model));
    report::notice(&format!(
        "scored {scored} rows of {table} with version {version} of model {model}"
    ));
    if stale > scored {
        report::notice(&format!(
            "passed over {} rows that were locked or had changed",
            stale - scored
        ));
    }
    Ok(())
}

/// The size of a table, together with its partitions or children.
struct TableSize {
    tables: i64,
    /// The number of pages in the largest of those tables.
    pages: i64,
}

impl TableSize {
    fn of(oid: Oid, table: &Relation) -> Result<Self> {
        let sql = "WITH RECURSIVE family (oid) AS (
                       SELECT $1 UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
                   SELECT count(*), max(pg_relation_size(oid)) / current_setting('block_size')::bigint
                   FROM family JOIN pg_class USING (oid) HAVING bool_and(relkind IN ('r', 'p'))";
        let read = |row: &spi::Row| Ok(Self { tables: row.get(0)?, pages: row.get(1)? });
        session::as_catalog_owner(|| spi::select(sql, &[&oid], read))?.pop().ok_or_else(|| {
            let message = format!("{} is not a table whose rows are stored here", table.sql_name);
            Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, message)
        })
    }
}

fn extension_schema(call: &Call) -> Result<String> {
    let sql = "SELECT pronamespace::regnamespace::text FROM pg_proc WHERE oid = $1";
    let names =
        session::as_catalog_owner(|| spi::select(sql, &[&call.function()], |row| row.get(0)));
    names?.pop().ok_or_else(|| Error::internal("pg_enn was dropped"))
}

/// Both take the model and the version as `$1` and `$2`.
struct Queries {
    /// This query finds the stale rows from position `$3` up to `$4`.
    find: String,
    /// Scores the rows of the partition `$3` at the positions `$4`.
    score: String,
}

impl Queries {
    fn new(table: &Relation, text: &str, opinion: &str, schema: &str) -> Result<Self> {
        let (body, opinion) = (table.body(text)?, &table.opinion_column(opinion)?.sql_name);
        let (table, has_text) = (&table.sql_name, table.has_text(text)?);
        let stored = format!("t.{opinion}::{schema}.opinion");
        let stale = format!(
            "{has_text} AND ({schema}.enn_model({stored}) {EQUALS} $1
                                   AND {schema}.enn_version({stored}) {EQUALS} $2) IS NOT TRUE"
        );
        // A row that the same weights have scored needs only its new calibration.
        let body =
            format!("CASE WHEN enn.can_recalibrate({stored}, $1, $2) THEN NULL ELSE {body} END");
        let opinion_now =
            format!("COALESCE(scored.opinion, {schema}.enn_recalibrate({stored}, $1, $2))");
        let at = |places| format!("t.tableoid {EQUALS} $3 AND t.ctid {EQUALS} ANY ({places})");
        let find = format!(
            "SELECT t.tableoid, t.ctid::pg_catalog.text FROM {table} AS t
             WHERE t.ctid OPERATOR(pg_catalog.>=) $3::pg_catalog.tid
               AND t.ctid OPERATOR(pg_catalog.<) $4::pg_catalog.tid AND {stale}
             ORDER BY t.tableoid, t.ctid"
        );
        // Rows are locked only after they were scored, and never waited for. A row that changed
        // meanwhile has moved, and no longer matches.
        let score = format!(
            "WITH batch AS MATERIALIZED (
                 SELECT pg_catalog.array_agg(t.ctid) AS places, pg_catalog.array_agg({body}) AS bodies
                 FROM {table} AS t WHERE {} AND {stale}),
             scored AS MATERIALIZED (
                 SELECT pg_catalog.unnest(places) AS place,
                        pg_catalog.unnest({schema}.enn_opinions(bodies, $1, $2)) AS opinion FROM batch),
             free AS MATERIALIZED (
                 SELECT t.ctid AS place FROM {table} AS t WHERE {} FOR NO KEY UPDATE SKIP LOCKED)
             UPDATE {table} AS t SET {opinion} = {opinion_now} FROM scored
             WHERE {} AND t.ctid {EQUALS} scored.place RETURNING true",
            at("$4::pg_catalog.tid[]"),
            at("ARRAY(SELECT place FROM scored)"),
            at("ARRAY(SELECT place FROM free)"),
        );
        Ok(Self { find, score })
    }
}
