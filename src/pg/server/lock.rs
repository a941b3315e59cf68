//! Advisory locks that outlive a commit, and end with their guard or their backend.

use pgrx::pg_sys::{self, LOCKTAG};

use super::session;

const MODE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as pg_sys::LOCKMODE;

/// Shown as `objsubid` in `pg_locks`, where the views of `sql/` look for it. SQL's own advisory
/// locks have 1 or 2 there, so an application can neither collide with these nor take them.
#[derive(Clone, Copy)]
pub enum Space {
    Model = 25966,
    Run = 25967,
}

pub struct SessionLock(LOCKTAG);

impl SessionLock {
    /// Takes the lock, or gives `None` if another session holds it.
    pub fn try_take(space: Space, key: u64) -> Option<Self> {
        let tag = LOCKTAG {
            locktag_field1: session::database().to_u32(),
            locktag_field2: (key >> 32) as u32,
            locktag_field3: key as u32,
            locktag_field4: space as u16,
            locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
            locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
        };
        // SAFETY: the tag is complete, and the server copies it.
        let outcome = unsafe { pg_sys::LockAcquire(&tag, MODE, true, true) };
        (outcome != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then(|| Self(tag))
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        // SAFETY: needs no transaction, and only warns if the lock is gone already.
        unsafe { pg_sys::LockRelease(&self.0, MODE, true) };
    }
}
