//! Oversized input gets an error that names a limit, and the server lives on.

use std::fs;
use std::path::PathBuf;

use postgres::types::{IsNull, ToSql, Type, private::BytesMut, to_sql_checked};
use serde_json::{Value, json};

use crate::harness::{Cluster, Db, copy_for_server, server_folder, succeed, tiny_backbone};

/// Limits a backend's address space, which makes allocations fail as strict overcommit does.
fn cap_memory(cluster: &Cluster, db: &mut Db, bytes: u64) {
    let (limit, pid) = (format!("--as={bytes}"), db.pid().to_string());
    succeed(cluster.command("prlimit").args([&limit, "--pid", &pid]));
}

/// Runs `test` on a backend under a 3 GB cap, and checks that another connection is undisturbed.
fn under_a_cap(test: impl FnOnce(&mut Db)) {
    let cluster = Cluster::start("");
    let mut db = cluster.database();
    let mut bystander = db.session();
    let pid = bystander.pid();
    cap_memory(&cluster, &mut db, 3 << 30);
    db.run("SET statement_timeout = '60s'");
    test(&mut db);
    assert_eq!(bystander.pid(), pid);
    assert_eq!(db.text("SELECT enn_label(enn_opinion('A lovely hotel.'))"), "positive");
}

fn edit_json(path: PathBuf, edit: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut json);
    fs::write(path, json.to_string()).unwrap();
}

