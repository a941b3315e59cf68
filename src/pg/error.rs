//! Errors as PostgreSQL reports them, and the SQLSTATE of each error of the core.

use std::fmt::Display;
use std::io::ErrorKind;

pub use pgrx::PgSqlErrorCode as Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string(), detail: None, hint: None }
    }

    /// Makes an error that no input should be able to cause.
    pub fn internal(message: impl Display) -> Self {
        Self::new(Code::ERRCODE_INTERNAL_ERROR, message)
    }

    pub fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Makes a closure for `map_err`, where the caller knows better than the core what kind of
    /// input was bad.
    pub fn coded(code: Code) -> impl FnOnce(crate::Error) -> Self {
        move |error| Self { code, ..error.into() }
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self { hint: error.hint(), ..Self::new(code_of(&error), &error) }
    }
}

fn code_of(error: &crate::Error) -> Code {
    use crate::Error::*;
    match error {
        Invalid { .. } | UnknownOption { .. } | UnknownLabel { .. } => {
            Code::ERRCODE_INVALID_PARAMETER_VALUE
        }
        Malformed { .. } | Unsuitable { .. } => Code::ERRCODE_DATA_EXCEPTION,
        Limit { .. } => Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        Unsupported { .. } => Code::ERRCODE_FEATURE_NOT_SUPPORTED,
        Io { source, .. } => match source.kind() {
            ErrorKind::NotFound => Code::ERRCODE_UNDEFINED_FILE,
            ErrorKind::AlreadyExists => Code::ERRCODE_DUPLICATE_FILE,
            ErrorKind::PermissionDenied => Code::ERRCODE_INSUFFICIENT_PRIVILEGE,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Code::ERRCODE_DISK_FULL,
            _ => Code::ERRCODE_IO_ERROR,
        },
        Download { .. } => Code::ERRCODE_IO_ERROR,
        Cancelled => Code::ERRCODE_QUERY_CANCELED,
        Tensor(_) if error.is_out_of_device_memory() => Code::ERRCODE_OUT_OF_MEMORY,
        Tensor(_) => Code::ERRCODE_INTERNAL_ERROR,
    }
}
