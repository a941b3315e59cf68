//! The column that a watch keeps, as its index and its trigger define it.

use pgrx::pg_sys::Oid;

use crate::pg::catalog;
use crate::pg::error::{Code, Error, Result};
use crate::pg::jobs::target::Target;
use crate::pg::server::{relation, session, snapshot, spi};
use crate::support::error::quoted;

/// Lists the watch's opinion column and then its text columns, or nothing if its index is gone.
/// `table` may be a partition of the watched one.
pub fn names(table: Oid, watch: &str) -> Result<Vec<String>> {
    let sql = r"
        SELECT attname::text
        FROM pg_class AS i JOIN pg_index ON indexrelid = i.oid,
             regexp_matches(indpred::text, ':varattno (\d+)', 'g') WITH ORDINALITY AS v (number, place),
             pg_attribute
        WHERE i.relname = $2::name AND indrelid = ANY (ARRAY(SELECT pg_partition_ancestors($1)::oid) || $1)
          AND (attrelid, attnum) = (indrelid, number[1]::int2)
        ORDER BY place";
    catalog::select(sql, &[&table, &watch], |row| row.get(0))
}

/// The predicate of a watch's index, given [`names`]. A query must repeat it to use the index.
pub fn is_queued(names: &[String]) -> String {
    let names =
        Vec::from_iter(names.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))));
    // The planner drops IS NOT NULL for a column that cannot be NULL, and may then miss the index.
    let (opinion, texts) = (&names[0], names[1..].join(", "));
    format!("{opinion} IS NULL AND pg_catalog.num_nonnulls({texts}) OPERATOR(pg_catalog.>) 0")
}

/// The settings under which a query of the queue uses its index, whatever the statistics say.
pub fn through_index<T>(query: impl FnOnce() -> T) -> T {
    let off = [c"enable_seqscan", c"enable_bitmapscan", c"jit"].map(|name| (name, c"off"));
    session::with_settings(&off, query)
}

/// Fails unless the current role has the rights of the table's owner.
pub fn require_owner(table: Oid, name: &str) -> Result<()> {
    if acts_as_owner(table)? {
        return Ok(());
    }
    let message = format!("role {} must be owner of table {name}", quoted(&session::user_name()));
    Err(Error::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message))
}

pub fn acts_as_owner(table: Oid) -> Result<bool> {
    Ok(session::name_of_role(owner_of(table)?).is_some_and(|owner| session::acts_as(&owner)))
}

fn owner_of(table: Oid) -> Result<Oid> {
    let sql = "SELECT relowner FROM pg_class WHERE oid = $1";
    catalog::execute(sql, &[&table], |row| row.get(0))?.pop().ok_or_else(dropped)
}

pub fn dropped() -> Error {
    Error::new(Code::ERRCODE_UNDEFINED_TABLE, "the table was dropped")
}

/// A watched column, whose table is locked against DDL until the transaction ends.
pub struct Column {
    pub target: Target,
    pub names: Vec<String>,
    owner: Oid,
}

impl Column {
    pub fn open(table: Oid, watch: &str) -> Result<Self> {
        relation::lock(table).ok_or_else(dropped)?;
        snapshot::refreshed(|| {
            let broken = |problem| {
                let message = format!("{problem}: call enn_watch again, or enn_unwatch");
                Err(Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message))
            };
            let names = names(table, watch)?;
            if names.len() < 2 {
                return broken("a column of the watch, or its index, was dropped");
            }
            let trigger = "SELECT FROM pg_trigger WHERE (tgrelid, tgname) = ($1, $2::name)
                           AND tgfoid = 'enn.queue_row'::regproc AND tgenabled IN ('O', 'A')";
            if catalog::select(trigger, &[&table, &watch], |_| Ok(()))?.is_empty() {
                return broken("the trigger of the watch was dropped or disabled");
            }
            let target = Target::open(table, &names[1..].join(", "), &names[0])?;
            Ok(Self { target, names, owner: owner_of(table)? })
        })
    }

    /// Runs statements on the table. They run the owner's triggers, policies and index expressions,
    /// and so they get the owner's rights and none of the greater ones of the role that asked.
    pub fn as_owner<T>(&self, work: impl FnOnce() -> T) -> T {
        session::as_role(self.owner, work)
    }

    /// Counts the rows that need an opinion. Only those with another stamp take a scan to find.
    pub fn pending(&self, new_stamp: Option<&str>) -> Result<i64> {
        let count = |condition: String| {
            let sql = format!("SELECT count(*) FROM {} AS t WHERE {condition}", self.target.name);
            Ok(spi::execute(&sql, &[&new_stamp], |row| row.get::<i64>(0))?.into_iter().sum())
        };
        self.as_owner(|| match new_stamp {
            Some(_) => count(self.target.is_stale()),
            None => through_index(|| count(is_queued(&self.names))),
        })
    }
}
