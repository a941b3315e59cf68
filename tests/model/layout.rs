//! The order of the folders that `docs/architecture.md` gives, held against the imports.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let each = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = each.flat_map(|it| if it.is_dir() { files_under(&it) } else { vec![it] });
    files
        .filter(|it| it.extension().is_some_and(|it| it == "rs") && !it.ends_with("tests.rs"))
        .collect()
}

/// Gives each match of the pattern's group in the folder's code, with its file.
fn found_in(folder: &str, pattern: &str) -> Vec<(PathBuf, String)> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    for file in files_under(&Path::new("src").join(folder)) {
        let text = fs::read_to_string(&file).unwrap();
        let code = String::from_iter(text.lines().filter(|it| !it.trim_start().starts_with("//")));
        found.extend(pattern.captures_iter(&code).map(|it| (file.clone(), it[1].to_owned())));
    }
    found
}

fn subfolders(folder: &str) -> Vec<String> {
    let each = fs::read_dir(folder).unwrap().map(|it| it.unwrap()).filter(|it| it.path().is_dir());
    each.map(|it| it.file_name().into_string().unwrap()).collect()
}

#[test]
fn each_folder_depends_only_on_those_above_it() {
    let page = fs::read_to_string("docs/architecture.md").unwrap();
    let rows = Regex::new(r"(?m)^\| `(\w+)/` \|").unwrap();
    let order = Vec::from_iter(rows.captures_iter(&page).map(|it| it[1].to_owned()));
    assert!(subfolders("src").iter().all(|it| order.contains(it)), "{order:?}");
    for (place, folder) in order.iter().enumerate() {
        for (file, used) in found_in(folder, r"crate::\{?(\w+)") {
            assert!(!order[place + 1..].contains(&used), "{file:?} uses {used}");
        }
        assert_eq!(found_in(folder, "(pgrx)").is_empty(), folder != "pg", "{folder}");
    }
}

#[test]
fn only_arch_knows_an_architecture() {
    let names = subfolders("src/arch").join("|");
    for folder in ["engine", "train", "themes", "pg"] {
        assert_eq!(found_in(folder, &format!(r"arch::(?:\{{[^}}]*)?\b({names})\b")), []);
    }
}
