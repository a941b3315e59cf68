//! Background workers: server processes that go on when the statement that started them ends.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use bytemuck::Pod;
use pgrx::pg_sys::{self, Oid};

use super::{report, session};
use crate::pg::error::Result;

/// Exports `fn(T) -> Result<()>` under its own name, as the main function of a worker.
macro_rules! export_worker {
    ($function:ident) => {
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(export_name = stringify!($function))]
            unsafe extern "C-unwind" fn entry(_: ::pgrx::pg_sys::Datum) {
                // SAFETY: only the postmaster's child calls this, as its main function.
                unsafe { $crate::pg::server::worker::run($function) }
            }
        };
    };
}
pub(crate) use export_worker;

/// What the postmaster does when a worker has failed, or the server has crashed.
#[derive(Clone, Copy)]
pub enum Life {
    Once,
    /// It is started again, until its main function returns `Ok`.
    UntilDone,
}

const RESTART_SECONDS: i32 = 5;

/// Asks the postmaster to run an exported function. It gives false if every slot of
/// `max_worker_processes` is taken.
pub fn start<T: Pod>(function: &CStr, title: &CStr, life: Life, argument: T) -> bool {
    fn fill(field: &mut [c_char], bytes: &[u8]) {
        field[..bytes.len()].copy_from_slice(bytemuck::cast_slice(bytes));
    }
    let mut worker = pg_sys::BackgroundWorker {
        bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION)
            as i32,
        bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_ConsistentState,
        bgw_restart_time: match life {
            Life::Once => pg_sys::BGW_NEVER_RESTART,
            Life::UntilDone => RESTART_SECONDS,
        },
        ..Default::default()
    };
    fill(&mut worker.bgw_name, title.to_bytes());
    fill(&mut worker.bgw_type, title.to_bytes());
    fill(&mut worker.bgw_library_name, b"$libdir/pg_enn");
    fill(&mut worker.bgw_function_name, function.to_bytes());
    fill(&mut worker.bgw_extra, bytemuck::bytes_of(&argument));
    // SAFETY: the description is complete, its texts end in zeros, and the server copies it.
    unsafe { pg_sys::RegisterDynamicBackgroundWorker(&mut worker, std::ptr::null_mut()) }
}

/// # Safety
/// This process is a worker that [`start`] asked for, and the caller's frame has nothing to drop.
pub unsafe fn run<T: Pod>(main: fn(T) -> Result<()>) {
    // The default handler exits inside the signal, where this one waits for an interrupt check.
    unsafe extern "C-unwind" {
        fn die(signal: i32);
    }
    let work = || {
        // SAFETY: the entry describes this process, and `die` is the server's usual handler.
        let extra = unsafe {
            libc::signal(libc::SIGTERM, die as *const () as libc::sighandler_t);
            pg_sys::BackgroundWorkerUnblockSignals();
            &(*pg_sys::MyBgworkerEntry).bgw_extra
        };
        let argument = bytemuck::cast_slice(&extra[..size_of::<T>()]);
        main(bytemuck::pod_read_unaligned(argument)).map_err(report::Failure::from)
    };
    // SAFETY: the guard and `raise` jump over this frame and the caller's only.
    unsafe {
        if let Err(failure) = pg_sys::panic::pgrx_extern_c_guard(work) {
            failure.raise()
        }
    }
}

/// Whether a database has its folder. A worker can ask this before it connects.
pub fn database_has_files(database: Oid, tablespace: Oid) -> bool {
    // SAFETY: the server only formats a path, as a C string.
    let path = unsafe { CStr::from_ptr(pg_sys::GetDatabasePath(database, tablespace)) };
    Path::new(OsStr::from_bytes(path.to_bytes())).exists()
}

/// Connects a worker to `database` as the cluster's first superuser. It can connect only once.
pub fn connect(database: Oid) {
    let flags = pg_sys::BGWORKER_BYPASS_ALLOWCONN;
    // SAFETY: the server checks that this is a worker which has not connected yet.
    unsafe { pg_sys::BackgroundWorkerInitializeConnectionByOid(database, Oid::INVALID, flags) }
}

/// Changes settings for the rest of a worker's life, whatever its database and its role say.
pub fn configure(settings: &[(&CStr, &CStr)]) {
    let (context, source) = (pg_sys::GucContext::PGC_SUSET, pg_sys::GucSource::PGC_S_OVERRIDE);
    for (name, value) in settings {
        // SAFETY: the server copies both strings.
        unsafe { pg_sys::SetConfigOption(name.as_ptr(), value.as_ptr(), context, source) }
    }
}

/// Runs `work` in a transaction of a connected worker, and commits whatever it returns.
pub fn in_transaction<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the usual sequence of a worker. If `work` unwinds it exits, which aborts.
    unsafe {
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, std::ptr::null());
        pg_sys::StartTransactionCommand();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        pg_sys::CommitTransactionCommand();
        // Autovacuum learns from this how many rows were updated.
        pg_sys::pgstat_report_stat(false);
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_IDLE, std::ptr::null());
        result
    }
}

/// Sleeps, and exits if the worker was told to or the postmaster has died.
pub fn sleep(time: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the latch is this process's own.
    unsafe {
        let milliseconds = time.as_millis() as std::ffi::c_long;
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, milliseconds, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    session::check_for_interrupts();
}

/// Ends a worker of [`Life::UntilDone`] in such a way that it is started again.
#[allow(unreachable_code, reason = "only some majors' bindings say that proc_exit never returns")]
pub fn exit_and_return_later() -> ! {
    // SAFETY: this is how a terminated process exits, and it aborts any transaction.
    unsafe { pg_sys::proc_exit(1) };
    unreachable!("the process has exited")
}
