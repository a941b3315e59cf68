//! Text between the database's encoding and UTF-8, by the server's own conversions.
//!
//! A text may be a gigabyte long, and a failed allocation in Rust would restart the cluster. So
//! each type here reads a bounded part of it, checks its length first, or leaves it where it is.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};

use bstr::ByteSlice;
use pgrx::pg_sys::{self, Datum, Oid};

use super::value::{BuiltIn, FromSql, SqlType, ToSql, raw_length, sql_type, varlena, with_bytes};
use crate::pg::error::Result;
use crate::support::error::within_limit;
use crate::support::memory;

/// The longest name, label, group, path or other text that is read whole.
pub const MAX_STRING_BYTES: usize = 1 << 16;

/// The longest options. They can hold a thousand labels of a thousand bytes.
const MAX_OPTIONS_BYTES: usize = 2 << 20;

const UTF8: c_int = pg_sys::pg_enc::PG_UTF8 as c_int;
const SQL_ASCII: c_int = pg_sys::pg_enc::PG_SQL_ASCII as c_int;

sql_type!(String = "text", &str = "text", Json = "json", serde_json::Value = "jsonb");
sql_type!(Literal<'_> = "cstring");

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

/// The caller has bounded the length of `bytes`.
pub fn from_server(bytes: &[u8]) -> String {
    convert(bytes, pg_sys::pg_server_to_any, |utf8| utf8.to_str_lossy().into_owned())
}

/// Raises the server's error unless the database's encoding can hold `text`.
pub fn require_storable(text: &str) {
    convert(text.as_bytes(), pg_sys::pg_any_to_server, |_| ());
}

/// Whether the database can store any character.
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

/// A copy of `text` as a C string, in the current memory context.
pub fn to_cstring(text: &str) -> *mut c_char {
    // SAFETY: `pnstrdup` reads no more than the length given.
    let copy = |bytes: &[u8]| unsafe { pg_sys::pnstrdup(bytes.as_ptr().cast(), bytes.len()) };
    convert(text.as_bytes(), pg_sys::pg_any_to_server, copy)
}

/// A `text` of at most `MAX_BYTES`. A longer one is an error, and is never fetched.
pub struct Bounded<const MAX_BYTES: usize>(pub String);

impl<const MAX_BYTES: usize> FromSql<'_> for Bounded<MAX_BYTES> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: `text` is a varlena.
        unsafe {
            let what = "the length in bytes of a name, label or other whole text";
            within_limit(what, raw_length(datum), MAX_BYTES)?;
            Ok(Self(with_bytes(datum, from_server)))
        }
    }
}

impl<const MAX_BYTES: usize> BuiltIn for Bounded<MAX_BYTES> {
    const TYPE: Oid = pg_sys::TEXTOID;
}

impl FromSql<'_> for String {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: the same type.
        Ok(unsafe { Bounded::<MAX_STRING_BYTES>::from_datum(datum) }?.0)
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

impl BuiltIn for str {
    const TYPE: Oid = pg_sys::TEXTOID;
}

impl BuiltIn for String {
    const TYPE: Oid = pg_sys::TEXTOID;
}

/// A result of type `json`, which is stored as its text.
pub struct Json(pub String);

impl ToSql for Json {
    fn to_datum(&self) -> Option<Datum> {
        self.0.to_datum()
    }
}

/// A `cstring`, for the input and output functions of a type. An input is not copied.
pub struct Literal<'a>(pub Cow<'a, str>);

impl<'a> FromSql<'a> for Literal<'a> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: a `cstring` ends in a zero byte. The conversion returns it, or another that lives
        // until the next row.
        let utf8 = unsafe {
            let length = CStr::from_ptr(datum.cast_mut_ptr()).count_bytes() as c_int;
            CStr::from_ptr(pg_sys::pg_server_to_any(datum.cast_mut_ptr(), length, UTF8))
        };
        let text = utf8.to_str().map_err(|cause| crate::Error::malformed("text", cause))?;
        Ok(Self(text.into()))
    }
}

impl ToSql for Literal<'_> {
    fn to_datum(&self) -> Option<Datum> {
        Some(to_cstring(&self.0).into())
    }
}

/// The start of a `text`, up to `BYTES` in the database's encoding. The rest is never fetched.
#[derive(PartialEq)]
pub struct Prefix<const BYTES: usize>(pub String);

impl<const BYTES: usize> FromSql<'_> for Prefix<BYTES> {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        // SAFETY: `text` is a varlena, and a slice of one is a copy that is ours to free.
        unsafe {
            let slice = pg_sys::pg_detoast_datum_slice(datum.cast_mut_ptr(), 0, BYTES as i32);
            let bytes = pgrx::varlena_to_byte_slice(slice);
            let text = if pg_sys::GetDatabaseEncoding() == SQL_ASCII {
                // Such a database holds any bytes, and one stray byte should not fail a whole job.
                bytes.to_str_lossy().into_owned()
            } else {
                let length = bytes.len() as c_int;
                // Finding the last whole character takes a walk over the text, unless none was cut.
                let whole = match bytes.len() < BYTES {
                    true => length,
                    false => pg_sys::pg_mbcliplen(bytes.as_ptr().cast(), length, length),
                };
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

impl<const BYTES: usize> BuiltIn for Prefix<BYTES> {
    const TYPE: Oid = pg_sys::TEXTOID;
}

impl<const BYTES: usize> SqlType for Prefix<BYTES> {
    fn sql_type() -> String {
        String::sql_type()
    }
}

impl BuiltIn for serde_json::Value {
    const TYPE: Oid = pg_sys::JSONBOID;
}

/// Options, given as `jsonb`.
impl FromSql<'_> for serde_json::Value {
    unsafe fn from_datum(datum: Datum) -> Result<Self> {
        let what = "the size of the options in bytes";
        // SAFETY: the datum is `jsonb`, and an output function returns a `cstring`.
        let Literal(json) = unsafe {
            within_limit(what, raw_length(datum), MAX_OPTIONS_BYTES)?;
            let output = pg_sys::OidOutputFunctionCall(pg_sys::F_JSONB_OUT.into(), datum);
            Literal::from_datum(output.into())?
        };
        // A number such as 1e100000 is far longer in print than it is stored.
        within_limit(what, json.len(), MAX_OPTIONS_BYTES)?;
        memory::require("read the options", memory::of_json(json.as_bytes()))?;
        Ok(serde_json::from_str(&json).map_err(|cause| crate::Error::malformed("JSON", cause))?)
    }
}
