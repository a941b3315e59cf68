//! Rust values as datums.

use pgrx::pg_sys::{self, Datum, Oid};

use crate::opinion::Opinion;
use crate::pg::error::{Code, Error, Result};

pub trait FromSql: Sized {
    /// # Safety
    /// `datum` is a live value, not NULL, of the SQL type that `Self` stands for.
    unsafe fn from_datum(datum: Datum) -> Result<Self>;
}

pub trait ToSql {
    /// Allocated in the current memory context. `None` is NULL.
    fn to_datum(&self) -> Option<Datum>;
}

/// Stands for a built-in type, and so can be a parameter or a column of a query.
pub trait Typed {
    const TYPE: Oid;
}

macro_rules! by_value {
    ($($rust:ty = $sql:ident),+) => {$(
        impl FromSql for $rust {
            #[inline]
            unsafe fn from_datum(datum: Datum) -> Result<Self> {
                // SAFETY: the caller vouches for the type.
                Ok(unsafe { pgrx::FromDatum::from_datum(datum, false) }.unwrap_or_default())
            }
        }

        impl ToSql for $rust {
            #[inline]
            fn to_datum(&self) -> Option<Datum> {
                pgrx::IntoDatum::into_datum(*self)
            }
        }

        impl Typed for $rust {
            const TYPE: Oid = pg_sys::$sql;
        }
    )+};
}
by_value!(bool = BOOLOID, i32 = INT4OID, i64 = INT8OID, f64 = FLOAT8OID, Oid = OIDOID);

impl<T: ToSql> ToSql for Option<T> {
    fn to_datum(&self) -> Option<Datum> {
        self.as_ref()?.to_datum()
    }
}

impl<T: ToSql + ?Sized> ToSql for &T {
    fn to_datum(&self) -> Option<Datum> {
        (**self).to_datum()
    }
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Oid = T::TYPE;
}

impl<T: Typed + ?Sized> Typed for &T {
    const TYPE: Oid = T::TYPE;
}

/// `void`.
impl ToSql for () {
    fn to_datum(&self) -> Option<Datum> {
        Some(Datum::null())
    }
}

/// Reads a varlena in place, unless it has to be fetched or decompressed.
///
/// # Safety
/// `datum` is a live varlena.
#[inline]
pub unsafe fn with_bytes<T>(datum: Datum, read: impl FnOnce(&[u8]) -> T) -> T {
    let stored = datum.cast_mut_ptr();
    // SAFETY: the result is the varlena itself, or a copy that is ours to free.
    unsafe {
        let plain = pg_sys::pg_detoast_datum_packed(stored);
        let result = read(pgrx::varlena_to_byte_slice(plain));
        if plain != stored {
            pg_sys::pfree(plain.cast());
        }
        result
    }
}

pub fn varlena(bytes: &[u8]) -> Datum {
    // The server refuses anything near this length with an error of its own.
    let length = bytes.len().min(1 << 30) as i32;
    // SAFETY: no more than `bytes` is read.
    unsafe { pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), length) }.into()
}

/// `bytea`, or any other type whose value is a run of bytes.
pub struct Bytes<B = Vec<u8>>(pub B);

impl FromSql for Bytes {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: the caller vouches for the type.
        Ok(Self(unsafe { with_bytes(datum, <[u8]>::to_vec) }))
    }
}

impl<B: AsRef<[u8]>> ToSql for Bytes<B> {
    fn to_datum(&self) -> Option<Datum> {
        Some(varlena(self.0.as_ref()))
    }
}

impl<B> Typed for Bytes<B> {
    const TYPE: Oid = pg_sys::BYTEAOID;
}

/// The `internal` argument of a type's receive function: all that is left of the message.
pub struct Received(pub Vec<u8>);

impl FromSql for Received {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        let buffer = datum.cast_mut_ptr::<pg_sys::StringInfoData>();
        // SAFETY: the datum is a `StringInfo`, and `pq_getmsgbytes` checks the length.
        unsafe {
            let length = (*buffer).len - (*buffer).cursor;
            let start = pg_sys::pq_getmsgbytes(buffer, length);
            Ok(Self(std::slice::from_raw_parts(start.cast(), length as usize).to_vec()))
        }
    }
}

impl FromSql for Opinion {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: `opinion` is a varlena.
        unsafe { with_bytes(datum, Self::from_bytes) }
            .map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))
    }
}

impl ToSql for Opinion {
    fn to_datum(&self) -> Option<Datum> {
        Some(varlena(&self.to_bytes()))
    }
}
