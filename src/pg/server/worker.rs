//! Background workers: server processes that go on when the statement that started them ends.

use std::ffi::{CStr, c_char};

use bytemuck::Pod;
use pgrx::pg_sys::{self, Oid};

use super::report;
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

/// Asks the postmaster to run an exported function once. Nothing happens if every slot of
/// `max_worker_processes` is taken.
pub fn start<T: Pod>(function: &CStr, title: &CStr, argument: T) {
    fn fill(field: &mut [c_char], bytes: &[u8]) {
        field[..bytes.len()].copy_from_slice(bytemuck::cast_slice(bytes));
    }
    let mut worker = pg_sys::BackgroundWorker {
        bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION)
            as i32,
        bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_ConsistentState,
        bgw_restart_time: pg_sys::BGW_NEVER_RESTART,
        ..Default::default()
    };
    fill(&mut worker.bgw_name, title.to_bytes());
    fill(&mut worker.bgw_type, title.to_bytes());
    fill(&mut worker.bgw_library_name, b"$libdir/pg_enn");
    fill(&mut worker.bgw_function_name, function.to_bytes());
    fill(&mut worker.bgw_extra, bytemuck::bytes_of(&argument));
    // SAFETY: the description is complete, its texts end in zeros, and the server copies it.
    unsafe { pg_sys::RegisterDynamicBackgroundWorker(&mut worker, std::ptr::null_mut()) };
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

/// Connects a worker to `database` as the cluster's first superuser, and runs `work` in a
/// transaction. A worker can connect only once.
pub fn in_transaction<T>(database: Oid, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the usual sequence of a worker. After an error it exits, which aborts.
    unsafe {
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database, Oid::INVALID, 0);
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::StartTransactionCommand();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work()?;
        pg_sys::PopActiveSnapshot();
        pg_sys::CommitTransactionCommand();
        Ok(result)
    }
}
