//! The states of aggregates.

use std::rc::Rc;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, NodeTag};

use super::call::{Argument, Call};
use super::value::{FromSql, ToSql, varlena, with_bytes};
use crate::pg::error::{Code, Error, Result};

/// An argument of variable length, left where the server put it.
pub struct Borrowed(Datum);

impl Borrowed {
    #[inline]
    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: an argument is live for as long as its call.
        unsafe { with_bytes(self.0, read) }
    }
}

impl FromSql for Borrowed {
    #[inline]
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        Ok(Self(datum))
    }
}

/// The state of an aggregate, as a value of variable length that is changed in place. The server
/// keeps it if it is returned, and otherwise copies its replacement.
pub struct FlatState(Borrowed);

impl FlatState {
    pub fn new(bytes: &[u8]) -> Self {
        Self(Borrowed(varlena(bytes)))
    }

    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.0.read(read)
    }

    /// `None` if the value is compressed or stored elsewhere.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let value = self.0.0.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: the value is ours, or the state of an aggregate, which its transition function
        // may change. A plain varlena holds as many bytes as its header says.
        unsafe {
            pgrx::varlena::varatt_is_4b_u(value).then(|| {
                let length = pgrx::varlena::varsize_4b(value) - pg_sys::VARHDRSZ;
                std::slice::from_raw_parts_mut(value.cast::<u8>().add(pg_sys::VARHDRSZ), length)
            })
        }
    }
}

impl Argument for Option<FlatState> {
    #[inline]
    fn read(call: &Call, index: usize) -> Result<Self> {
        // Any other caller might pass a value that lies in a table's page.
        if call.context(NodeTag::T_AggState).or(call.context(NodeTag::T_WindowAggState)).is_none() {
            return Err(outside_aggregate());
        }
        Ok(call.datum(index).map(|datum| FlatState(Borrowed(datum))))
    }
}

impl ToSql for FlatState {
    #[inline]
    fn to_datum(&self) -> Option<Datum> {
        Some(self.0.0)
    }
}

/// A state of type `internal`: a Rust value that is dropped with the server's memory around it.
pub struct Internal<T>(*const Rc<T>);

impl<T> Internal<T> {
    /// For as long as the group lives. The server cannot see Rust's memory, so `weight` bytes of
    /// its own are held too, by which it knows when to spill.
    pub fn for_group(call: &Call, value: T, weight: usize) -> Result<Self> {
        let mut memory = std::ptr::null_mut();
        // SAFETY: the server fills `memory` when it answers that this is an aggregate.
        unsafe {
            if pg_sys::AggCheckCallContext(call.info(), &mut memory) == 0 {
                return Err(outside_aggregate());
            }
            pg_sys::MemoryContextAlloc(memory, weight);
        }
        Ok(Self(PgMemoryContexts::For(memory).leak_and_drop_on_delete(Rc::new(value))))
    }

    /// Until the server moves on to the next row.
    pub fn for_row(value: T) -> Self {
        Self(PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(Rc::new(value)))
    }

    pub fn get(&self) -> &Rc<T> {
        // SAFETY: the server passes a state only while the memory that holds it lives.
        unsafe { &*self.0 }
    }
}

impl<T> FromSql for Internal<T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        Ok(Self(datum.cast_mut_ptr()))
    }
}

impl<T> ToSql for Internal<T> {
    fn to_datum(&self) -> Option<Datum> {
        Some(self.0.into())
    }
}

/// A value shared by the calls from one place in a plan. One function must always ask for one type.
pub fn call_site<T: Default>(call: &Call) -> &T {
    // SAFETY: `fn_extra` is the function's own to use, and lives as long as `fn_mcxt`.
    unsafe {
        let function = (*call.info()).flinfo;
        if (*function).fn_extra.is_null() {
            let mut memory = PgMemoryContexts::For((*function).fn_mcxt);
            (*function).fn_extra = memory.leak_and_drop_on_delete(T::default()).cast();
        }
        &*(*function).fn_extra.cast()
    }
}

fn outside_aggregate() -> Error {
    Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "this function can only serve an aggregate")
}
