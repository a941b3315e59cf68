//! The Rust types of every exported function, against its declarations in `pg_proc`.
//!
//! The server passes untyped words, so a declaration that disagreed would crash it.

use std::collections::BTreeSet;
use std::process::Command;

use crate::harness::{Cluster, Db, succeed};

/// Each C function of the extension: its symbol, the types of its arguments, and its result. A
/// composite result is given by its columns, as Rust gives it.
const DECLARATIONS: &str = "
    SELECT prosrc, oidvectortypes(proargtypes),
           CASE WHEN proretset THEN 'setof ' ELSE '' END || coalesce(
               (SELECT '(' || string_agg(format_type(type, NULL), ', ' ORDER BY place) || ')'
                FROM unnest(proallargtypes, proargmodes) WITH ORDINALITY AS a (type, mode, place)
                WHERE mode IN ('o', 't')),
               (SELECT '(' || string_agg(format_type(atttypid, NULL), ', ' ORDER BY attnum) || ')'
                FROM pg_attribute JOIN pg_type ON attrelid = typrelid WHERE pg_type.oid = prorettype),
               format_type(prorettype, NULL))
    FROM pg_proc WHERE probin = '$libdir/pg_enn' AND prosrc !~ '_signature$'";

/// In `rust`, a `?` marks an argument that a declaration may leave out.
fn agrees(rust: &str, arguments: &str, result: &str) -> bool {
    let (rust_arguments, rust_result) = rust.split_once(" -> ").unwrap();
    let mut declared = arguments.split_terminator(", ");
    let all_match = rust_arguments.split_terminator(", ").all(|wanted| match declared.next() {
        Some(found) => found == wanted.trim_end_matches('?'),
        None => wanted.ends_with('?'),
    });
    all_match && declared.next().is_none() && result == rust_result
}

/// Returns the symbols that the database declares.
fn check_declarations(db: &mut Db) -> BTreeSet<String> {
    let (mut symbols, mut mismatches) = (BTreeSet::new(), Vec::new());
    for row in db.rows(DECLARATIONS) {
        let [symbol, arguments, result] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let rust = db.text(&format!(
            "CREATE OR REPLACE FUNCTION signature() RETURNS text
                 LANGUAGE c AS '$libdir/pg_enn', '{symbol}_signature';
             SELECT signature()"
        ));
        if !agrees(&rust, arguments, result) {
            mismatches.push(format!("{symbol}: {rust} in Rust, {arguments} -> {result} in SQL"));
        }
        symbols.insert(symbol.to_owned());
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
    symbols
}

#[test]
fn every_export_is_declared_with_the_types_that_rust_has() {
    let mut db = Db::new();
    let library = db.text("SELECT setting || '/pg_enn.so' FROM pg_config WHERE name = 'PKGLIBDIR'");
    let listing = succeed(Command::new("nm").args(["-D", "--defined-only", &library]));
    let exported: BTreeSet<String> = (listing.lines())
        .filter_map(|line| Some(line.split_once(" pg_finfo_")?.1.to_owned()))
        .filter(|symbol| !symbol.ends_with("_signature"))
        .collect();
    assert!(exported.contains("enn_opinion"));
    assert_eq!(check_declarations(&mut db), exported);
}

#[test]
fn the_declarations_of_earlier_releases_fit_this_library() {
    for release in ["0.1.0", "0.2.0"] {
        let mut db = Cluster::shared().empty_database("");
        db.run(&format!("CREATE EXTENSION pg_enn VERSION '{release}'"));
        assert!(check_declarations(&mut db).contains("enn_opinion"));
    }
}

#[test]
fn a_wrong_type_or_number_of_arguments_does_not_agree() {
    let rust = "text, integer? -> opinion";
    assert!(agrees(rust, "text", "opinion") && agrees(rust, "text, integer", "opinion"));
    for arguments in ["", "integer", "text, bigint", "text, integer, text"] {
        assert!(!agrees(rust, arguments, "opinion"), "{arguments}");
    }
    assert!(!agrees(rust, "text", "text"));
}
