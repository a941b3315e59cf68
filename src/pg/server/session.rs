//! Who is calling, and where.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pgrx::pg_sys::{self, Datum, Oid};

use super::text;

/// The role whose rights are in force.
pub fn user() -> Oid {
    // SAFETY: reads the session's state.
    unsafe { pg_sys::GetUserId() }
}

pub fn user_name() -> String {
    // SAFETY: the server returns a C string or raises an error.
    text::from_server(
        unsafe { CStr::from_ptr(pg_sys::GetUserNameFromId(pg_sys::GetUserId(), false)) }.to_bytes(),
    )
}

/// The role that has this name now.
pub fn role_named(name: &str) -> Option<Oid> {
    // SAFETY: a catalog look-up, by a C string.
    Some(unsafe { pg_sys::get_role_oid(text::to_cstring(name), true) })
        .filter(|&role| role != Oid::INVALID)
}

/// Finds a role's name. It gives `None` if the role was dropped.
pub fn name_of_role(role: Oid) -> Option<String> {
    // SAFETY: the server returns a C string, or null for a missing role.
    unsafe {
        let name = pg_sys::GetUserNameFromId(role, true);
        (!name.is_null()).then(|| text::from_server(CStr::from_ptr(name).to_bytes()))
    }
}

/// Whether the caller has the rights of `role`. Only a superuser has those of a missing role.
pub fn acts_as(role: &str) -> bool {
    // SAFETY: catalog look-ups.
    unsafe {
        pg_sys::superuser()
            || role_named(role).is_some_and(|it| pg_sys::has_privs_of_role(pg_sys::GetUserId(), it))
    }
}

/// Runs `work` as the owner of schema `enn`. It must run none of the caller's SQL.
pub fn as_catalog_owner<T>(work: impl FnOnce() -> T) -> T {
    let none = Datum::null();
    // SAFETY: catalog look-ups, of which the first fails if there is no such schema.
    let owner = unsafe {
        pg_sys::get_namespace_oid(c"enn".as_ptr(), false);
        pg_sys::GetSysCacheOid(
            pg_sys::SysCacheIdentifier::NAMESPACENAME as i32,
            pg_sys::Anum_pg_namespace_nspowner as i16,
            c"enn".as_ptr().into(),
            none,
            none,
            none,
        )
    };
    as_role(owner, work)
}

/// Runs `work` as a role with a safe `search_path`, as the server's own maintenance would. The code
/// that it runs cannot take another role, or leave a setting or an object in the session.
pub fn as_role<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    let (mut caller, mut context) = (Oid::INVALID, 0);
    let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    // SAFETY: the change is undone below, or by the abort if `work` unwinds.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | restricted as i32);
        let result = with_settings(&[(c"search_path", c"pg_catalog, pg_temp")], work);
        pg_sys::SetUserIdAndSecContext(caller, context);
        result
    }
}

/// Runs `work` under these settings, and then undoes them and any that it has set.
pub fn with_settings<T>(settings: &[(&CStr, &CStr)], work: impl FnOnce() -> T) -> T {
    // SAFETY: the level is left below, or by the abort if `work` unwinds.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings {
            pg_sys::set_config_option(
                name.as_ptr(),
                value.as_ptr(),
                pg_sys::GucContext::PGC_USERSET,
                pg_sys::GucSource::PGC_S_SESSION,
                pg_sys::GucAction::GUC_ACTION_SAVE,
                true,
                0,
                false,
            );
        }
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        result
    }
}

pub fn database() -> Oid {
    // SAFETY: set once, when the backend starts.
    unsafe { pg_sys::MyDatabaseId }
}

pub fn tablespace() -> Oid {
    // SAFETY: set once, when the backend starts.
    unsafe { pg_sys::MyDatabaseTableSpace }
}

