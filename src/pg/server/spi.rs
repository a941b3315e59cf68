//! Queries from inside the backend. pgrx's own interface assumes UTF-8, and leaves the
//! statement's snapshot as soon as the transaction has written anything.

use std::ffi::{c_char, c_int, c_long};
use std::ptr;

use pgrx::pg_sys::{self, Datum, Oid};

use super::text;
use super::value::{BuiltIn, FromSql, ToSql};
use crate::pg::error::{Error, Result};

pub trait Parameter: ToSql {
    fn type_oid(&self) -> Oid;
}

impl<T: ToSql + BuiltIn> Parameter for T {
    fn type_oid(&self) -> Oid {
        T::TYPE
    }
}

pub type Parameters<'a> = &'a [&'a dyn Parameter];

pub struct Row {
    tuple: pg_sys::HeapTuple,
    shape: pg_sys::TupleDesc,
}

impl Row {
    pub fn optional<'a, T: FromSql<'a> + BuiltIn>(&'a self, column: usize) -> Result<Option<T>> {
        let (number, mut null) = (column as c_int + 1, false);
        // SAFETY: a row is only lent while its result is alive, and the type is checked.
        unsafe {
            if pg_sys::SPI_gettypeid(self.shape, number) != T::TYPE {
                return Err(Error::internal(format!("column {number} has an unexpected type")));
            }
            let datum = pg_sys::SPI_getbinval(self.tuple, self.shape, number, &mut null);
            (!null).then(|| T::from_datum(datum)).transpose()
        }
    }

    pub fn get<'a, T: FromSql<'a> + BuiltIn>(&'a self, column: usize) -> Result<T> {
        self.optional(column)?.ok_or_else(|| Error::internal("a column is unexpectedly NULL"))
    }
}

/// Reads under the snapshot of the calling statement. Works on standbys and in parallel workers.
pub fn select<T>(
    sql: &str,
    parameters: Parameters,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    run(sql, parameters, true, read)
}

/// Runs a statement of its own, which may write, and sees what was written before it.
pub fn execute<T>(
    sql: &str,
    parameters: Parameters,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    run(sql, parameters, false, read)
}

fn run<T>(
    sql: &str,
    parameters: Parameters,
    read_only: bool,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    connected(|| {
        let mut bound = Bound::new(parameters);
        // SAFETY: connected, and the three arrays have `count` entries each.
        let status = unsafe {
            pg_sys::SPI_execute_with_args(
                text::to_cstring(sql),
                bound.count,
                bound.types.as_mut_ptr(),
                bound.values.as_mut_ptr(),
                bound.nulls.as_ptr(),
                read_only,
                0,
            )
        };
        if status < 0 {
            return Err(Error::internal(format!("SPI failed with status {status}")));
        }
        last_result(read)
    })
}

/// Like [`select`], but hands the rows to `consume` in batches, and holds one batch at a time.
pub fn stream<T>(
    sql: &str,
    parameters: Parameters,
    batch_rows: usize,
    mut read: impl FnMut(&Row) -> Result<T>,
    mut consume: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let cursor = connected(|| {
        let mut bound = Bound::new(parameters);
        // SAFETY: as in `run`. The cursor keeps its own copy of the plan and the parameters.
        unsafe {
            pg_sys::SPI_cursor_open_with_args(
                ptr::null(),
                text::to_cstring(sql),
                bound.count,
                bound.types.as_mut_ptr(),
                bound.values.as_mut_ptr(),
                bound.nulls.as_ptr(),
                true,
                (pg_sys::CURSOR_OPT_NO_SCROLL) as c_int,
            )
        }
    });
    loop {
        let batch = connected(|| {
            // SAFETY: the cursor stays open until the end of this function or of the transaction.
            unsafe { pg_sys::SPI_cursor_fetch(cursor, true, batch_rows as c_long) };
            last_result(&mut read)
        })?;
        if batch.is_empty() {
            // SAFETY: the cursor is open, and is not used again.
            unsafe { pg_sys::SPI_cursor_close(cursor) };
            return Ok(());
        }
        consume(batch)?;
    }
}

/// Whatever `work` has the server allocate is freed when it returns.
fn connected<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a procedure has no snapshot after a commit, and gets one here. If `work` unwinds,
    // the abort closes the connection.
    unsafe {
        pg_sys::EnsurePortalSnapshotExists();
        pg_sys::SPI_connect();
        let result = work();
        pg_sys::SPI_finish();
        result
    }
}

fn last_result<T>(mut read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    // SAFETY: the table is null or holds `numvals` tuples, until the connection is closed.
    unsafe {
        let Some(table) = pg_sys::SPI_tuptable.as_ref() else { return Ok(Vec::new()) };
        (0..table.numvals as usize)
            .map(|index| read(&Row { tuple: *table.vals.add(index), shape: table.tupdesc }))
            .collect()
    }
}

struct Bound {
    count: c_int,
    types: Vec<Oid>,
    values: Vec<Datum>,
    nulls: Vec<c_char>,
}

impl Bound {
    fn new(parameters: Parameters) -> Self {
        let (values, nulls) = super::array::split_nulls(parameters.iter().map(|p| p.to_datum()));
        Self {
            count: parameters.len() as c_int,
            types: parameters.iter().map(|parameter| parameter.type_oid()).collect(),
            values,
            nulls: nulls.into_iter().map(|null| if null { b'n' } else { b' ' } as c_char).collect(),
        }
    }
}
