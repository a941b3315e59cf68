//! Who is calling, and where.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pgrx::pg_sys::{self, Datum, Oid};

use super::text;

pub fn user_name() -> String {
    // SAFETY: the server returns a C string or raises an error.
    text::from_server(
        unsafe { CStr::from_ptr(pg_sys::GetUserNameFromId(pg_sys::GetUserId(), false)) }.to_bytes(),
    )
}

/// Whether the caller has the rights of `role`. Only a superuser has those of a missing role.
pub fn acts_as(role: &str) -> bool {
    // SAFETY: catalog look-ups, by a C string.
    unsafe {
        let role = pg_sys::get_role_oid(text::to_cstring(role), true);
        pg_sys::superuser()
            || role != Oid::INVALID && pg_sys::has_privs_of_role(pg_sys::GetUserId(), role)
    }
}

/// Runs `work` as the owner of schema `enn` with a safe `search_path`, as a `SECURITY DEFINER`
/// function would. It must run none of the caller's SQL.
pub fn as_catalog_owner<T>(work: impl FnOnce() -> T) -> T {
    let (mut caller, mut context, none) = (Oid::INVALID, 0, Datum::null());
    let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    // SAFETY: both changes are undone below, or by the abort if `work` unwinds.
    unsafe {
        pg_sys::get_namespace_oid(c"enn".as_ptr(), false);
        let owner = pg_sys::GetSysCacheOid(
            pg_sys::SysCacheIdentifier::NAMESPACENAME as i32,
            pg_sys::Anum_pg_namespace_nspowner as i16,
            c"enn".as_ptr().into(),
            none,
            none,
            none,
        );
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
        pg_sys::SetUserIdAndSecContext(owner, context | restricted as i32);
        let settings = pg_sys::NewGUCNestLevel();
        pg_sys::set_config_option(
            c"search_path".as_ptr(),
            c"pg_catalog, pg_temp".as_ptr(),
            pg_sys::GucContext::PGC_USERSET,
            pg_sys::GucSource::PGC_S_SESSION,
            pg_sys::GucAction::GUC_ACTION_SAVE,
            true,
            0,
            false,
        );
        let result = work();
        pg_sys::AtEOXact_GUC(true, settings);
        pg_sys::SetUserIdAndSecContext(caller, context);
        result
    }
}

pub fn database() -> Oid {
    // SAFETY: set once, when the backend starts.
    unsafe { pg_sys::MyDatabaseId }
}

/// True in a parallel worker, and in its leader while the plan runs.
pub fn in_parallel_plan() -> bool {
    // SAFETY: reads the transaction's state.
    unsafe { pg_sys::IsInParallelMode() }
}

/// Where extensions are installed: `pg_config --sharedir`.
pub fn share_folder() -> PathBuf {
    let mut path = [0 as c_char; pg_sys::MAXPGPATH as usize];
    // SAFETY: the server writes a C string of at most `MAXPGPATH` bytes.
    unsafe {
        pg_sys::get_share_path((&raw const pg_sys::my_exec_path).cast(), path.as_mut_ptr());
        OsStr::from_bytes(CStr::from_ptr(path.as_ptr()).to_bytes()).into()
    }
}

/// Only while the library is being loaded.
pub fn set_environment(name: &str, value: &str) {
    // SAFETY: a backend has one thread until this library starts more.
    unsafe { std::env::set_var(name, value) }
}

/// Unwinds if the statement was cancelled or has timed out.
pub fn check_for_interrupts() {
    pg_sys::check_for_interrupts!();
}
