//! Where the extension keeps files that it can do without.
//!
//! All are under `base/pgsql_tmp`, which backups and `pg_rewind` skip and a restart empties. The
//! paths are relative to the data directory, where a backend runs.

use std::fs;
use std::path::PathBuf;

use super::error::Result;
use super::server::session;

const ROOT: &str = "base/pgsql_tmp/pgsql_tmp.pg_enn";

/// One packed copy of the built-in model serves every database.
pub fn built_in_cache() -> PathBuf {
    PathBuf::from(ROOT).join("built_in")
}

pub fn database_cache() -> PathBuf {
    PathBuf::from(ROOT).join(session::database().to_u32().to_string())
}

/// For spooled rows and progress reports. It exists when this returns.
pub fn scratch() -> Result<PathBuf> {
    let folder = PathBuf::from(ROOT).join("scratch");
    fs::create_dir_all(&folder).map_err(crate::Error::io("create", &folder))?;
    Ok(folder)
}

pub fn progress_report(pid: u32) -> PathBuf {
    PathBuf::from(ROOT).join(format!("scratch/{}.{pid}.json", session::database().to_u32()))
}
