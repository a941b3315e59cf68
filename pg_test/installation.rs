//! An installation outside the server's own folders.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Cluster, Db, server_folder, succeed};

#[test]
#[cfg_attr(not(feature = "pg18"), ignore = "extension_control_path came with PostgreSQL 18")]
fn the_built_in_models_are_found_beside_the_control_file() {
    let mut db = Db::new();
    let share = PathBuf::from(db.text("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"));
    let elsewhere = server_folder();
    let mut copy = Command::new("cp");
    succeed(copy.arg("-rL").args(["extension", "pg_enn"].map(|it| share.join(it))).arg(&elsewhere));
    // This copy tells itself apart by the name of a label.
    let manifest = elsewhere.join("pg_enn/built_in/sentiment_fast_2/manifest.json");
    let renamed = fs::read_to_string(&manifest).unwrap().replace("\"negative\"", "\"displeased\"");
    fs::write(manifest, renamed).unwrap();

    let label = |first: &Path, second: &Path| {
        let path = format!("/nowhere:{}:{}", first.display(), second.display());
        let cluster = Cluster::start(&format!("extension_control_path = '{path}'"));
        let mut db = cluster.database();
        let reader = db.role("reader", "");
        let query = "SELECT enn_label(enn_opinion('Cold food, rude staff.', 'sentiment_fast'))";
        db.session_as(&reader).text(query)
    };
    assert_eq!(label(&elsewhere, Path::new("$system")), "displeased");
    assert_eq!(label(Path::new("$system"), &elsewhere), "negative");
}
