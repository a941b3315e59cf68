//! Plain Rust functions as SQL functions.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, Oid};

use super::value::{FromSql, SqlType, ToSql};
use super::{report, spi};
use crate::pg::error::{Code, Error, Result};

/// Exports functions under their own names, for `AS 'MODULE_PATHNAME'` in `sql/`.
///
/// Each takes an optional `&Call`, then one [`Argument`] per SQL argument, and returns a `Result`
/// of something [`Returned`]. The declaration in `sql/` must give the matching types. To check
/// that, a test calls `NAME_signature`, which is exported too and gives the types that Rust has.
macro_rules! export {
    ($($function:ident),+ $(,)?) => {$(
        $crate::pg::server::call::export!(@symbol stringify!($function), $function);
        $crate::pg::server::call::export!(
            @symbol concat!(stringify!($function), "_signature"),
            || Ok($crate::pg::server::call::signature_of($function))
        );
    )+};
    (@symbol $symbol:expr, $function:expr) => {
        #[allow(unsafe_code)]
        const _: () = {
            use ::pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};
            use $crate::pg::server::call::{Function, dispatch};

            #[unsafe(export_name = concat!("pg_finfo_", $symbol))]
            extern "C" fn convention() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn entry(info: FunctionCallInfo) -> Datum {
                // SAFETY: only the function manager calls this, with a call in progress.
                unsafe { dispatch(info, |call| Function::run($function, call)) }
            }
        };
    };
}
pub(crate) use export;

/// A call in progress. Whatever borrows from it, such as an argument, ends with the call.
pub struct Call(pg_sys::FunctionCallInfo);

impl Call {
    /// The pointer is valid for as long as `self` is borrowed.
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

    /// A value that is shared by all the calls from one place in a plan. It is an error for one
    /// function to ask for two types.
    pub fn call_site<T: Default + Any>(&self) -> Result<&T> {
        // SAFETY: `fn_extra` is the function's own to use, only this method sets it, and it lives
        // as long as `fn_mcxt`, which outlives the call.
        let kept = unsafe {
            let function = (*self.0).flinfo;
            if (*function).fn_extra.is_null() {
                let value: Box<dyn Any> = Box::<T>::default();
                let mut memory = PgMemoryContexts::For((*function).fn_mcxt);
                (*function).fn_extra = memory.leak_and_drop_on_delete(value).cast();
            }
            &*(*function).fn_extra.cast::<Box<dyn Any>>()
        };
        kept.downcast_ref().ok_or_else(|| Error::internal("a call site holds another type"))
    }

    /// Gives what `make` gives for these bytes, and keeps it until this place in the plan meets others.
    pub fn remembered<T: Any>(
        &self,
        bytes: &[u8],
        make: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Rc<T>> {
        let last = self.call_site::<RefCell<Option<(Vec<u8>, Rc<T>)>>>()?;
        let entry = match last.take().filter(|(known, _)| known == bytes) {
            Some(entry) => entry,
            None => {
                let made = Rc::new(make(bytes)?);
                crate::support::memory::require("remember an argument", bytes.len())?;
                (bytes.to_vec(), made)
            }
        };
        Ok(last.borrow_mut().insert(entry).1.clone())
    }

    fn argument_name(&self, index: usize) -> Result<String> {
        let names = spi::select(
            "SELECT proargnames[$2] FROM pg_catalog.pg_proc WHERE oid OPERATOR(pg_catalog.=) $1",
            &[&self.function(), &(index as i32 + 1)],
            |row| row.optional::<String>(0),
        )?;
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        Ok(name.unwrap_or_else(|| (index + 1).to_string()))
    }

    #[cold]
    fn null_argument(&self, index: usize) -> Result<Error> {
        let message = format!("argument {} must not be NULL", self.argument_name(index)?);
        Ok(Error::new(Code::ERRCODE_NULL_VALUE_NOT_ALLOWED, message))
    }

    #[cold]
    fn bad_argument(&self, index: usize, error: Error) -> Error {
        let name = self.argument_name(index).ok();
        Error { detail: name.map(|name| format!("It was given as argument {name}.")), ..error }
    }
}

/// An argument of a function. `Option<T>` accepts NULL, and `T` refuses it.
pub trait Argument<'call>: SqlType + Sized {
    /// Whether a declaration may leave it out.
    const IS_OPTIONAL: bool = true;

    fn read(call: &'call Call, index: usize) -> Result<Self>;
}

impl<'call, T: FromSql<'call> + SqlType> Argument<'call> for Option<T> {
    #[inline]
    fn read(call: &'call Call, index: usize) -> Result<Self> {
        // SAFETY: the declaration gives this argument the type that `T` reads, as a test checks,
        // and an argument lives as long as its call.
        let value = call.datum(index).map(|datum| unsafe { T::from_datum(datum) }).transpose();
        value.map_err(|error| call.bad_argument(index, error))
    }
}

impl<'call, T: FromSql<'call> + SqlType> Argument<'call> for T {
    const IS_OPTIONAL: bool = false;

    #[inline]
    fn read(call: &'call Call, index: usize) -> Result<Self> {
        Option::read(call, index)?.map_or_else(|| Err(call.null_argument(index)?), Ok)
    }
}

/// A function's result. `None` is NULL.
pub trait Returned: SqlType {
    fn deliver(self, call: &Call) -> Result<Option<Datum>>;
}

impl<T: ToSql + SqlType> Returned for T {
    #[inline]
    fn deliver(self, _: &Call) -> Result<Option<Datum>> {
        Ok(self.to_datum())
    }
}

/// A function that `export!` accepts. `Signature` only keeps the implementations apart.
pub trait Function<'call, Signature> {
    fn run(self, call: &'call Call) -> Result<Option<Datum>>;

    /// The SQL types, as in `text, integer? -> opinion`. A `?` marks an optional argument.
    fn signature() -> String;
}

pub fn signature_of<'call, S, F: Function<'call, S>>(_: F) -> String {
    F::signature()
}

fn argument_type<'call, A: Argument<'call>>() -> String {
    A::sql_type() + if A::IS_OPTIONAL { "?" } else { "" }
}

macro_rules! function_of {
    ($($argument:ident $index:literal),*) => {
        function_of!(@with [$($argument $index),*] fn($($argument),*) -> R, call, [], []);
        function_of!(
            @with [$($argument $index),*] (Call, fn($($argument),*) -> R), call, [&'call Call,], [call,]
        );
    };
    (@with [$($argument:ident $index:literal),*] $signature:ty, $call:ident,
     [$($first_type:tt)*], [$($first:tt)*]) => {
        impl<'call, F, R: Returned, $($argument: Argument<'call>),*> Function<'call, $signature> for F
        where
            F: FnOnce($($first_type)* $($argument),*) -> Result<R>,
        {
            #[inline]
            fn run(self, $call: &'call Call) -> Result<Option<Datum>> {
                self($($first)* $($argument::read($call, $index)?),*)?.deliver($call)
            }

            fn signature() -> String {
                let arguments: &[String] = &[$(argument_type::<$argument>()),*];
                format!("{} -> {}", arguments.join(", "), R::sql_type())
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
pub unsafe fn dispatch(
    info: pg_sys::FunctionCallInfo,
    function: impl FnOnce(&Call) -> Result<Option<Datum>>,
) -> Datum {
    let run = || function(&Call(info)).map_err(report::Failure::from);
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
