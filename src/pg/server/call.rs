//! Plain Rust functions as SQL functions.

use pgrx::pg_sys::{self, Datum, Oid};

use super::value::{FromSql, ToSql};
use super::{report, spi};
use crate::pg::error::{Code, Error, Result};

/// Exports functions under their own names, for `AS 'MODULE_PATHNAME'` in `sql/`.
///
/// Each takes an optional `&Call`, then one [`Argument`] per SQL argument, and returns a `Result`
/// of something [`Returned`]. The declaration in `sql/` must give the matching types.
macro_rules! export {
    ($($function:ident),+ $(,)?) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use ::pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($function)))]
            extern "C" fn convention() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = stringify!($function))]
            unsafe extern "C-unwind" fn entry(info: FunctionCallInfo) -> Datum {
                // SAFETY: only the function manager calls this, with a call in progress.
                unsafe { $crate::pg::server::call::dispatch(info, $function) }
            }
        };
    )+};
}
pub(crate) use export;

/// A call in progress.
pub struct Call(pg_sys::FunctionCallInfo);

impl Call {
    /// Valid for as long as `self` is borrowed.
    pub fn info(&self) -> pg_sys::FunctionCallInfo {
        self.0
    }

    pub fn function(&self) -> Oid {
        // SAFETY: the function manager fills `flinfo` for every call that comes from SQL.
        unsafe { (*(*self.0).flinfo).fn_oid }
    }

    /// The node that describes a trigger's or a procedure's caller, if it has this tag.
    pub(super) fn context(&self, tag: pg_sys::NodeTag) -> Option<*mut pg_sys::Node> {
        // SAFETY: `context` is null or a node.
        unsafe { Some((*self.0).context).filter(|node| !node.is_null() && (**node).type_ == tag) }
    }

    /// `None` for NULL, and past the last argument, so that overloads can share a function.
    #[inline]
    pub fn datum(&self, index: usize) -> Option<Datum> {
        // SAFETY: `args` holds `nargs` entries.
        let arguments = unsafe { (*self.0).args.as_slice((*self.0).nargs as usize) };
        arguments.get(index).filter(|argument| !argument.isnull).map(|argument| argument.value)
    }

    fn null_argument(&self, index: usize) -> Result<Error> {
        let name = spi::select(
            "SELECT proargnames[$2] FROM pg_catalog.pg_proc WHERE oid OPERATOR(pg_catalog.=) $1",
            &[&self.function(), &(index as i32 + 1)],
            |row| row.optional::<String>(0),
        )?;
        let name = name.into_iter().flatten().next().unwrap_or_else(|| (index + 1).to_string());
        let message = format!("argument {name} must not be NULL");
        Ok(Error::new(Code::ERRCODE_NULL_VALUE_NOT_ALLOWED, message))
    }
}

/// `Option<T>` accepts NULL, and `T` refuses it.
pub trait Argument: Sized {
    fn read(call: &Call, index: usize) -> Result<Self>;
}

impl<T: FromSql> Argument for Option<T> {
    #[inline]
    fn read(call: &Call, index: usize) -> Result<Self> {
        // SAFETY: the function's declaration gives this argument the type that `T` reads.
        call.datum(index).map(|datum| unsafe { T::from_datum(datum) }).transpose()
    }
}

impl<T: FromSql> Argument for T {
    #[inline]
    fn read(call: &Call, index: usize) -> Result<Self> {
        Option::read(call, index)?.map_or_else(|| Err(call.null_argument(index)?), Ok)
    }
}

/// A function's result. `None` is NULL.
pub trait Returned {
    fn deliver(self, call: &Call) -> Result<Option<Datum>>;
}

impl<T: ToSql> Returned for T {
    #[inline]
    fn deliver(self, _: &Call) -> Result<Option<Datum>> {
        Ok(self.to_datum())
    }
}

/// A function that [`export!`] accepts. `Signature` only keeps the implementations apart.
pub trait Function<Signature> {
    fn run(self, call: &Call) -> Result<Option<Datum>>;
}

macro_rules! function_of {
    ($($argument:ident $index:literal),*) => {
        impl<F, R: Returned, $($argument: Argument),*> Function<fn($($argument),*) -> R> for F
        where
            F: FnOnce($($argument),*) -> Result<R>,
        {
            #[inline]
            fn run(self, call: &Call) -> Result<Option<Datum>> {
                self($($argument::read(call, $index)?),*)?.deliver(call)
            }
        }

        impl<F, R: Returned, $($argument: Argument),*> Function<(Call, fn($($argument),*) -> R)> for F
        where
            F: FnOnce(&Call, $($argument),*) -> Result<R>,
        {
            #[inline]
            fn run(self, call: &Call) -> Result<Option<Datum>> {
                self(call, $($argument::read(call, $index)?),*)?.deliver(call)
            }
        }
    };
}
function_of!();
function_of!(A0 0);
function_of!(A0 0, A1 1);
function_of!(A0 0, A1 1, A2 2);
function_of!(A0 0, A1 1, A2 2, A3 3);
function_of!(A0 0, A1 1, A2 2, A3 3, A4 4);
function_of!(A0 0, A1 1, A2 2, A3 3, A4 4, A5 5);
function_of!(A0 0, A1 1, A2 2, A3 3, A4 4, A5 5, A6 6);
function_of!(A0 0, A1 1, A2 2, A3 3, A4 4, A5 5, A6 6, A7 7);

/// # Safety
/// `info` is the call in progress, and the caller's frame has nothing to drop.
#[inline]
pub unsafe fn dispatch<S>(info: pg_sys::FunctionCallInfo, function: impl Function<S>) -> Datum {
    let run = || function.run(&Call(info)).map_err(report::Failure::from);
    // SAFETY: the guard and `raise` jump over this frame and the caller's only, and by then
    // everything that owns memory has been dropped.
    unsafe {
        match pg_sys::panic::pgrx_extern_c_guard(run) {
            Ok(result) => {
                (*info).isnull = result.is_none();
                result.unwrap_or(Datum::null())
            }
            Err(failure) => failure.raise(),
        }
    }
}
