//! What a job reads from the locks of other sessions.

use pgrx::pg_sys::Oid;

use super::target::FAMILY;
use crate::pg::catalog;
use crate::pg::error::Result;

/// Whether another session is waiting to drop, rename, move or copy this database. It does so with
/// this lock held, and gives up after five seconds.
pub fn is_database_wanted() -> Result<bool> {
    let holders =
        "SELECT FROM pg_locks JOIN pg_database AS d ON (classid, objid) = (d.tableoid, d.oid)
                   WHERE datname = current_database() AND locktype = 'object'
                     AND mode IN ('ShareLock', 'AccessExclusiveLock')";
    Ok(catalog::change(holders, &[])? > 0)
}

/// Whether another session is waiting for this one to end its transaction.
pub fn is_in_the_way() -> Result<bool> {
    let waiters =
        "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    Ok(catalog::change(waiters, &[])? > 0 || is_database_wanted()?)
}

/// Lists the open transactions that have written to a table or its partitions, or are about to.
pub fn writers(table: Oid) -> Result<Vec<String>> {
    let sql = format!(
        "{FAMILY} SELECT DISTINCT virtualtransaction FROM pg_locks JOIN family ON relation = family.oid
         WHERE mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    );
    catalog::execute(&sql, &[&table], |row| row.get(0))
}
