//! Seeded mutations of valid input, for every reader. `ENN_FUZZ_ROUNDS` multiplies the effort.

use std::io::Write;
use std::path::Path;
use std::{env, fs};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use crate::exchange::classifiers;
use crate::harness::{Db, server_folder};

const SPLICES: [&[u8]; 14] = [
    b"0",
    b"-1",
    b"1e308",
    b"4294967296",
    b"18446744073709551615",
    b"null",
    b"[]",
    b"{}",
    b"\"\"",
    b"[[[[[[[[",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\0",
    b"\0\0\xc0\x7f",
];

/// Edits fall within the first `reach` bytes, where a file keeps its structure.
fn mutants(valid: &[u8], reach: usize, count: usize) -> impl Iterator<Item = Vec<u8>> {
    let rounds: usize = env::var("ENN_FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(valid.len() as u64);
    (0..count * rounds).map(move |_| {
        let mut bytes = valid.to_vec();
        for _ in 0..random.random_range(1..3) {
            let at = random.random_range(0..=bytes.len().min(reach));
            let splice = SPLICES.choose(&mut random).unwrap().to_vec();
            let digits = bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let (length, new) = match random.random_range(0..10) {
                0 => (bytes.len(), Vec::new()),
                1 => (random.random_range(1..9), Vec::new()),
                2..=4 => (1, vec![random.random()]),
                5 => (1, vec![random.random_range(b'0'..=b'9')]),
                6 | 7 => (splice.len(), splice),
                _ => (digits, splice),
            };
            bytes.splice(at..bytes.len().min(at + length), new);
        }
        bytes
    })
}

/// A connection that is given mutants, and counts how they fare.
struct Target {
    db: Db,
    accepted: usize,
    refused: usize,
}

impl Target {
    fn new(mut db: Db) -> Self {
        db.run("SET statement_timeout = '60s'");
        Self { db, accepted: 0, refused: 0 }
    }

    /// A lost connection is a crash, an internal error a panic, and a timeout a hang.
    fn judge<T>(&mut self, outcome: Result<T, postgres::Error>, input: &[u8]) {
        let Err(error) = outcome else { return self.accepted += 1 };
        let code = error.code().map_or("XX", |code| code.code());
        let input = input[..input.len().min(2000)].escape_ascii();
        assert!(!["XX", "57", "53"].contains(&&code[..2]), "{error:?}\nfrom: {input}");
        self.refused += 1;
    }

    fn text(&mut self, sql: &str, input: &[u8]) {
        let outcome = self.db.client.query(sql, &[&String::from_utf8_lossy(input)]);
        self.judge(outcome, input);
    }

    fn binary(&mut self, then: &str, input: &[u8]) {
        let length = (input.len() as u32).to_be_bytes();
        let row = [&b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x01"[..], &length, input, b"\xff\xff"]
            .concat();
        let mut copy = self.db.client.copy_in("COPY received FROM STDIN BINARY").unwrap();
        copy.write_all(&row).unwrap();
        let outcome = copy.finish().and_then(|_| self.db.client.batch_execute(then));
        self.db.run("DELETE FROM received");
        self.judge(outcome, input);
    }

    fn finish(mut self) {
        let Self { accepted, refused, .. } = self;
        assert!(accepted > 0 && refused > 0, "{accepted} accepted, {refused} refused");
        let peak = self.db.memory_kb("VmHWM");
        assert!(peak < 300_000, "{peak} kB");
    }
}

/// `uses` is a query over `v`, a value of the type.
fn fuzz_type(kind: &str, send: &str, value: &str, uses: &str) {
    let mut db = Db::with_model();
    db.run(&format!("CREATE TABLE received (v {kind})"));
    let text = db.text(&format!("SELECT {value} FROM labeled WHERE id < 9 LIMIT 1"));
    let bytes: Vec<u8> =
        db.value(&format!("SELECT {send}({value}) FROM labeled WHERE id < 9 LIMIT 1"));
    let mut target = Target::new(db);
    for mutant in mutants(text.as_bytes(), usize::MAX, 2000) {
        target.text(
            &format!("{uses} FROM (SELECT $1::text::{kind} AS v) AS given GROUP BY v::text"),
            &mutant,
        );
    }
    for mutant in mutants(&bytes, usize::MAX, 1000) {
        target.binary(&format!("{uses} FROM received GROUP BY v::text"), &mutant);
    }
    target.finish();
}

#[test]
fn opinions_are_read_safely() {
    let uses =
        "SELECT max(dissonance(v) + enn_probability(v, NULL)), prevalence_posterior(v)::text";
    fuzz_type("opinion", "enn.opinion_send", "enn_opinion(text)", uses);
}

#[test]
fn sketches_are_read_safely() {
    let uses = "SELECT max(enn_prevalence(v)::text || enn_sparkline(v)), prevalence_agg(v)::text";
    fuzz_type("prevalence_sketch", "enn.sketch_send", "prevalence_agg(text)", uses);
}

#[test]
fn options_are_read_safely() {
    let mut target = Target::new(Db::new());
    // Options are read first, so valid ones get as far as the missing table.
    target.db.run(
        "CREATE FUNCTION read_options(options text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
             CALL train_enn('m', 1::regclass, options => options::jsonb);
         EXCEPTION WHEN undefined_table THEN NULL; END $$",
    );
    let valid =
        br#"{"epochs":2,"batch_size":16,"seed":7,"loss":"log","positive_label":"a","beta_oe":0.5}"#;
    for mutant in mutants(valid, usize::MAX, 2000) {
        target.text("SELECT read_options($1)::text", &mutant);
    }
    target.db.fails(
        "SELECT read_options(repeat('[', 500) || repeat(']', 500))",
        "22000",
        "recursion",
    );
    target.finish();
}

#[test]
fn checkpoints_are_read_safely() {
    let (mut db, fixtures, export) = (Db::with_model(), classifiers(), server_folder());
    db.run(&format!("SELECT enn_export('m', '{}')", export.display()));
    let scratch = ["gru", "bag_of_words"].map(|backbone| {
    let folder = server_folder();
    db.run(&format!(r#"CALL train_enn('{backbone}', 'labeled', backbone => '{backbone}', options => '{{"epochs": 1}}')"#));
    db.run(&format!("SELECT enn_export('{backbone}', '{}')", folder.display()));
    folder
});
    let mut target = Target::new(db);
    let bert = fixtures.join("bert");
    let with_backbone = format!(r#"{{"backbone": "{}"}}"#, bert.display());
    let mut fuzz = |source: &Path, options: &str, file: &Path, reach| {
        let import = format!(
            "BEGIN; SELECT enn_import('f', '{}', '{options}'); SELECT prevalence_posterior(enn_opinion('good', 'f'), 'high')",
            source.display()
        );
        let (valid, manifest) = (fs::read(file).unwrap(), file.with_file_name("manifest.json"));
        let pins = fs::read_to_string(&manifest).ok();
        let pin = |content: &[u8]| {
            format!(
                "{}\",\n      \"bytes\": {}",
                hex::encode(Sha256::digest(content)),
                content.len()
            )
        };
        for mutant in mutants(&valid, reach, 100).chain([valid.clone()]) {
            // The manifest is made to agree, or the mutant would get no further than its hash.
            pins.iter().for_each(|pins| {
                fs::write(&manifest, pins.replace(&pin(&valid), &pin(&mutant))).unwrap()
            });
            fs::write(file, &mutant).unwrap();
            let outcome = target.db.client.batch_execute(&import);
            target.db.run("ROLLBACK");
            target.judge(outcome, &mutant);
        }
    };
    for file in fs::read_dir(export.join("pg_enn")).unwrap() {
        fuzz(&export, "{}", &file.unwrap().path(), 2500);
    }
    for export in &scratch {
        for file in ["manifest.json", "tokenizer.json"] {
            fuzz(export, "{}", &export.join("pg_enn").join(file), 2500);
        }
    }
    for file in ["config.json", "model.safetensors", "vocab.txt"] {
        fuzz(&bert, "{}", &bert.join(file), 2500);
    }
    for file in ["zip.pt", "old.pt"].map(|name| fixtures.join(name)) {
        fuzz(&file, &with_backbone, &file, usize::MAX);
        fuzz(&file, &with_backbone, &file, 3000);
    }
    target.finish();
}

#[test]
fn a_million_calls_leave_memory_flat() {
    let mut db = Db::with_model();
    let work = |db: &mut Db, rows: usize| {
        db.run(&format!(
            "SELECT sum(dissonance(op) + enn_probability(op, 'positive') + length(enn_label(op::text::opinion)))
             FROM (SELECT enn_opinion('good ' || generate_series(1, {rows}) / 10) AS op) AS scored"
        ));
        // Each transaction looks the model up again, and each fails once.
        db.run(&format!(
            "DO $$ BEGIN FOR n IN 1..{rows} / 200 LOOP
                 BEGIN PERFORM vacuity('good'), enn_opinion('good', 'nope');
                 EXCEPTION WHEN undefined_object THEN NULL; END;
                 COMMIT;
             END LOOP; END $$"
        ));
        db.memory_kb("RssAnon")
    };
    let (warm, peak) = (work(&mut db, 20_000), db.memory_kb("VmHWM"));
    let after = work(&mut db, 1_000_000);
    assert!(after < warm + 1000, "from {warm} kB to {after} kB");
    assert!(db.memory_kb("VmHWM") < peak + 2000);
}
