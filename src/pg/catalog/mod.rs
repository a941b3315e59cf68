//! Models, their versions and their files, in the tables of `sql/60_catalog.sql`.

mod access;
mod built_in;
mod cache;
mod deployment;
mod files;
mod install;
mod lifecycle;
mod lookup;
mod model;
mod owner;
mod registry;
mod release;
mod table_reference;
mod version;
pub mod watcher;

pub use access::everyone_may_read;
pub use built_in::installed_encoder;
pub use lookup::manifest_of;
pub use model::{Model, NewVersion};
pub use registry::{DEFAULT_MODEL, DEFAULT_THEMES, for_other_languages};
pub use release::require_updated;
pub use version::Version;

use super::error::Result;
use super::server::session::as_catalog_owner;
use super::server::spi::{self, Parameters, Row};

/// Runs a query under the calling statement's snapshot.
pub fn select<T>(
    sql: &str,
    with: Parameters,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    as_catalog_owner(|| spi::select(sql, with, read))
}

/// Whether the catalog has a version of this model that was not dropped.
fn has_live_version(model: &str) -> Result<bool> {
    let sql = "SELECT FROM enn.version_entry WHERE model = $1 AND dropped_at IS NULL LIMIT 1";
    Ok(!select(sql, &[&model], |_| Ok(()))?.is_empty())
}

/// Runs a statement of its own, under a new snapshot. The caller has checked the user's rights.
pub fn execute<T>(
    sql: &str,
    with: Parameters,
    read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    require_updated()?;
    as_catalog_owner(|| spi::execute(sql, with, read))
}

/// [`execute`], for the number of rows that the statement returns.
pub fn change(sql: &str, with: Parameters) -> Result<usize> {
    Ok(execute(sql, with, |_| Ok(()))?.len())
}
