//! Encodings, odd texts, and the kinds of table and column that users have.

use crate::harness::{Cluster, Db, quickly, training};

fn with_encoding(encoding: &str) -> Db {
    let mut db = Cluster::shared().empty_database(&format!("ENCODING '{encoding}'"));
    db.run("CREATE EXTENSION pg_enn");
    db.add_task();
    db
}

#[test]
fn other_encodings_give_the_opinions_and_messages_of_utf8() {
    // The second is cut inside a character.
    let opinions =
        "SELECT enn_opinion('Le café était très bon'), enn_opinion('a' || repeat('é ', 20000))";
    let expected = Db::new().text(opinions);
    for encoding in ["LATIN1", "SQL_ASCII", "EUC_JP"] {
        let mut db = with_encoding(encoding);
        assert_eq!(db.text(opinions), expected, "{encoding}");
        db.run(
            "UPDATE labeled SET label = label || ' é'; ALTER TABLE labeled RENAME text TO critère",
        );
        db.run(&format!(
            "CALL train_enn('modèle', 'labeled', text_column => 'critère', {})",
            quickly("")
        ));
        assert!(db.notices().contains("model \"modèle\" is deployed"));
        db.run("SET enn.model = 'modèle'");
        assert_eq!(
            db.text("SELECT enn_label(enn_opinion('good kind')::text::opinion)"),
            "positive é"
        );
        db.fails(
            "SELECT enn_probability(enn_opinion('a'), 'à')",
            "22023",
            "\"à\" Its labels are \"negative é\"",
        );
    }
}

#[test]
fn what_an_encoding_cannot_hold_is_read_past_or_refused() {
    let mut ascii = with_encoding("SQL_ASCII");
    ascii.holds(r"SELECT enn_opinion(E'good caf\xe9') IS NOT NULL");
    ascii.run(r"UPDATE labeled SET label = label || E'\xe9'");
    ascii.fails(&training("m", ""), "22021", "0xe9");
    let emoji =
        r#"SELECT '{"label":"\ud83d\ude00","alpha":[2,1],"ood":false,"format":1}'::opinion"#;
    with_encoding("LATIN1").fails(emoji, "22P05", "LATIN1");
}

#[test]
fn emoji_and_control_characters_are_scored() {
    Db::new().holds(
        r"SELECT bool_and(vacuity(text) BETWEEN 0 AND 1)
          FROM unnest(ARRAY['😀👍🏽', E'\x01\x02\x1b[31m\x7f', U&'\200D\FEFF\202E', repeat(U&'e\0301', 9000),
                            '[CLS] [SEP] [PAD]', repeat('🙂', 9000), '非常好吃']) AS text",
    );
}

#[test]
fn fifty_megabytes_are_cut_and_never_held() {
    let mut db = Db::with_model();
    db.run(
        "CREATE TABLE huge (text text, label text, op opinion);
         INSERT INTO huge VALUES (repeat('good food ', 5000000), 'positive'), (repeat('x', 50000000), 'negative');
         CREATE VIEW both_sizes AS SELECT text, label FROM labeled UNION ALL SELECT text, label FROM huge",
    );
    let mut reader = db.session();
    // JIT would map more of LLVM than the text takes.
    reader.run("SET enn.model = 'm'; SET jit = off");
    reader.run(&format!("CALL train_enn('n', 'both_sizes', 'huge', {})", quickly("")));
    reader.run("CALL enn_backfill('huge', 'text', 'op')");
    reader.holds("SELECT bool_and(op = enn_opinion(text) AND op = enn_opinion(substr(text, 1, 9999))) FROM huge");
    reader.run("SELECT prevalence_posterior(text) FROM huge; SELECT enn_explain(text) FROM huge");
    let peak = reader.memory_kb("VmHWM");
    assert!(peak < 75_000, "{peak} kB");
    reader.holds("SELECT count(enn_opinion(text, 'sentiment')) = 2 FROM huge");
}

#[test]
fn every_kind_of_text_column_and_table_gives_the_same_model() {
    let mut db = Db::with_task();
    db.run(&format!(
        r#"CREATE EXTENSION citext; CREATE EXTENSION postgres_fdw;
           CREATE DOMAIN prose AS varchar(200); CREATE DOMAIN verdict AS citext;
           CREATE TABLE "Mixed Case" AS SELECT text::varchar(99), label::char(8) FROM labeled;
           CREATE TABLE domains AS SELECT text::prose, label::verdict, NULL::opinion AS op FROM labeled;
           CREATE MATERIALIZED VIEW folded AS SELECT text::citext, label::name FROM labeled;
           CREATE TABLE parted (LIKE labeled) PARTITION BY LIST (label);
           CREATE TABLE liked PARTITION OF parted FOR VALUES IN ('positive');
           CREATE TABLE rest PARTITION OF parted DEFAULT;
           INSERT INTO parted TABLE labeled;
           CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{}', dbname '{}');
           CREATE USER MAPPING FOR postgres SERVER here;
           CREATE FOREIGN TABLE remote (text text, label text) SERVER here OPTIONS (table_name 'labeled')"#,
        Cluster::shared().folder().display(),
        db.name
    ));
    for table in ["labeled", "\"Mixed Case\"", "domains", "folded", "parted", "remote"] {
        db.run(&format!("CALL train_enn('{table}', '{table}', {})", quickly("")));
    }
    db.holds("SELECT count(DISTINCT fingerprint) = 1 FROM enn.versions WHERE source <> 'built in'");

    db.run("SET enn.model = 'labeled'");
    db.run("CREATE TRIGGER score BEFORE UPDATE ON domains FOR EACH ROW EXECUTE FUNCTION enn_score(label, op)");
    db.run("UPDATE domains SET op = NULL");
    db.holds("SELECT bool_and(op = enn_opinion(label) AND vacuity(text) >= 0) FROM domains");
    db.run("SELECT prevalence_posterior(text) FROM folded");
}