#[test]
fn oversized_arguments_and_literals_are_refused() {
    under_a_cap(|db| {
        let long = "repeat('x', 200000000)";
        for (expression, code, limit) in [
            ("enn_opinions(array_fill(''::text, '{40000000}'))".to_owned(), "54000", 256 << 20),
            ("enn_opinion_from_alpha(array_fill(1::float8, '{40000000}'))".to_owned(), "54000", 1000),
            (
                r#"('{"format":1,"labels":[' || repeat('"",', 60000000) || '""]}')::prevalence_sketch"#
                    .to_owned(),
                "22P02",
                1000,
            ),
            (format!(r#"('{{"format":1,"labels":["' || {long} || '"]}}')::prevalence_sketch"#), "22P02", 1 << 16),
            (r#"('{"alpha":[' || repeat('1,', 90000000) || '1]}')::opinion"#.to_owned(), "22P02", 512 << 10),
            (format!("enn_opinion('good', {long})"), "54000", 1 << 16),
            (format!("enn_probability(enn_opinion('good'), {long})"), "54000", 1 << 16),
            (format!("prevalence_posterior(enn_opinion('good'), {long})"), "54000", 1 << 16),
            (format!("enn_import('m', '/none', jsonb_build_object('labels', {long}))"), "54000", 2 << 20),
        ] {
            db.fails(&format!("SELECT {expression} IS NULL"), code, &format!("limit of {limit}"));
        }
    });
}

/// Bytes that are sent as the binary form of whatever type the server expects.
#[derive(Debug)]
struct Binary(Vec<u8>);

impl ToSql for Binary {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

#[test]
fn oversized_binary_values_are_refused() {
    under_a_cap(|db| {
        // The format number, then 60 million as a count of labels, and that many empty labels.
        let many_labels = [&[1, 0x80, 0x8e, 0xce, 0x1c][..], &vec![0; 60_000_000]].concat();
        for (kind, bytes, words) in [
            ("prevalence_sketch", many_labels, "limit of 1000"),
            ("prevalence_sketch", vec![1; 300 << 20], "limit of 268435456"),
            ("opinion", vec![1; 300 << 20], "limit of 1000"),
        ] {
            let error = db.client.query(&format!("SELECT $1::{kind}"), &[&Binary(bytes)]);
            let message = error.unwrap_err().as_db_error().unwrap().message().to_owned();
            assert!(message.contains(words), "{message}");
        }
    });
}

#[test]
fn a_timeout_stops_the_parsing_of_a_long_sketch() {
    let mut db = Db::new();
    // White space passes every limit, and the text is made before the clock starts.
    db.run("CREATE TABLE blank AS SELECT repeat(' ', 400000000) AS text");
    db.fails(
        "SET statement_timeout = '200ms'; SELECT text::prevalence_sketch FROM blank",
        "57014",
        "timeout",
    );
}

#[test]
fn a_tokenizer_that_multiplies_its_text_is_refused() {
    under_a_cap(|db| {
        db.add_task();
        let tenfold =
            json!({"type": "Replace", "pattern": {"String": "o"}, "content": "o".repeat(10)});
        let normalizer = json!({"type": "Sequence", "normalizers": vec![tenfold; 10]});
        let backbone = copy_for_server(tiny_backbone());
        edit_json(backbone.join("tokenizer.json"), |it| it["normalizer"] = normalizer);
        let classifier = crate::exchange::classifiers().join("bert");
        fs::copy(backbone.join("tokenizer.json"), classifier.join("tokenizer.json")).unwrap();
        for sql in [
            format!("SELECT enn_import('m', '{}')", classifier.display()),
            format!("CALL train_enn('m', 'labeled', backbone => '{}')", backbone.display()),
        ] {
            db.fails(&sql, "54000", "can lengthen a text");
        }
    });
}

#[test]
fn a_backend_that_is_short_of_memory_says_so() {
    let cluster = Cluster::start("");
    let mut db = cluster.database();
    db.add_task();
    db.run("SELECT enn_info()");
    let in_use = db.memory_kb("VmSize") << 10;
    cap_memory(&cluster, &mut db, in_use + (100 << 20));
    for sql in
        ["SET LOCAL enn.precision = f32; SELECT vacuity('good')", "CALL train_enn('m', 'labeled')"]
    {
        db.fails(sql, "54000", "out of memory");
    }
    assert!(!cluster.log().contains("reinitializing"), "{}", cluster.log());
}

#[test]
fn the_rows_of_a_training_count_toward_temp_file_limit() {
    let mut db = Db::new();
    db.run(
        "CREATE VIEW long AS
         SELECT repeat('good food ' || n % 7 || ' ', 1300) AS text, n % 2 AS label
         FROM generate_series(1, 300) AS n;
         SET temp_file_limit = '1MB'",
    );
    for sql in [
        "SELECT * FROM enn_readme('long', 'long')",
        "CALL train_enn('m', 'long', backbone => 'bag_of_words')",
    ] {
        db.fails(sql, "53400", "temp_file_limit (1024kB)");
    }
}

#[test]
fn a_group_holds_four_thousand_versions_and_no_more() {
    let mut db = Db::new();
    db.run(
        r#"CREATE TABLE nightly AS
           SELECT n, replace(op, '"version":1', '"version":' || n)::opinion AS op
           FROM generate_series(1, 4001) AS n,
                (SELECT enn_opinion('Great food, kind staff.', 'sentiment', 1)::text AS op OFFSET 0) AS one"#,
    );
    assert_eq!(db.text("SELECT (prevalence_posterior(op)).n FROM nightly WHERE n <= 4000"), "4000");
    db.fails("SELECT prevalence_posterior(op) FROM nightly", "54000", "limit of 4000");
}

#[test]
fn the_largest_count_of_flagged_rows_gives_a_finite_interval() {
    let mut db = Db::new();
    let cases = include_str!("../tests/prevalence/format_1_cases.jsonl");
    let (text, _): (String, Value) = serde_json::from_str(cases.lines().next().unwrap()).unwrap();
    let mut sketch: Value = serde_json::from_str(&text).unwrap();
    *sketch.pointer_mut("/parts/0/calibration/classes/0/flagged").unwrap() = json!(u32::MAX);
    db.holds(&format!(
        "SELECT 0 <= lower AND lower <= estimate AND estimate <= upper AND upper <= 1
         FROM enn_prevalence('{sketch}'::prevalence_sketch)"
    ));
}

#[test]
fn an_export_whose_calibration_has_other_classes_is_not_imported() {
    let mut db = Db::with_model();
    let folder = server_folder().join("export");
    db.run(&format!("SELECT enn_export('m', '{}')", folder.display()));
    let three_classes = pg_enn::prevalence::Calibration::from_prior(&[0.25, 0.25, 0.5]).unwrap();
    edit_json(folder.join("pg_enn/manifest.json"), |it| it["calibration"] = json!(three_classes));
    db.fails(
        &format!("SELECT enn_import('copy', '{}')", folder.display()),
        "22000",
        "it has 2 labels, and a calibration for 3 classes",
    );
}
