//! Text between the database's encoding and UTF-8, by the server's own conversions.

use std::ffi::{CStr, c_char, c_int};

use pgrx::pg_sys::{self, Datum, Oid};

use super::value::{FromSql, ToSql, Typed, varlena, with_bytes};
use crate::pg::error::Result;

const UTF8: c_int = pg_sys::pg_enc::PG_UTF8 as c_int;
const SQL_ASCII: c_int = pg_sys::pg_enc::PG_SQL_ASCII as c_int;

type Conversion = unsafe fn(*const c_char, c_int, c_int) -> *mut c_char;

fn convert<T>(bytes: &[u8], conversion: Conversion, read: impl FnOnce(&[u8]) -> T) -> T {
    let source = bytes.as_ptr().cast::<c_char>();
    // SAFETY: a conversion returns its input, or a new C string that is ours to free. No text
    // in a backend is longer than 1 GB.
    unsafe {
        let converted = conversion(source, bytes.len() as c_int, UTF8);
        if converted.cast_const() == source {
            return read(bytes);
        }
        let result = read(CStr::from_ptr(converted).to_bytes());
        pg_sys::pfree(converted.cast());
        result
    }
}

pub fn from_server(bytes: &[u8]) -> String {
    convert(bytes, pg_sys::pg_server_to_any, |utf8| String::from_utf8_lossy(utf8).into_owned())
}

/// Raises the server's error unless the database's encoding can hold `text`.
pub fn require_storable(text: &str) {
    convert(text.as_bytes(), pg_sys::pg_any_to_server, |_| ());
}

/// Whether any character can be stored.
pub fn is_unicode() -> bool {
    // SAFETY: reads a setting of the database.
    unsafe { pg_sys::GetDatabaseEncoding() == UTF8 }
}

/// Whether every text that the database can hold can be read.
pub fn always_converts() -> bool {
    const LATIN1: c_int = pg_sys::pg_enc::PG_LATIN1 as c_int;
    // SAFETY: reads a setting of the database.
    [UTF8, SQL_ASCII, LATIN1].contains(&unsafe { pg_sys::GetDatabaseEncoding() })
}

/// A C string in the current memory context.
pub fn to_cstring(text: &str) -> *mut c_char {
    // SAFETY: `pnstrdup` reads no more than the length given.
    let copy = |bytes: &[u8]| unsafe { pg_sys::pnstrdup(bytes.as_ptr().cast(), bytes.len()) };
    convert(text.as_bytes(), pg_sys::pg_any_to_server, copy)
}

impl FromSql for String {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: `text` is a varlena.
        Ok(unsafe { with_bytes(datum, from_server) })
    }
}

impl ToSql for str {
    fn to_datum(&self) -> Option<Datum> {
        Some(convert(self.as_bytes(), pg_sys::pg_any_to_server, varlena))
    }
}

impl ToSql for String {
    fn to_datum(&self) -> Option<Datum> {
        self.as_str().to_datum()
    }
}

impl Typed for str {
    const TYPE: Oid = pg_sys::TEXTOID;
}

impl Typed for String {
    const TYPE: Oid = pg_sys::TEXTOID;
}

/// `cstring`, for the input and output functions of a type.
pub struct Literal(pub String);

impl FromSql for Literal {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: a `cstring` ends in a zero byte.
        Ok(Self(from_server(unsafe { CStr::from_ptr(datum.cast_mut_ptr()) }.to_bytes())))
    }
}

impl ToSql for Literal {
    fn to_datum(&self) -> Option<Datum> {
        Some(to_cstring(&self.0).into())
    }
}

/// The start of a `text`, up to `BYTES` in the database's encoding. The rest is never fetched.
#[derive(PartialEq)]
pub struct Prefix<const BYTES: usize>(pub String);

impl<const BYTES: usize> FromSql for Prefix<BYTES> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: `text` is a varlena, and a slice of one is a copy that is ours to free.
        unsafe {
            let slice = pg_sys::pg_detoast_datum_slice(datum.cast_mut_ptr(), 0, BYTES as i32);
            let bytes = pgrx::varlena_to_byte_slice(slice);
            let text = if pg_sys::GetDatabaseEncoding() == SQL_ASCII {
                // Such a database holds any bytes, and one stray byte should not fail a whole job.
                String::from_utf8_lossy(bytes).into_owned()
            } else {
                let length = bytes.len() as c_int;
                let whole = pg_sys::pg_mbcliplen(bytes.as_ptr().cast(), length, length);
                from_server(&bytes[..whole as usize])
            };
            pg_sys::pfree(slice.cast());
            Ok(Self(text))
        }
    }
}

impl<const BYTES: usize> AsRef<str> for Prefix<BYTES> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl<const BYTES: usize> Typed for Prefix<BYTES> {
    const TYPE: Oid = pg_sys::TEXTOID;
}

/// `jsonb`.
impl FromSql for serde_json::Value {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: the datum is `jsonb`, and an output function returns a `cstring`.
        let Literal(json) = unsafe {
            let output = pg_sys::OidOutputFunctionCall(pg_sys::F_JSONB_OUT.into(), datum);
            Literal::from_datum(output.into())?
        };
        Ok(serde_json::from_str(&json).map_err(|cause| crate::Error::malformed("JSON", cause))?)
    }
}