pub fn is_standby() -> bool {
    // SAFETY: reads the server's state.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// True in a parallel worker, and in its leader while the plan runs.
pub fn in_parallel_plan() -> bool {
    // SAFETY: reads the transaction's state.
    unsafe { pg_sys::IsInParallelMode() }
}

pub fn is_parallel_worker() -> bool {
    // SAFETY: reads a variable of the process.
    unsafe { pg_sys::ParallelWorkerNumber >= 0 }
}

/// The folder whose `extension` holds our control file. From PostgreSQL 18 on it can be any that
/// `extension_control_path` names.
pub fn installation_folder() -> PathBuf {
    // SAFETY: the server returns a C string, or null where there is no such setting. The string stays
    // until the setting changes.
    let search_path = unsafe {
        let value = pg_sys::GetConfigOption(c"extension_control_path".as_ptr(), true, false);
        (!value.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(value).to_bytes()))
    };
    (search_path.into_iter().flat_map(std::env::split_paths))
        .map(|folder| if folder.as_os_str() == "$system" { share_folder() } else { folder })
        .find(|folder| folder.join("extension/pg_enn.control").exists())
        .unwrap_or_else(share_folder)
}

/// `pg_config --sharedir`.
fn share_folder() -> PathBuf {
    let mut path = [0 as c_char; pg_sys::MAXPGPATH as usize];
    // SAFETY: the server writes a C string of at most `MAXPGPATH` bytes.
    unsafe {
        pg_sys::get_share_path((&raw const pg_sys::my_exec_path).cast(), path.as_mut_ptr());
        OsStr::from_bytes(CStr::from_ptr(path.as_ptr()).to_bytes()).into()
    }
}

/// Whether a database exists now, whatever the statement's snapshot shows.
pub fn database_exists(database: Oid) -> bool {
    let (cache, none) = (pg_sys::SysCacheIdentifier::DATABASEOID as i32, Datum::null());
    // SAFETY: a catalog look-up.
    unsafe { pg_sys::SearchSysCacheExists(cache, database.into(), none, none, none) }
}

/// The setting `temp_file_limit`, in bytes.
pub fn temp_file_limit() -> Option<u64> {
    // SAFETY: reads a setting, which is in kB and negative when there is no limit.
    u64::try_from(unsafe { pg_sys::temp_file_limit }).ok().map(|kilobytes| kilobytes * 1024)
}

/// The time at which the client's current command arrived. The queries that it runs inside
/// functions share it.
pub fn statement_start() -> pg_sys::TimestampTz {
    // SAFETY: reads the transaction's state.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

pub fn transaction_start() -> SystemTime {
    // SAFETY: reads the transaction's state, and converts it.
    let seconds =
        unsafe { pg_sys::timestamptz_to_time_t(pg_sys::GetCurrentTransactionStartTimestamp()) };
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds as u64)
}

/// Has `cleanup` run when this process exits. A terminated backend exits without unwinding, so no
/// destructor runs then. `cleanup` must not panic, and there are only twenty such slots.
pub fn at_exit(cleanup: fn()) {
    // SAFETY: a library is never unloaded, so the pointers stay valid.
    unsafe { pg_sys::on_shmem_exit(Some(clean_up), (cleanup as *const ()).into()) }
}

/// Does what [`at_exit`] does, before the server has aborted the transaction and freed its memory.
pub fn before_exit(cleanup: fn()) {
    // SAFETY: a library is never unloaded, so the pointers stay valid.
    unsafe { pg_sys::before_shmem_exit(Some(clean_up), (cleanup as *const ()).into()) }
}

unsafe extern "C-unwind" fn clean_up(_: i32, cleanup: Datum) {
    // SAFETY: the datum is a function pointer that was registered above.
    unsafe { std::mem::transmute::<*mut (), fn()>(cleanup.cast_mut_ptr())() }
}

/// Unwinds if the statement was cancelled or has timed out.
pub fn check_for_interrupts() {
    pg_sys::check_for_interrupts!();
}

/// Unwinds if a recursion is about to overflow the stack.
pub fn check_stack_depth() {
    // SAFETY: it only compares addresses.
    unsafe { pg_sys::check_stack_depth() }
}
