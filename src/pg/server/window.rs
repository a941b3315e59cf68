//! Window functions whose every result depends on the whole partition.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{Datum, Node, NodeTag};

use super::call::Call;
use super::session;
use super::value::FromSql;
use crate::pg::error::{Error, Result};
use crate::support::error::within_limit;
use crate::support::memory;

// pgrx has no bindings of windowapi.h.
unsafe extern "C-unwind" {
    fn WinGetPartitionRowCount(window: *mut Node) -> i64;
    fn WinGetCurrentPosition(window: *mut Node) -> i64;
    fn WinGetPartitionLocalMemory(window: *mut Node, bytes: usize) -> *mut c_void;
    fn WinGetFuncArgInPartition(
        window: *mut Node,
        argument: c_int,
        position: c_int,
        seek: c_int,
        set_mark: bool,
        is_null: *mut bool,
        is_outside: *mut bool,
    ) -> Datum;
}

const WINDOW_SEEK_HEAD: c_int = 1;
const MAX_ROWS: usize = 100_000_000;

/// Gives the current row's result. Once for each partition, `compute` replaces the values of the first
/// argument, a `float8`, by the results. NaN stands for NULL in both.
pub fn over_partition(
    call: &Call,
    compute: impl FnOnce(&mut [f64]) -> Result<()>,
) -> Result<Option<f64>> {
    let window = call.context(NodeTag::T_WindowObjectData);
    let window =
        window.ok_or_else(|| Error::internal("a window function was called without a window"))?;
    // SAFETY: the window is that of this call, and the guard turns an error into a panic.
    let (rows, current) = unsafe {
        pg_guard_ffi_boundary(|| {
            (WinGetPartitionRowCount(window) as usize, WinGetCurrentPosition(window) as usize)
        })
    };
    within_limit("the number of rows in a window's partition", rows, MAX_ROWS)?;
    let bytes = size_of::<f64>() * (rows + 1);
    if current == 0 {
        memory::require("hold the window's partition", 2 * bytes)?;
    }
    // SAFETY: every call in a partition gets the same aligned memory of this size, which starts as zeros.
    let kept: &mut [f64] = unsafe {
        let start = pg_guard_ffi_boundary(|| WinGetPartitionLocalMemory(window, bytes));
        slice::from_raw_parts_mut(start.cast(), rows + 1)
    };
    let (values, is_computed) = kept.split_at_mut(rows);
    if is_computed[0] == 0.0 {
        for (row, value) in (0..).zip(&mut *values) {
            session::check_for_interrupts();
            let mut is_null = false;
            // SAFETY: the row is in the partition, and the argument is declared as a `float8`.
            *value = unsafe {
                let datum = pg_guard_ffi_boundary(|| {
                    WinGetFuncArgInPartition(
                        window,
                        0,
                        row,
                        WINDOW_SEEK_HEAD,
                        true,
                        &mut is_null,
                        ptr::null_mut(),
                    )
                });
                if is_null { f64::NAN } else { f64::from_datum(datum)? }
            };
        }
        compute(values)?;
        is_computed[0] = 1.0;
    }
    Ok(Some(values[current]).filter(|value| !value.is_nan()))
}
