//! Tables by their OID, which a rename does not change, and the locks that DDL waits for.

use std::ffi::CStr;

use pgrx::pg_sys::{self, LOCKMODE, Oid};

use super::text;

const READ: LOCKMODE = pg_sys::AccessShareLock as LOCKMODE;
const KEEP_LOCK: LOCKMODE = pg_sys::NoLock as LOCKMODE;

/// Lends a relation under a reader's lock, which stays until the transaction ends.
fn with_relation<T>(oid: Oid, read: impl FnOnce(pg_sys::Relation) -> T) -> Option<T> {
    // SAFETY: the relation is closed below, or by the abort if `read` unwinds.
    unsafe {
        let relation = Some(pg_sys::try_relation_open(oid, READ)).filter(|it| !it.is_null())?;
        let result = read(relation);
        pg_sys::relation_close(relation, KEEP_LOCK);
        Some(result)
    }
}

/// Locks a relation against DDL, and gives its name, qualified and quoted. It gives `None` if the
/// relation was dropped.
pub fn lock(oid: Oid) -> Option<String> {
    // SAFETY: an open relation has its catalog row, and its schema cannot be dropped.
    with_relation(oid, |relation| unsafe {
        let class = &*(*relation).rd_rel;
        let schema = pg_sys::get_namespace_name(class.relnamespace);
        let name = pg_sys::quote_qualified_identifier(schema, class.relname.data.as_ptr());
        text::from_server(CStr::from_ptr(name).to_bytes())
    })
}

/// The number of pages of an ordinary table. Any other relation has none.
pub fn pages(oid: Oid) -> u32 {
    // SAFETY: the relation is open, and an ordinary table has storage.
    let count = |relation: pg_sys::Relation| unsafe {
        match (*(*relation).rd_rel).relkind as u8 {
            pg_sys::RELKIND_RELATION => {
                pg_sys::RelationGetNumberOfBlocksInFork(relation, pg_sys::ForkNumber::MAIN_FORKNUM)
            }
            _ => 0,
        }
    };
    with_relation(oid, count).unwrap_or(0)
}
