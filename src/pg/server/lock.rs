//! Advisory locks. A `SessionLock` outlives a commit, and ends with its guard or its backend.

use pgrx::pg_sys::{self, LOCKTAG};

use super::session;

const EXCLUSIVE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as pg_sys::LOCKMODE;
const SHARE: pg_sys::LOCKMODE = pg_sys::ShareLock as pg_sys::LOCKMODE;

/// Shown as `objsubid` in `pg_locks`, where the views of `sql/` look for it. SQL's own advisory
/// locks have 1 or 2 there, so an application can neither collide with these nor take them.
#[derive(Clone, Copy)]
pub enum Space {
    Model = 25966,
    Run = 25967,
    Watcher = 25968,
}

fn tag(space: Space, key: u64) -> LOCKTAG {
    LOCKTAG {
        locktag_field1: session::database().to_u32(),
        locktag_field2: (key >> 32) as u32,
        locktag_field3: key as u32,
        locktag_field4: space as u16,
        locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
        locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
    }
}

/// Takes a lock in share mode until the transaction ends, and says whether it was not held yet.
pub fn share_until_commit(space: Space, key: u64) -> bool {
    // SAFETY: the tag is complete, and the server copies it.
    let outcome = unsafe { pg_sys::LockAcquire(&tag(space, key), SHARE, false, false) };
    outcome == pg_sys::LockAcquireResult::LOCKACQUIRE_OK
}

/// Whether another session has this [`SessionLock`].
pub fn is_held(space: Space, key: u64) -> bool {
    SessionLock::try_take_in(SHARE, space, key).is_none()
}

pub struct SessionLock(LOCKTAG, pg_sys::LOCKMODE);

impl SessionLock {
    /// Takes the lock, or gives `None` if another session holds it.
    pub fn try_take(space: Space, key: u64) -> Option<Self> {
        Self::try_take_in(EXCLUSIVE, space, key)
    }

    fn try_take_in(mode: pg_sys::LOCKMODE, space: Space, key: u64) -> Option<Self> {
        let tag = tag(space, key);
        // SAFETY: the tag is complete, and the server copies it.
        let outcome = unsafe { pg_sys::LockAcquire(&tag, mode, true, true) };
        (outcome != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then(|| Self(tag, mode))
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        // SAFETY: needs no transaction, and only warns if the lock is gone already.
        unsafe { pg_sys::LockRelease(&self.0, self.1, true) };
    }
}
