//! Private servers, and a database of its own for each test.

mod cluster;
mod database;
mod tiny;

pub use cluster::{Cluster, copy_for_server, server_folder, succeed};
pub use database::Db;
pub use tiny::{quickly, tiny_backbone, training};

use std::time::{Duration, Instant};

/// Waits for something that another process does.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
