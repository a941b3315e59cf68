//! What needs a role of the server. `catalog/access.rs` says who may use a model.

use std::path::PathBuf;

use super::error::{Code, Error, Result};
use super::server::session;
use crate::model::exchange::Source;
use crate::support::error::quoted;

pub fn require_role(role: &str, action: &str) -> Result<()> {
    if session::acts_as(role) {
        return Ok(());
    }
    Err(Error::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, format!("permission denied to {action}"))
        .with_hint(format!("This needs the role {role}.")))
}

pub fn require_trainer() -> Result<()> {
    require_role("enn_trainer", "create a version of a model")
}

/// Checks that the caller may read from `source`, which is an absolute path or else a name on the
/// hub.
pub fn permitted_source(source: &str) -> Result<Source> {
    if source.starts_with('/') {
        require_role("pg_read_server_files", "read a model from the server's files")?;
        return Ok(Source::Path(source.into()));
    }
    // A download goes through a cache on the server's disk.
    require_role("pg_read_server_files", "download a model")?;
    require_role("pg_write_server_files", "download a model")?;
    Ok(Source::Hub(source.to_owned()))
}

/// Checks that the caller may write to `folder`. It must be absolute, since a relative path would
/// be inside the data directory.
pub fn writable_folder(folder: &str) -> Result<PathBuf> {
    require_role("pg_write_server_files", "write a model to the server's files")?;
    if !folder.starts_with('/') {
        Err(crate::Error::invalid("folder", "an absolute path", quoted(folder)))?;
    }
    Ok(folder.into())
}
