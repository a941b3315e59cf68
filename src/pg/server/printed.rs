//! An argument that is declared as `"any"`, read as a cast to `text` would give it.

use pgrx::pg_sys;

use super::call::{Argument, Call};
use super::text::{Literal, MAX_STRING_BYTES};
use super::value::{FromSql, raw_length, sql_type};
use crate::pg::error::{Error, Result};
use crate::support::error::within_limit;

pub struct Printed(pub String);

impl Printed {
    /// Whether an argument's type is a float or `numeric`, as that of a measurement is.
    pub fn is_fractional(call: &Call, index: usize) -> bool {
        // SAFETY: the server gives no type for an argument that the call lacks.
        let kind = unsafe { pg_sys::get_fn_expr_argtype((*call.info()).flinfo, index as i32) };
        // SAFETY: the type exists.
        let base = (kind != pg_sys::InvalidOid).then(|| unsafe { pg_sys::getBaseType(kind) });
        matches!(base, Some(pg_sys::FLOAT4OID | pg_sys::FLOAT8OID | pg_sys::NUMERICOID))
    }
}

sql_type!(Printed = "\"any\"");

impl<'call> Argument<'call> for Option<Printed> {
    fn read(call: &'call Call, index: usize) -> Result<Self> {
        let Some(datum) = call.datum(index) else { return Ok(None) };
        let what = "the length in bytes of a label or a group";
        // SAFETY: the call's expression gives the type of the datum, whose own output function reads
        // it and returns a `cstring`.
        let (kind, Literal(text)) = unsafe {
            let kind = pg_sys::get_fn_expr_argtype((*call.info()).flinfo, index as i32);
            if kind == pg_sys::InvalidOid {
                return Err(Error::internal("the type of an argument is unknown"));
            }
            let (mut output, mut is_varlena) = (pg_sys::InvalidOid, false);
            pg_sys::getTypeOutputInfo(kind, &mut output, &mut is_varlena);
            within_limit(what, if is_varlena { raw_length(datum) } else { 0 }, MAX_STRING_BYTES)?;
            let printed = pg_sys::OidOutputFunctionCall(output, datum);
            (pg_sys::getBaseType(kind), Literal::from_datum(printed.into())?)
        };
        within_limit(what, text.len(), MAX_STRING_BYTES)?;
        // The casts of these two types differ from their output.
        let text = match kind {
            pg_sys::BOOLOID => (text == "t").to_string(),
            pg_sys::BPCHAROID => text.trim_end_matches(' ').to_owned(),
            _ => text.into_owned(),
        };
        Ok(Some(Printed(text)))
    }
}
