//! Where the extension keeps files that it can do without.
//!
//! All are under `base/pgsql_tmp`, which backups and `pg_rewind` skip and a restart empties. The
//! paths are relative to the data directory, where a backend runs.

use std::fs;
use std::path::PathBuf;
use std::sync::Once;

use pgrx::pg_sys::Oid;

use super::error::Result;
use super::server::session;
use crate::support::leftovers;

const ROOT: &str = "base/pgsql_tmp/pgsql_tmp.pg_enn";

/// One packed copy of the built-in model serves every database.
pub fn built_in_cache() -> PathBuf {
    PathBuf::from(ROOT).join("built_in")
}

pub fn cache_of(database: Oid) -> PathBuf {
    PathBuf::from(ROOT).join(database.to_u32().to_string())
}

/// `DROP DATABASE` does not load this library, so whoever next opens a model cleans up after it.
pub fn remove_caches_of_dropped_databases() {
    let entries = fs::read_dir(ROOT).into_iter().flatten().flatten();
    let databases = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    for database in databases.map(Oid::from).filter(|&it| !session::database_exists(it)) {
        // Another backend may be removing it too.
        fs::remove_dir_all(cache_of(database)).ok();
    }
}

/// The folder for spooled rows and progress reports. It exists when this returns.
pub fn scratch() -> Result<PathBuf> {
    let folder = PathBuf::from(ROOT).join("scratch");
    fs::create_dir_all(&folder).map_err(crate::Error::io("create", &folder))?;
    Ok(folder)
}

pub fn progress_report(pid: u32) -> PathBuf {
    PathBuf::from(ROOT).join(format!("scratch/{}.{pid}.json", session::database().to_u32()))
}

/// Call this before making a [`leftovers::Temporary`]. It cannot be done when the library is
/// loaded, because a backend forgets what the postmaster registered.
pub fn remove_leftovers_at_exit() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| session::at_exit(leftovers::remove_all));
}
