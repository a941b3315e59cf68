//! Messages to the client. pgrx would send UTF-8 whatever the database's encoding.

use std::ffi::c_char;

use pgrx::pg_sys::{self, ErrorData};

use super::text;
use crate::pg::error::{Code, Error};

pub fn notice(message: &str) {
    remark(pg_sys::NOTICE, &Error::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message));
}

pub fn warning(message: &str, hint: &str) {
    remark(pg_sys::WARNING, &Error::new(Code::ERRCODE_WARNING, message).with_hint(hint));
}

fn remark(level: u32, remark: &Error) {
    let mut data = error_data(level, remark);
    // SAFETY: the server copies the texts, which are ours to free.
    unsafe {
        pg_sys::ThrowErrorData(&mut data);
        for text in [data.message, data.hint].into_iter().filter(|text| !text.is_null()) {
            pg_sys::pfree(text.cast());
        }
    }
}

/// An error whose texts are in the server's memory, so that raising it leaks nothing.
pub struct Failure(*mut ErrorData);

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let data = error_data(pg_sys::PGERROR, &error);
        // SAFETY: `palloc` returns aligned memory of the size asked for.
        unsafe {
            let stored = pg_sys::palloc(size_of::<ErrorData>()).cast::<ErrorData>();
            stored.write(data);
            Self(stored)
        }
    }
}

impl Failure {
    /// # Safety
    /// No Rust frame between here and the server has anything to drop.
    pub(super) unsafe fn raise(self) -> ! {
        // pgrx's binding would catch the error again.
        unsafe extern "C-unwind" {
            fn ThrowErrorData(data: *mut ErrorData);
        }
        // SAFETY: the caller allows the jump.
        unsafe { ThrowErrorData(self.0) };
        unreachable!("an error does not return")
    }
}

fn error_data(level: u32, error: &Error) -> ErrorData {
    let optional = |text: &Option<String>| text.as_deref().map_or(std::ptr::null_mut(), line);
    ErrorData {
        elevel: level as i32,
        sqlerrcode: error.code as i32,
        message: line(&error.message),
        detail: optional(&error.detail),
        hint: optional(&error.hint),
        filename: c"pg_enn".as_ptr(),
        ..ErrorData::default()
    }
}

fn line(message: &str) -> *mut c_char {
    text::to_cstring(&printable(message))
}

/// Replaces the two characters that a message can hold and a database may be unable to store.
pub fn printable(message: &str) -> String {
    message.replace(['\0', char::REPLACEMENT_CHARACTER], "?")
}
