//! Every `sql` block of the README and the docs, in order, with a new server for each page.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Cluster, server_folder, succeed};

/// Where the pages keep models. It is replaced by a folder that the server can write to.
const MODELS: &str = "/srv/models";
/// A server that the pages read through postgres_fdw. It is replaced by the page's own.
const HOSTED: &str = "db.example.com";

fn script_of(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    let blocks = text.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.collect::<String>().replace(MODELS, server_folder().to_str().unwrap())
}

fn run_pages(with_cron: bool) {
    let docs = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .chain([PathBuf::from("README.md")])
        .filter(|page| page.extension().is_some_and(|it| it == "md"));
    let scripts: Vec<_> = (pages.map(|page| (script_of(&page), page)))
        .filter(|(script, _)| !script.is_empty() && script.contains("cron.") == with_cron)
        .collect();
    assert!(!scripts.is_empty());
    for (script, page) in scripts {
        let cluster = if with_cron { Cluster::start_with_cron("") } else { Cluster::start("") };
        let mut db = cluster.connect("postgres");
        if with_cron && !script.contains("CREATE EXTENSION pg_cron") {
            db.run("CREATE EXTENSION pg_cron");
        }
        if !script.contains("CREATE EXTENSION pg_enn") {
            db.run("CREATE EXTENSION pg_enn");
        }
        // The example tables need the type `opinion`, so they come once the extension is there.
        let examples = "\n\\i pg_test/fixtures/examples.sql\n";
        let script = match script.split_once("CREATE EXTENSION pg_enn;") {
            Some((before, after)) => format!("{before}CREATE EXTENSION pg_enn;{examples}{after}"),
            None => format!("{examples}{script}"),
        };
        let file = cluster.folder().join(page.file_name().unwrap());
        fs::write(&file, script.replace(HOSTED, cluster.folder().to_str().unwrap())).unwrap();
        let mut psql = Command::new("psql");
        succeed(
            psql.env("PGHOST", cluster.folder())
                .args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"])
                .arg(file),
        );
    }
}

#[test]
fn the_pages_run() {
    run_pages(false);
}

#[test]
fn the_pages_that_use_pg_cron_run() {
    run_pages(true);
}
