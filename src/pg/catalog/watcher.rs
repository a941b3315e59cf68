//! Seeing to it that a database's watches have a worker, with no shared memory of our own.
//!
//! The worker holds one advisory lock while it is present. A transaction that makes work for it
//! holds a second, in share mode, and then looks at the first. A worker that leaves does the
//! reverse. So either that transaction starts a new worker, or the old one stays for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::release::Release;
use super::select;
use crate::pg::error::Result;
use crate::pg::server::local::backend_local;
use crate::pg::server::lock::{self, SessionLock, Space};
use crate::pg::server::session;
use crate::pg::server::worker::{self, Life};

const PRESENCE: u64 = 0;
const WORK: u64 = 1;

/// A worker takes a moment to show its presence, and stays for longer than this.
const STARTING: Duration = Duration::from_secs(1);

pub const NO_SLOT: &str = "no worker can be started, since all of max_worker_processes are in use";

/// The OIDs of the database and of its tablespace.
pub type Job = [u32; 2];

static IS_WATCHER: AtomicBool = AtomicBool::new(false);

backend_local! {
    /// When this backend last started a worker.
    static STARTED: Option<Instant>;
}

pub fn is_this_process() -> bool {
    IS_WATCHER.load(Relaxed)
}

/// Sees that a worker will look at what this transaction commits. It is false if none can start.
pub fn wake() -> bool {
    let is_first_call = lock::share_until_commit(Space::Watcher, WORK);
    !is_first_call || start()
}

/// Starts a worker unless one is present, or this is a standby. It is false if no slot is free.
pub fn start() -> bool {
    let is_starting = || STARTED.with(|it| it.borrow().is_some_and(|at| at.elapsed() < STARTING));
    if is_this_process()
        || session::is_standby()
        || is_starting()
        || lock::is_held(Space::Watcher, PRESENCE)
    {
        return true;
    }
    let job: Job = [session::database().to_u32(), session::tablespace().to_u32()];
    let has_started = worker::start(c"enn_keep_watch", c"pg_enn watcher", Life::UntilDone, job);
    STARTED.with(|it| it.replace(has_started.then(Instant::now)));
    has_started
}

fn has_watches() -> Result<bool> {
    Ok(Release::of_this_database()? == Release::Current
        && !select("SELECT FROM enn.watch_entry LIMIT 1", &[], |_| Ok(()))?.is_empty())
}

/// Follows a change of a model's deployed version, or of who may use it.
pub(super) fn wake_for_model() -> Result<()> {
    if has_watches()? {
        wake();
    }
    Ok(())
}

/// Nothing starts a worker when the server starts, so each connection's first use of a model does.
pub(super) fn resume() -> Result<()> {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    if !session::in_parallel_plan() && !HAS_LOOKED.swap(true, Relaxed) && has_watches()? {
        start();
    }
    Ok(())
}

/// Makes this process its database's one worker.
pub struct Presence(SessionLock);

impl Presence {
    /// It gives `None` if there is another.
    pub fn claim() -> Option<Self> {
        IS_WATCHER.store(true, Relaxed);
        loop {
            if let Some(lock) = SessionLock::try_take(Space::Watcher, PRESENCE) {
                return Some(Self(lock));
            }
            // A backend that only looks at the lock also holds it, for an instant.
            if lock::is_held(Space::Watcher, PRESENCE) {
                return None;
            }
        }
    }

    /// Says whether every transaction that counted on this worker has ended. If so, one last look at
    /// the tables sees all their work.
    pub fn leave(self) -> bool {
        drop(self.0);
        SessionLock::try_take(Space::Watcher, WORK).is_some()
    }
}
