//! Rust values as datums.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::error::Result;

/// A value that is read from a datum, which it may borrow for `'a`.
pub trait FromSql<'a>: Sized {
    /// # Safety
    /// `datum` is not NULL, is of the SQL type that `Self` stands for, and lives for `'a`.
    unsafe fn from_datum(datum: Datum) -> Result<Self>;
}

pub trait ToSql {
    /// Converts the value into a datum in the current memory context. `None` stands for NULL.
    fn to_datum(&self) -> Option<Datum>;
}

/// A Rust type that stands for an SQL type in the declaration of a function.
pub trait SqlType {
    /// The type's name, as `format_type` gives it.
    fn sql_type() -> String;
}

/// Implements [`SqlType`]: `sql_type!(i32 = "integer")`.
macro_rules! sql_type {
    ($($rust:ty = $sql:literal),+ $(,)?) => {$(
        impl $crate::pg::server::value::SqlType for $rust {
            fn sql_type() -> String {
                $sql.to_owned()
            }
        }
    )+};
}
pub(crate) use sql_type;

/// Makes a Rust type an argument and a result, given its conversions from and to the bytes of a
/// variable-length SQL type.
macro_rules! varlena_type {
    ($rust:ty = $sql:literal, $decode:expr, $encode:expr) => {
        $crate::pg::server::value::sql_type!($rust = $sql);

        #[allow(unsafe_code)]
        const _: () = {
            use ::pgrx::pg_sys::Datum;
            use $crate::pg::server::value::{FromSql, ToSql, varlena, with_bytes};

            impl FromSql<'_> for $rust {
                unsafe fn from_datum(datum: Datum) -> $crate::pg::error::Result<Self> {
                    // SAFETY: the type is of variable length.
                    unsafe { with_bytes(datum, $decode) }
                }
            }

            impl ToSql for $rust {
                fn to_datum(&self) -> Option<Datum> {
                    Some(varlena(&$encode(self)))
                }
            }
        };
    };
}
pub(crate) use varlena_type;

/// A Rust type that stands for a built-in type, and so can be a parameter or a column of a query.
pub trait BuiltIn {
    const TYPE: Oid;
}

macro_rules! by_value {
    ($($rust:ty = $sql:ident),+) => {$(
        impl FromSql<'_> for $rust {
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

        impl BuiltIn for $rust {
            const TYPE: Oid = pg_sys::$sql;
        }
    )+};
}
by_value!(bool = BOOLOID, i32 = INT4OID, i64 = INT8OID, f64 = FLOAT8OID, Oid = OIDOID);

sql_type!(bool = "boolean", i32 = "integer", i64 = "bigint", f64 = "double precision");
sql_type!(Oid = "regclass", () = "void", Bytea = "bytea", Received<'_> = "internal");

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

impl<T: SqlType> SqlType for Option<T> {
    fn sql_type() -> String {
        T::sql_type()
    }
}

impl<T: BuiltIn> BuiltIn for Option<T> {
    const TYPE: Oid = T::TYPE;
}

impl<T: BuiltIn + ?Sized> BuiltIn for &T {
    const TYPE: Oid = T::TYPE;
}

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

/// The length of a varlena's content, found without fetching or decompressing it.
///
/// # Safety
/// `datum` is a live varlena.
pub unsafe fn raw_length(datum: Datum) -> usize {
    // SAFETY: the caller vouches for the datum.
    unsafe { pg_sys::toast_raw_datum_size(datum) - pg_sys::VARHDRSZ }
}

/// A copy of `bytes` as a varlena, in the current memory context.
pub fn varlena(bytes: &[u8]) -> Datum {
    // The server refuses anything near this length with an error of its own.
    let length = bytes.len().min(1 << 30) as i32;
    // SAFETY: no more than `bytes` is read.
    unsafe { pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), length) }.into()
}

/// The type `bytea`, for [`Borrowed`] and [`Encoded`].
pub struct Bytea;

/// A value of the variable-length SQL type that `T` stands for, left where the server put it.
pub struct Borrowed<'a, T>(Datum, PhantomData<(&'a [u8], T)>);

impl<T> Borrowed<'_, T> {
    #[inline]
    pub fn read<R>(&self, read: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: the datum outlives `self`.
        unsafe { with_bytes(self.0, read) }
    }
}

impl<'a, T> FromSql<'a> for Borrowed<'a, T> {
    #[inline]
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        Ok(Self(datum, PhantomData))
    }
}

impl<T: SqlType> SqlType for Borrowed<'_, T> {
    fn sql_type() -> String {
        T::sql_type()
    }
}

impl BuiltIn for Borrowed<'_, Bytea> {
    const TYPE: Oid = pg_sys::BYTEAOID;
}

/// The bytes of a value of the variable-length SQL type that `T` stands for.
pub struct Encoded<T>(Vec<u8>, PhantomData<T>);

impl<T> Encoded<T> {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(bytes, PhantomData)
    }
}

impl<T> ToSql for Encoded<T> {
    fn to_datum(&self) -> Option<Datum> {
        Some(varlena(&self.0))
    }
}

impl<T: SqlType> SqlType for Encoded<T> {
    fn sql_type() -> String {
        T::sql_type()
    }
}

impl BuiltIn for Encoded<Bytea> {
    const TYPE: Oid = pg_sys::BYTEAOID;
}

/// The `internal` argument of a type's receive function: all that is left of the message.
pub struct Received<'a>(pub &'a [u8]);

impl<'a> FromSql<'a> for Received<'a> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        let buffer = datum.cast_mut_ptr::<pg_sys::StringInfoData>();
        // SAFETY: the datum is a `StringInfo` that lives for `'a`, and `pq_getmsgbytes` checks
        // the length.
        unsafe {
            let length = (*buffer).len - (*buffer).cursor;
            let start = pg_sys::pq_getmsgbytes(buffer, length);
            Ok(Self(std::slice::from_raw_parts(start.cast(), length as usize)))
        }
    }
}
