//! Transaction control inside `CALL`.

use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgTryBuilder, pg_sys};

use super::call::Call;
use crate::pg::error::{Error, Result};

/// A running procedure. Its arguments must have been copied out of the server's memory.
pub struct Procedure {
    may_commit: bool,
}

impl Procedure {
    pub fn of(call: &Call) -> Self {
        let context = call.context(pg_sys::NodeTag::T_CallContext);
        // SAFETY: the node's tag was checked.
        let atomic =
            |node: *mut pg_sys::Node| unsafe { (*node.cast::<pg_sys::CallContext>()).atomic };
        Self { may_commit: context.is_some_and(|node| !atomic(node)) }
    }

    /// Commits and lets go of the snapshot, unless the transaction is the caller's: inside
    /// `BEGIN`, a function, an exception block, or a command of several statements.
    pub fn commit_if_allowed(&self) {
        // SAFETY: the caller allowed it, and `spi` leaves no connection open between queries.
        unsafe {
            if self.may_commit && !pg_sys::IsSubTransaction() {
                pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32);
                pg_sys::SPI_commit();
                pg_sys::SPI_finish();
            }
        }
    }
}

/// Runs `work` in a subtransaction. Any failure, the server's included, undoes it and is returned.
pub fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the sequence of an exception block in PL/pgSQL.
    unsafe {
        let (memory, resources) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let result = PgTryBuilder::new(AssertUnwindSafe(work))
            .catch_others(|caught| Err(caught.into()))
            .execute();
        match result {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, resources);
        result
    }
}

impl From<CaughtError> for Error {
    fn from(caught: CaughtError) -> Self {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = caught;
        Self {
            detail: report.detail().map(str::to_owned),
            hint: report.hint().map(str::to_owned),
            ..Self::new(report.sql_error_code(), report.message())
        }
    }
}
