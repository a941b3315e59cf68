//! The files of models, stored once by their hash.
//!
//! A version being stored holds a key-share lock on each file that it will use, and a file is
//! only deleted under an exclusive lock, so a drop never takes a file from under a new version.

use super::{change, execute, install};
use crate::model::{FileRef, MAX_WEIGHT_BYTES};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::value::{Borrowed, Bytea, Encoded};
use crate::pg::server::{session, spi};
use crate::support::error::within_limit;
use crate::support::memory;

/// A chunk is small enough for `pg_dump`, which doubles a row in memory, and for a quick cancel.
const CHUNK_BYTES: usize = 1 << 20;

pub fn read(file: &FileRef) -> Result<Vec<u8>> {
    let size = file.bytes as usize;
    within_limit("its size in bytes", size, MAX_WEIGHT_BYTES)?;
    memory::require("read it", size)?;
    let mut content = Vec::with_capacity(size);
    let append = |row: &spi::Row| {
        row.get::<Borrowed<Bytea>>(0)?.read(|chunk| {
            within_limit("its size in bytes", content.len() + chunk.len(), size)?;
            content.extend_from_slice(chunk);
            Ok(())
        })
    };
    let sql = "SELECT content FROM enn.file_chunk WHERE sha256 = $1 ORDER BY position";
    let sha256 = file.sha256.to_string();
    session::as_catalog_owner(|| spi::stream(sql, &[&sha256], 1, append, |_| Ok(())))?;
    if content.is_empty() && size > 0 {
        return Err(Error::new(Code::ERRCODE_UNDEFINED_OBJECT, "its version has been dropped"));
    }
    Ok(content)
}

/// Asks for the content only if the file is not stored yet.
pub fn keep(file: &FileRef, content: impl FnOnce() -> crate::Result<Vec<u8>>) -> Result<()> {
    let sha256 = file.sha256.to_string();
    loop {
        if change("SELECT FROM enn.file WHERE sha256 = $1 FOR KEY SHARE", &[&sha256])? > 0 {
            return Ok(());
        }
        let claim = "INSERT INTO enn.file VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true";
        if change(claim, &[&sha256, &(file.bytes as i64)])? > 0 {
            break;
        }
    }
    for (position, chunk) in (0..).zip(content()?.chunks(CHUNK_BYTES)) {
        change(
            "INSERT INTO enn.file_chunk VALUES ($1, $2, $3)",
            &[&sha256, &position, &Encoded::<Bytea>::new(chunk.to_vec())],
        )?;
    }
    Ok(())
}

pub fn delete_unused() -> Result<()> {
    const UNUSED: &str = "NOT EXISTS (SELECT FROM enn.version_file AS u WHERE u.sha256 = f.sha256)";
    let lock = format!(
        "SELECT sha256 FROM enn.file AS f WHERE sha256 <> ALL ($1) AND {UNUSED} FOR UPDATE SKIP LOCKED"
    );
    let locked: Vec<String> = execute(&lock, &[&install::hashes()?], |row| row.get(0))?;
    // A second look, for a version that was committed just before the lock was taken.
    let delete = format!(
        "WITH gone AS (DELETE FROM enn.file AS f WHERE sha256 = ANY ($1) AND {UNUSED} RETURNING sha256)
         DELETE FROM enn.file_chunk WHERE sha256 IN (SELECT sha256 FROM gone)"
    );
    change(&delete, &[&locked]).map(drop)
}
