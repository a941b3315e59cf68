//! Telling one statement's view of the database from another's.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pgrx::pg_sys::{self, SubTransactionId, TransactionId};

/// Counts the ends of transactions, and the rollbacks of subtransactions.
static ENDINGS: AtomicU64 = AtomicU64::new(0);

/// Equal views see the same rows. Of the transactions below one `xmax`, those in progress can only
/// become fewer, so their number stands for the list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct View {
    endings: u64,
    xmax: TransactionId,
    in_progress: (u32, i32),
    command: pg_sys::CommandId,
}

impl View {
    pub fn current() -> Self {
        // SAFETY: there is an active snapshot once the first call has returned.
        let snapshot = unsafe {
            pg_sys::EnsurePortalSnapshotExists();
            &*pg_sys::GetActiveSnapshot()
        };
        Self {
            endings: ENDINGS.load(Relaxed),
            xmax: snapshot.xmax,
            in_progress: (snapshot.xcnt, snapshot.subxcnt),
            command: snapshot.curcid,
        }
    }
}

pub fn watch_transactions() {
    extern "C-unwind" fn transaction(_: pg_sys::XactEvent::Type, _: *mut c_void) {
        ENDINGS.fetch_add(1, Relaxed);
    }
    extern "C-unwind" fn subtransaction(
        event: pg_sys::SubXactEvent::Type,
        _: SubTransactionId,
        _: SubTransactionId,
        _: *mut c_void,
    ) {
        if event == pg_sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
            ENDINGS.fetch_add(1, Relaxed);
        }
    }
    // SAFETY: the callbacks cannot fail, and a library is never unloaded.
    unsafe {
        pg_sys::RegisterXactCallback(Some(transaction), ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(subtransaction), ptr::null_mut());
    }
}

/// Runs `work` under the snapshot that a new statement would get.
pub fn refreshed<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the snapshot is popped below, or by the abort if `work` unwinds.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Runs `work` under a snapshot of this instant, whatever the transaction's isolation level. It
/// is an error in a parallel plan.
pub fn latest<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the snapshot is popped below, or by the abort if `work` unwinds.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetLatestSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Has `callback` run whenever a transaction commits or aborts. It must not panic.
pub fn after_each_transaction(callback: fn()) {
    unsafe extern "C-unwind" fn call(event: pg_sys::XactEvent::Type, callback: *mut c_void) {
        use pg_sys::XactEvent::{XACT_EVENT_ABORT, XACT_EVENT_COMMIT, XACT_EVENT_PREPARE};
        if [XACT_EVENT_COMMIT, XACT_EVENT_ABORT, XACT_EVENT_PREPARE].contains(&event) {
            // SAFETY: the pointer is the function that was registered below.
            unsafe { std::mem::transmute::<*mut c_void, fn()>(callback)() }
        }
    }
    // SAFETY: a library is never unloaded, so the pointers stay valid.
    unsafe { pg_sys::RegisterXactCallback(Some(call), callback as *mut c_void) }
}
