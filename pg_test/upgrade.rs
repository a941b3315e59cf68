//! `ALTER EXTENSION UPDATE`.

use std::fs;
use std::path::PathBuf;

use crate::harness::{Cluster, Db, succeed};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn extension_folder(db: &mut Db) -> PathBuf {
    PathBuf::from(db.text("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"))
        .join("extension")
}

/// Every object of the extension, with its definition, rights and comment.
fn schema(db: &mut Db) -> Vec<String> {
    let options = ["--schema-only", "--binary-upgrade", "-d", &db.name];
    let dump = succeed(Cluster::shared().command("pg_dump").args(options));
    let is_incidental = |line: &&str| {
        ["binary_upgrade", "frozenxid", "WHERE oid = "].iter().any(|it| line.contains(it))
    };
    let lines: Vec<_> = dump
        .lines()
        .filter(|line| !line.starts_with(['\\', '-']) && !is_incidental(line))
        .collect();
    let mut statements: Vec<_> =
        lines.join("\n").split(";\n").map(|it| it.trim().to_owned()).collect();
    statements.extend(db.rows("SELECT unnest(extconfig)::regclass FROM pg_extension"));
    statements.sort();
    statements
}

#[test]
fn every_released_schema_upgrades_to_that_of_a_fresh_install() {
    let mut fresh = Db::new();
    assert_eq!(fresh.text("SELECT extversion FROM pg_extension WHERE extname = 'pg_enn'"), VERSION);
    let folder = extension_folder(&mut fresh);
    for script in fs::read_dir("sql/released").unwrap().map(|entry| entry.unwrap().path()) {
        let version = script.file_stem().unwrap().to_str().unwrap().trim_start_matches("pg_enn--");
        // Under a name of its own, because the newest release may be the current version.
        fs::copy(&script, folder.join(format!("pg_enn--was{version}.sql"))).unwrap();
        fs::write(folder.join(format!("pg_enn--was{version}--{version}.sql")), "").unwrap();
        let mut db = Cluster::shared().empty_database("");
        db.run(&format!(
            "CREATE EXTENSION pg_enn VERSION 'was{version}'; ALTER EXTENSION pg_enn UPDATE"
        ));
        let (upgraded, expected) = (schema(&mut db), schema(&mut fresh));
        let differing: Vec<_> = upgraded
            .iter()
            .chain(&expected)
            .filter(|it| upgraded.contains(it) != expected.contains(it))
            .collect();
        assert!(differing.is_empty(), "from {version}, sql/upgrade does not give: {differing:#?}");
    }
}

/// A script that names a function without its arguments fails here.
#[test]
fn an_install_and_every_update_work_beside_a_users_overloads() {
    let overloads = Db::new().text(
        "SELECT DISTINCT format('CREATE FUNCTION %I(point) RETURNS int LANGUAGE sql RETURN 7;', proname)
         FROM pg_proc WHERE pronamespace = 'public'::regnamespace",
    );
    for (before, after) in [
        ("", "CREATE EXTENSION pg_enn"),
        ("CREATE EXTENSION pg_enn VERSION '0.1.0'", "ALTER EXTENSION pg_enn UPDATE"),
        ("CREATE EXTENSION pg_enn VERSION '0.2.0'", "ALTER EXTENSION pg_enn UPDATE"),
    ] {
        let mut db = Cluster::shared().empty_database("");
        db.run(&format!("{before}; {overloads} {after}"));
        assert_eq!(
            db.text("SELECT extversion FROM pg_extension WHERE extname = 'pg_enn'"),
            VERSION
        );
        assert_eq!(db.text("SELECT enn_prevalence(point(0, 0))"), "7");
    }
}

#[test]
fn models_keep_serving_through_an_update() {
    let mut db = Db::with_model();
    let script = extension_folder(&mut db).join(format!("pg_enn--{VERSION}--next.sql"));
    fs::write(script, "ALTER TABLE enn.version_entry ADD remark text").unwrap();
    let (opinion, before) = (db.text("SELECT enn_opinion('good')"), schema(&mut db));
    db.session().run("ALTER EXTENSION pg_enn UPDATE TO 'next'");
    assert_ne!(schema(&mut db), before);
    assert_eq!(db.text("SELECT enn_opinion('good')"), opinion);
    db.retrain(1);
}

#[test]
fn every_object_has_a_comment() {
    let uncommented = Db::new().text(
        "SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
         WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_enn')
           AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
           AND NOT EXISTS (SELECT FROM pg_depend AS part
                           WHERE (part.classid, part.objid, part.deptype) = (pg_depend.classid, pg_depend.objid, 'i'))",
    );
    assert_eq!(uncommented, "");
}
