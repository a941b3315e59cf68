//! What `enn.watches` shows of a watch.

use pgrx::pg_sys::Oid;

use super::column::{self, Column};
use super::entry::{Entry, described};
use crate::pg::catalog::{self, watcher};
use crate::pg::error::{Code, Error, Result};
use crate::pg::jobs::target::stamp;
use crate::pg::server::call::export;
use crate::pg::server::procedure::attempt;
use crate::pg::server::rows::Record;
use crate::pg::server::session;

export!(enn_watch_status);

/// The opinion column's name, the number of pending rows, and what is wrong.
type Status = (Option<String>, Option<i64>, Option<String>);

fn enn_watch_status(table: Oid, name: String) -> Result<Record<Status>> {
    let opinion_column = column::names(table, &name)?.into_iter().next();
    let entry = Entry::named(&name)?.filter(|entry| entry.table == table);
    // One table that DDL has locked must not hold up the whole view.
    let impatient = [(c"lock_timeout", c"100ms")];
    let (pending, obstacle) =
        match attempt(|| session::with_settings(&impatient, || look(table, &name, entry.as_ref())))
        {
            Ok(found) => found,
            Err(error) if error.code == Code::ERRCODE_QUERY_CANCELED => return Err(error),
            Err(error) if error.code == Code::ERRCODE_LOCK_NOT_AVAILABLE => (None, None),
            Err(error) => (None, Some(error)),
        };
    let stored = entry.and_then(|entry| entry.last_error);
    let has_work = obstacle.is_none() && (pending != Some(0) || stored.is_some());
    let lacks_slot = has_work && !watcher::start();

    // An error may quote a row.
    let error = match obstacle.as_ref().map(described).or(stored) {
        Some(_) if !column::acts_as_owner(table)? => {
            Some("the table's owner can see what is wrong".to_owned())
        }
        error => error,
    };
    let error = if lacks_slot { Some(watcher::NO_SLOT.to_owned()) } else { error };
    Ok(Record(Some((opinion_column, pending, error))))
}

/// Counts the pending rows, for a caller who could count them, and finds what stops the worker.
fn look(table: Oid, name: &str, entry: Option<&Entry>) -> Result<(Option<i64>, Option<Error>)> {
    let column = Column::open(table, name)?;
    let unregistered = || {
        let message = "the table was restored without its watch: call enn_watch again";
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    };
    let version = entry.ok_or_else(unregistered).and_then(|entry| entry.version(&column));
    let new_stamp = version.as_ref().ok().map(|version| stamp(&version.origin));
    let new_stamp =
        new_stamp.filter(|stamp| entry.is_some_and(|it| it.renewed_for.as_ref() != Some(stamp)));

    let readable = "SELECT FROM pg_class WHERE oid = $1 AND has_table_privilege($2, oid, 'SELECT')
                    AND (NOT relrowsecurity OR pg_has_role($2, relowner, 'USAGE'))";
    let may_count = catalog::change(readable, &[&table, &session::user()])? > 0;
    let pending = may_count.then(|| column.pending(new_stamp.as_deref())).transpose()?;
    Ok((pending, version.err()))
}
