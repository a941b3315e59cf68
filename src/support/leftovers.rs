//! Files that must not outlive the work that made them.
//!
//! A terminated server process exits without unwinding, so no destructor runs. It calls
//! `remove_all` on its way out instead.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::support::sync::lock;

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A file or a folder that is removed when this is dropped, or when the process is terminated.
pub struct Temporary(PathBuf);

impl Temporary {
    pub fn new(path: PathBuf) -> Self {
        lock(&PATHS).push(path.clone());
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        lock(&PATHS).retain(|path| *path != self.0);
    }
}

#[cfg(feature = "pg")]
pub fn remove_all() {
    lock(&PATHS).drain(..).for_each(|path| remove(&path));
}

/// The path may be gone already, and nobody could act on another failure.
fn remove(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
}
