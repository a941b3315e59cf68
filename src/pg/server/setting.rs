//! Settings that `SET` checks.

use std::ffi::{CStr, CString, c_char, c_void};

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

pub trait Check {
    /// The hint for a value that is refused.
    const EXPECTED: &CStr;

    /// `value` is in the database's encoding, and may be of any length.
    fn accepts(value: &[u8]) -> bool;
}

pub fn define_checked<C: Check>(
    name: &'static CStr,
    about: &'static CStr,
    setting: &'static GucSetting<Option<CString>>,
) {
    let (context, flags) = (GucContext::Userset, GucFlags::default());
    // SAFETY: the hook neither raises an error nor panics.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            name,
            about,
            c"",
            setting,
            context,
            flags,
            Some(check::<C>),
            None,
            None,
        );
    }
}

unsafe extern "C-unwind" fn check<C: Check>(
    value: *mut *mut c_char,
    _extra: *mut *mut c_void,
    _source: pg_sys::GucSource::Type,
) -> bool {
    // SAFETY: a setting with a default always has a C string, and the server only reads the hint.
    unsafe {
        pg_sys::GUC_check_errhint_string = C::EXPECTED.as_ptr().cast_mut();
        C::accepts(CStr::from_ptr(*value).to_bytes())
    }
}

/// Makes a misspelt setting an error.
pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: the server copies the prefix.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}
