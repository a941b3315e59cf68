//! Rows as the result of a function.

use std::ptr;

use pgrx::pg_sys::{self, Datum};

use super::array::split_nulls;
use super::call::{Call, Returned};
use super::value::{SqlType, ToSql};
use crate::pg::error::{Error, Result};

/// The columns of one row, in the order and of the types that the function declares.
pub trait Columns {
    fn sql_types() -> Vec<String>;

    fn datums(&self) -> Vec<Option<Datum>>;
}

macro_rules! columns_of {
    ($($column:ident $index:tt),+) => {
        impl<$($column: ToSql + SqlType),+> Columns for ($($column,)+) {
            fn sql_types() -> Vec<String> {
                vec![$($column::sql_type()),+]
            }

            fn datums(&self) -> Vec<Option<Datum>> {
                vec![$(self.$index.to_datum()),+]
            }
        }
    };
}
columns_of!(A 0, B 1);
columns_of!(A 0, B 1, C 2);
columns_of!(A 0, B 1, C 2, D 3);
columns_of!(A 0, B 1, C 2, D 3, E 4);
columns_of!(A 0, B 1, C 2, D 3, E 4, F 5);
columns_of!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);

/// # Safety
/// `shape` is a live tuple descriptor.
unsafe fn form(row: &impl Columns, shape: pg_sys::TupleDesc) -> Result<pg_sys::HeapTuple> {
    let (mut values, mut nulls) = split_nulls(row.datums());
    // SAFETY: there is one value for each column of `shape`.
    unsafe {
        if values.len() != (*shape).natts as usize {
            return Err(Error::internal("the library and the SQL of pg_enn differ")
                .with_hint("Run ALTER EXTENSION pg_enn UPDATE, then reconnect."));
        }
        Ok(pg_sys::heap_form_tuple(shape, values.as_mut_ptr(), nulls.as_mut_ptr()))
    }
}

/// The result of a function that `RETURNS TABLE`, or `SETOF` a composite type.
pub struct Table<R>(pub Vec<R>);

impl<R: Columns> Returned for Table<R> {
    fn deliver(self, call: &Call) -> Result<Option<Datum>> {
        // SAFETY: `InitMaterializedSRF` checks that the caller takes a set, and fills `resultinfo`.
        unsafe {
            // To look the row type up instead would leak memory on each call of a lateral join.
            pg_sys::InitMaterializedSRF(call.info(), pg_sys::MAT_SRF_USE_EXPECTED_DESC);
            let set = (*call.info()).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            for row in &self.0 {
                pg_sys::check_for_interrupts!();
                let tuple = form(row, (*set).setDesc)?;
                pg_sys::tuplestore_puttuple((*set).setResult, tuple);
                pg_sys::heap_freetuple(tuple);
            }
        }
        Ok(Some(Datum::null()))
    }
}

/// One value of a composite type, or NULL.
pub struct Record<R>(pub Option<R>);

impl<R: Columns> Returned for Record<R> {
    fn deliver(self, call: &Call) -> Result<Option<Datum>> {
        let Some(row) = self.0 else { return Ok(None) };
        let mut shape = ptr::null_mut();
        // SAFETY: the function is declared to return a composite type, so `shape` is filled.
        unsafe {
            pg_sys::get_func_result_type(call.function(), ptr::null_mut(), &mut shape);
            let tuple = form(&row, pg_sys::BlessTupleDesc(shape))?;
            Ok(Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)))
        }
    }
}

impl<R: Columns> SqlType for Record<R> {
    fn sql_type() -> String {
        format!("({})", R::sql_types().join(", "))
    }
}

impl<R: Columns> SqlType for Table<R> {
    fn sql_type() -> String {
        format!("setof {}", Record::<R>::sql_type())
    }
}
