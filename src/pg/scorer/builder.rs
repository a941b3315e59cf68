//! A background worker that finishes building a model's cache file if its backend cannot.
//!
//! The build takes a few seconds. Under a shorter `statement_timeout` every attempt would start from
//! nothing, and scoring would never work. So a backend that starts to build also starts a worker,
//! which waits for the cache's lock. Usually the file is there by then, and the worker just exits.

use pgrx::pg_sys::Oid;

use crate::engine::{Cache, DeviceChoice, Precision, Runtime, Scorer};
use crate::opinion::Fingerprint;
use crate::pg::catalog::Version;
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::session;
use crate::pg::server::worker::{self, Life, export_worker};
use crate::pg::{folders, settings};
use crate::support::watch::Watch;

/// Watches a backend open a version's model.
pub struct Loading<'a>(pub &'a Version);

impl Watch for Loading<'_> {
    fn check(&self) -> crate::Result<()> {
        Interrupts.check()
    }

    fn notice(&self, message: &str) {
        Interrupts.notice(message);
    }

    fn building_cache(&self) {
        let database = if self.0.is_packaged() { Oid::INVALID } else { session::database() };
        let fingerprint = u64::from_ne_bytes(self.0.origin.fingerprint().0);
        let key = u64::from_ne_bytes(self.0.reader.0);
        let job: Job = [database.to_u32().into(), fingerprint, key, self.0.is_built_in().into()];
        worker::start(c"enn_build_cache", c"pg_enn cache builder", Life::Once, job);
    }
}

/// The database's OID, which is zero if the files need none, the version's fingerprint, its key in the
/// cache, and whether it is built in.
type Job = [u64; 4];

export_worker!(enn_build_cache);

fn enn_build_cache([database, fingerprint, key, is_built_in]: Job) -> Result<()> {
    let (database, fingerprint) =
        (Oid::from(database as u32), Fingerprint(fingerprint.to_ne_bytes()));
    let is_built_in = is_built_in != 0;
    let folder = if is_built_in { folders::built_in_cache() } else { folders::cache_of(database) };
    // The folder is gone if its database was dropped meanwhile.
    let Ok(cache) = Cache::new(folder).with_next_turn() else { return Ok(()) };
    if cache.fingerprints().contains(&Fingerprint(key.to_ne_bytes())) {
        return Ok(());
    }
    let find = if is_built_in { Version::installed } else { Version::stored };
    let work = || build(find(fingerprint)?.as_deref(), &cache);
    if database == Oid::INVALID {
        return work();
    }
    worker::connect(database);
    worker::in_transaction(work)
}

/// There is no version if it was dropped, or if the transaction that made it has not committed.
fn build(version: Option<&Version>, cache: &Cache) -> Result<()> {
    let Some(version) = version else { return Ok(()) };
    let runtime = Runtime::new(settings::threads()[0], DeviceChoice::Cpu, Precision::Int8);
    let (manifest, origin) = ((*version.manifest).clone(), version.origin.clone());
    Scorer::open(manifest, origin, version, Some(cache), &runtime, &Interrupts)?;
    Ok(())
}
