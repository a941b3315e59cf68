//! Removing the cache files of versions that are gone.

use super::lookup::read_origin;
use super::{manifest_of, select};
use crate::engine::Cache;
use crate::opinion::{Fingerprint, Origin};
use crate::pg::error::Result;
use crate::pg::folders;
use crate::pg::server::session;

pub fn of_this_database() -> Cache {
    Cache::new(folders::cache_of(session::database()))
}

/// Removes the files of versions that were just dropped, unless another version has the same
/// weights. Connections that have one open go on using it, and a rollback only costs a rebuild.
pub fn remove(dropped: &[Origin]) -> Result<()> {
    let (cache, live) = (of_this_database(), live_keys()?);
    keys(dropped).into_iter().filter(|it| !live.contains(it)).for_each(|it| cache.remove(it));
    sweep()
}

/// Removes the files that no drop removed: a standby never sees that call, and a version can also
/// vanish by a rollback.
///
/// This snapshot may be older or newer than another connection's. So a file is spared if anyone has
/// it open, or if it was written after this transaction began.
pub fn sweep() -> Result<()> {
    let (cache, live) = (of_this_database(), live_keys()?);
    let is_gone = |found: &Fingerprint| {
        !live.contains(found) && cache.is_idle_since(*found, session::transaction_start())
    };
    cache.fingerprints().into_iter().filter(is_gone).for_each(|it| cache.remove(it));
    Ok(())
}

fn live_keys() -> Result<Vec<Fingerprint>> {
    let sql = "SELECT model, version, fingerprint FROM enn.version_entry WHERE dropped_at IS NULL";
    Ok(keys(&select(sql, &[], read_origin)?))
}

/// A version whose manifest is damaged cannot be opened, and so needs no file.
fn keys(versions: &[Origin]) -> Vec<Fingerprint> {
    versions.iter().filter_map(|origin| Some(manifest_of(origin).ok()?.reader())).collect()
}
