//! Every `sql` block of the README and the docs, in order, with a new server for each page. A
//! `text` block is output that the page must give. The blocks of the last release's manual are kept in `fixtures/`, and must go on running.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Cluster, server_folder, succeed};

/// Where the pages keep models. It is replaced by a folder that the server can write to.
const MODELS: &str = "/srv/models";
/// A server that the pages read through postgres_fdw. It is replaced by the page's own.
const HOSTED: &str = "db.example.com";

/// A page's name, its SQL, and the output that it shows.
type Page = (PathBuf, String, Vec<String>);

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn todays_pages() -> Vec<Page> {
    let script_of = |page: PathBuf| {
        let text = fs::read_to_string(&page).unwrap();
        let blocks =
            |start| text.split(start).skip(1).map(|it: &str| it.split("```").next().unwrap());
        (page, blocks("```sql\n").collect(), blocks("```text\n").map(str::to_owned).collect())
    };
    let files = files_in("docs").chain([PathBuf::from("README.md")]);
    files.filter(|page| page.extension().is_some_and(|it| it == "md")).map(script_of).collect()
}

/// It leaves out the pages whose SQL is still today's, which run anyway.
fn released_pages() -> Vec<Page> {
    let today = todays_pages();
    files_in("pg_test/fixtures/manual-0.2.0")
        .map(|page| (page.clone(), fs::read_to_string(page).unwrap(), Vec::new()))
        .filter(|(_, script, _)| today.iter().all(|(_, current, _)| current != script))
        .collect()
}

fn run_pages(mut pages: Vec<Page>, with_cron: bool) {
    pages.retain(|(_, script, _)| !script.is_empty() && script.contains("cron.") == with_cron);
    assert!(!pages.is_empty());
    for (page, script, shown) in pages {
        let script = script.replace(MODELS, server_folder().to_str().unwrap());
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
            _ if page.ends_with("README.md") => script,
            Some((before, after)) => format!("{before}CREATE EXTENSION pg_enn;{examples}{after}"),
            None => format!("{examples}{script}"),
        };
        let file = cluster.folder().join(page.file_name().unwrap());
        fs::write(&file, script.replace(HOSTED, cluster.folder().to_str().unwrap())).unwrap();
        let mut psql = Command::new("psql");
        let output = succeed(
            psql.env("PGHOST", cluster.folder())
                .args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"])
                .arg(file),
        );
        for shown in shown {
            assert!(has(&output, &shown), "{page:?} shows\n{shown}\nand gives\n{output}");
        }
    }
}

/// Whether `output` has the words of `shown` in a row. A fraction may differ as kinds of CPU do.
fn has(output: &str, shown: &str) -> bool {
    let words =
        |text| Vec::from_iter(str::split_whitespace(text).filter(|it| !it.starts_with("--")));
    let is_same = |(a, b): (&&str, &&str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() < 0.035,
        _ => a == b,
    };
    let shown = words(shown);
    words(output).windows(shown.len()).any(|it| it.iter().zip(&shown).all(is_same))
}

#[test]
fn shown_output_must_have_the_same_words_and_nearly_the_same_numbers() {
    assert!(has("x\n inn | 0.61\n", "inn | 0.6"));
    assert!(!has("inn | 0.7", "inn | 0.6") && !has("gym | 0.6", "inn | 0.6"));
}

#[test]
fn the_pages_run() {
    run_pages(todays_pages(), false);
}

#[test]
fn the_pages_that_use_pg_cron_run() {
    run_pages(todays_pages(), true);
}

#[test]
fn the_released_pages_run() {
    run_pages(released_pages(), false);
}

#[test]
fn the_released_pages_that_use_pg_cron_run() {
    run_pages(released_pages(), true);
}
