//! The states of aggregates.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, NodeTag};

use super::call::{Argument, Call};
use super::value::{FromSql, SqlType, ToSql, sql_type, varlena, with_bytes};
use crate::pg::error::{Code, Error, Result};

/// The state of an aggregate, as a value of the variable-length SQL type that `T` stands for. It is
/// changed in place. The server keeps it if it is returned, and otherwise copies its replacement.
pub struct FlatState<'call, T>(Datum, PhantomData<(&'call mut [u8], T)>);

impl<'call, T> FlatState<'call, T> {
    pub fn new(_: &'call Call, bytes: &[u8]) -> Self {
        Self(varlena(bytes), PhantomData)
    }

    pub fn read<R>(&self, read: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: the value lives as long as the call.
        unsafe { with_bytes(self.0, read) }
    }

    /// Lends the bytes to be changed in place. It gives `None` if the value is compressed or stored
    /// elsewhere.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let value = self.0.cast_mut_ptr::<pg_sys::varlena>();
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

impl<'call, T: SqlType> Argument<'call> for Option<FlatState<'call, T>> {
    #[inline]
    fn read(call: &'call Call, index: usize) -> Result<Self> {
        // Any other caller might pass a value that lies in a table's page.
        if call.context(NodeTag::T_AggState).or(call.context(NodeTag::T_WindowAggState)).is_none() {
            return Err(outside_aggregate());
        }
        Ok(call.datum(index).map(|datum| FlatState(datum, PhantomData)))
    }
}

impl<T> ToSql for FlatState<'_, T> {
    #[inline]
    fn to_datum(&self) -> Option<Datum> {
        Some(self.0)
    }
}

impl<T: SqlType> SqlType for FlatState<'_, T> {
    fn sql_type() -> String {
        T::sql_type()
    }
}

/// The memory context of one group. The server cannot see Rust's memory, so a state claims as much
/// of the server's, by which a hash aggregation knows when to spill.
pub struct GroupMemory {
    context: Rc<Cell<Option<pg_sys::MemoryContext>>>,
    claimed_bytes: Cell<usize>,
}

/// The memory that a new group claims for each class. It claims more when its state outgrows that.
const BYTES_PER_CLASS: usize = 1024;

/// Each time that the groups of an aggregate have claimed this much more, there must be room for
/// several times as much.
const BYTES_BETWEEN_CHECKS: usize = 1 << 20;

thread_local! {
    static CLAIMED_SINCE_CHECK: Cell<usize> = const { Cell::new(0) };
}

/// Lives in the context, and tells the handle when that is reset.
struct Expiry(Rc<Cell<Option<pg_sys::MemoryContext>>>);

impl Drop for Expiry {
    fn drop(&mut self) {
        self.0.set(None);
    }
}

impl GroupMemory {
    pub fn of(call: &Call) -> Result<Self> {
        let context = group_context(call)?;
        let handle = Rc::new(Cell::new(Some(context)));
        PgMemoryContexts::For(context).leak_and_drop_on_delete(Expiry(Rc::clone(&handle)));
        Ok(Self { context: handle, claimed_bytes: Cell::new(0) })
    }

    pub fn claimed_bytes(&self) -> usize {
        self.claimed_bytes.get()
    }

    /// Holds at least `bytes` until the group ends. Running out of memory is then an error, and not an
    /// abort.
    pub fn cover(&self, bytes: usize, classes: usize) -> Result<()> {
        let (needed, claimed) = (bytes.max(BYTES_PER_CLASS * classes), self.claimed_bytes.get());
        let Some(context) = self.context.get().filter(|_| needed > claimed) else { return Ok(()) };
        let more = needed.max(2 * claimed) - claimed;
        self.claimed_bytes.set(claimed + more);
        // SAFETY: the context is alive, or `Expiry` would have removed it.
        unsafe { pg_sys::MemoryContextAllocHuge(context, more) };
        let unchecked = CLAIMED_SINCE_CHECK.take() + more;
        if unchecked < BYTES_BETWEEN_CHECKS {
            CLAIMED_SINCE_CHECK.set(unchecked);
            return Ok(());
        }
        Ok(crate::support::memory::require(
            "hold the groups",
            16 * BYTES_BETWEEN_CHECKS + 2 * needed,
        )?)
    }
}

/// A state of type `internal`: a Rust value that is dropped with the server's memory around it.
/// That memory outlives the call.
pub struct Internal<'call, T>(&'call Rc<T>);

impl<'call, T: 'static> Internal<'call, T> {
    /// Makes a state that lives as long as its group.
    pub fn for_group(call: &'call Call, value: T) -> Result<Self> {
        Ok(Self::in_context(PgMemoryContexts::For(group_context(call)?), value))
    }

    /// A state that lives until the server moves on to the next row.
    pub fn for_row(_: &'call Call, value: T) -> Self {
        Self::in_context(PgMemoryContexts::CurrentMemoryContext, value)
    }

    fn in_context(mut context: PgMemoryContexts, value: T) -> Self {
        // SAFETY: the server resets neither context while a call is in progress.
        Self(unsafe { &*context.leak_and_drop_on_delete(Rc::new(value)) })
    }

    pub fn get(&self) -> &'call Rc<T> {
        self.0
    }
}

impl<'call, T> FromSql<'call> for Internal<'call, T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: an aggregate passes only the states that its own functions returned.
        Ok(Self(unsafe { &*datum.cast_mut_ptr() }))
    }
}

impl<T> ToSql for Internal<'_, T> {
    fn to_datum(&self) -> Option<Datum> {
        Some(std::ptr::from_ref(self.0).into())
    }
}

impl<T> SqlType for Internal<'_, T> {
    fn sql_type() -> String {
        "internal".to_owned()
    }
}

/// The second argument of a deserialising function, which only keeps SQL from calling it.
pub struct Unused;

sql_type!(Unused = "internal");

impl FromSql<'_> for Unused {
    unsafe fn from_datum(_: Datum) -> Result<Self> {
        Ok(Self)
    }
}

fn group_context(call: &Call) -> Result<pg_sys::MemoryContext> {
    let mut context = std::ptr::null_mut();
    // SAFETY: the server fills `context` when it answers that this is an aggregate.
    let is_aggregate = unsafe { pg_sys::AggCheckCallContext(call.info(), &mut context) } != 0;
    is_aggregate.then_some(context).ok_or_else(outside_aggregate)
}

fn outside_aggregate() -> Error {
    Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "this function can only serve an aggregate")
}
