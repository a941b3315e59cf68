//! Who may use a model.

use std::process::Command;

use crate::harness::{Cluster, Db, server_folder, succeed};

const DENIED: &str = "42501";
const SCORE: &str = "SELECT enn_label(enn_opinion('good kind', 'm'))";
const GRANTED: &str = "SELECT granted_to FROM enn.models WHERE name = 'm'";

fn train(model: &str, tables: &str) -> String {
    format!(
        r#"CALL train_enn('{model}', {tables}, backbone => 'ngrams', options => '{{"deploy": "always"}}')"#
    )
}

/// A database whose model `m` learned from the private table `secret`, and a role with no rights.
fn private_model() -> (Db, String) {
    let mut db = Db::with_task();
    db.run("CREATE TABLE secret AS TABLE labeled");
    db.run(&train("m", "'secret'"));
    let stranger = db.role("stranger", "");
    (db, stranger)
}

#[test]
fn every_use_of_a_private_model_is_refused_until_it_is_granted() {
    let (mut db, role) = private_model();
    assert!(db.notices().contains("enn_grant opens it"));
    db.run(&format!(
        "CREATE TABLE inbox AS SELECT id, text, label, enn_opinion(text, 'm') AS op FROM labeled;
         CREATE TRIGGER score BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION enn_score(text, op, m);
         CREATE VIEW live AS SELECT enn_opinion(text, 'm') FROM labeled;
         GRANT ALL ON inbox, live TO PUBLIC; GRANT enn_trainer TO {role}"
    ));
    let mut stranger = db.session_as(&role);
    stranger.run(
        "SET enn.model = m; SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
         SET parallel_leader_participation = off",
    );
    let uses = [
        SCORE,
        "SELECT enn_opinion('good', 'm', 1)",
        "SELECT enn_opinions('{good}', 'm')",
        "SELECT max(vacuity(text)) FROM labeled",
        "SELECT prevalence_posterior(text) FROM labeled",
        "SELECT enn_audit(text, label) FROM labeled",
        "SELECT enn_explain('good', 'm')",
        "SELECT enn_evaluate('m', 'labeled')",
        "SELECT enn_report('m', 'labeled')",
        "SELECT enn_thresholds('m', 'labeled')",
        "SELECT enn_evaluate_prevalence('m', 'labeled', 'shop')",
        "SELECT enn_suggest('m', 'labeled', 3)",
        "SELECT enn_recalibrate(op, 'm') FROM inbox",
        "INSERT INTO inbox (text) VALUES ('good')",
        "TABLE live",
        "CALL enn_backfill('inbox', 'text', 'op', 'm')",
        r#"CALL train_enn('student', 'labeled', backbone => 'ngrams', options => '{"teacher": "m"}')"#,
    ];
    for sql in uses {
        stranger.fails(sql, DENIED, "enn_grant");
    }
    stranger.fails("SELECT enn_grant('m', current_user)", DENIED, "must be owner");
    // Stored opinions are the table's data, and its own grants decide.
    stranger.run("SELECT prevalence_posterior(op), max(enn_probability(op)) FROM inbox");
    let learned =
        "SELECT num_nonnulls(labels, positive_label, metrics, options, fingerprint, message)
                   FROM enn.versions JOIN enn.runs USING (model, version) WHERE model = 'm'";
    assert_eq!([stranger.text(learned), stranger.text(GRANTED)], ["0", "{}"]);

    db.run(&format!("SELECT enn_grant('m', '{role}')"));
    uses.iter().for_each(|sql| stranger.run(sql));
    assert_eq!([stranger.text(learned), stranger.text(GRANTED)], ["6", &format!("{{{role}}}")]);
    assert_eq!(db.text("SELECT granted_to FROM enn.models WHERE name = 'student'"), "{}");

    stranger.run(&format!("PREPARE score AS {SCORE}; BEGIN; EXECUTE score"));
    db.run(&format!("SELECT enn_revoke('m', '{role}')"));
    stranger.fails("EXECUTE score", DENIED, "enn_grant");
}

#[test]
fn one_statement_does_not_lend_a_definers_model_to_its_caller() {
    let (mut db, role) = private_model();
    db.run(
        "CREATE FUNCTION routed(body text) RETURNS text STABLE SECURITY DEFINER
         LANGUAGE sql AS $$ SELECT enn_label(enn_opinion(body, 'm')) $$",
    );
    let mut stranger = db.session_as(&role);
    assert_eq!(stranger.text("SELECT routed('good kind')"), "positive");
    stranger.fails("SELECT vacuity(enn_opinion(routed('good kind'), 'm'))", DENIED, "enn_grant");
}

#[test]
fn a_new_model_is_open_only_if_everyone_may_read_all_its_rows() {
    let mut db = Db::with_task();
    db.run(
        "CREATE TABLE secret AS TABLE labeled;
         CREATE TABLE policed AS TABLE labeled; ALTER TABLE policed ENABLE ROW LEVEL SECURITY;
         CREATE SCHEMA closed; CREATE TABLE closed.labeled AS TABLE labeled;
         CREATE VIEW trimmed AS SELECT trim(text) AS text, label FROM labeled;
         CREATE VIEW mine AS SELECT * FROM secret WHERE current_user = 'postgres';
         CREATE FUNCTION peek() RETURNS SETOF secret STABLE LANGUAGE sql AS 'TABLE secret';
         CREATE VIEW peeked AS SELECT * FROM peek();
         CREATE TABLE secret_other AS TABLE other;
         GRANT SELECT ON policed, closed.labeled, trimmed, mine, peeked TO PUBLIC",
    );
    for (tables, granted) in [
        ("'labeled', 'other'", "{public}"),
        ("'secret'", "{}"),
        ("'trimmed'", "{public}"),
        ("'labeled', 'secret_other'", "{}"),
        ("'policed'", "{}"),
        ("'closed.labeled'", "{}"),
        ("'mine'", "{}"),
        ("'peeked'", "{}"),
    ] {
        db.run(&train("m", tables));
        assert_eq!(db.text(GRANTED), granted, "{tables}");
        // Neither grant may pass to the next model of this name.
        db.run("SELECT enn_grant('m', 'public'), enn_grant('m', 'enn_trainer'); SELECT enn_drop_model('m')");
    }
    let folder = server_folder();
    db.run(&format!(
        "SELECT enn_export('sentiment_fast', '{0}'); SELECT enn_import('m', '{0}')",
        folder.display()
    ));
    assert_eq!(db.text(GRANTED), "{}");
}

#[test]
fn a_retrain_keeps_what_was_granted_and_opens_no_private_rows() {
    let mut db = Db::with_task();
    let role = db.role("stranger", "");
    let mut stranger = db.session_as(&role);
    db.run("CREATE TABLE secret AS TABLE labeled");
    db.run(&train("m", "'labeled'"));
    db.run("CALL enn_calibrate('m', 'secret', 'shop')");
    stranger.run(SCORE);

    db.run(&train("m", "'secret'"));
    stranger.fails(SCORE, DENIED, "enn_grant");
    stranger.run("SELECT enn_opinion('good', 'm', 2)");
    db.run("CALL enn_calibrate('copy', 'labeled', 'shop', from_model => 'm')");
    stranger.fails("SELECT enn_opinion('good', 'copy')", DENIED, "enn_grant");

    db.run("SELECT enn_grant('m', 'PUBLIC')");
    db.run(&train("m", "'secret'"));
    stranger.run(SCORE);
    db.run(&format!("SELECT enn_revoke('m', '{role}')"));
    assert!(db.notices().contains("as everyone may"));

    db.run("SELECT enn_revoke('m', 'public')");
    db.run(&train("m", "'labeled'"));
    stranger.fails(SCORE, DENIED, "enn_grant");
}

#[test]
fn a_grant_reaches_members_follows_a_rename_and_ends_with_its_role() {
    let (mut db, role) = private_model();
    let team = db.role("team", "");
    db.run(&format!(
        "GRANT {team} TO {role}; SELECT enn_grant('m', '{team}'), enn_grant('m', '{team}')"
    ));
    db.run(&train("m", "'secret'"));
    db.run(&format!("ALTER ROLE {team} RENAME TO {team}_2"));
    let mut member = db.session_as(&role);
    assert_eq!([member.text(SCORE), member.text(GRANTED)], ["positive", &format!("{{{team}_2}}")]);

    db.run(&format!("DROP ROLE {team}_2; CREATE ROLE {team}_2 ROLE {role}"));
    member.fails(SCORE, DENIED, "enn_grant");
    assert_eq!(db.text(GRANTED), "{}");
    db.fails("SELECT enn_grant('m', 'nobody')", "42704", "\"nobody\"");
    db.fails("SELECT enn_revoke('m', 'nobody')", "42704", "\"nobody\"");
    db.fails("SELECT enn_revoke('sentiment', 'public')", "42939", "built in");
}

#[test]
fn a_dump_keeps_a_model_private_and_its_grants_even_to_missing_roles() {
    let (mut db, role) = private_model();
    db.run(&format!(r#"CREATE ROLE "a, ""{role}"""; SELECT enn_grant('m', '{role}'), enn_grant('m', 'a, "{role}"')"#));
    let dump = server_folder().join("dump.sql");
    succeed(Cluster::shared().command("pg_dump").args(["-d", &db.name, "-f"]).arg(&dump));

    let target = Cluster::start("");
    let mut restored = target.connect("postgres");
    let mut psql = Command::new("psql");
    succeed(
        psql.env("PGHOST", target.folder()).args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&dump),
    );
    assert_eq!(restored.text(GRANTED), db.text(GRANTED));
    restored.run(&format!(r#"SELECT enn_revoke('m', 'a, "{role}"'); CREATE ROLE {role} LOGIN; CREATE ROLE other LOGIN"#));
    assert_eq!(restored.text(GRANTED), format!("{{{role}}}"));
    assert_eq!(restored.session_as(&role).text(SCORE), "positive");
    restored.session_as("other").fails(SCORE, DENIED, "enn_grant");
}

#[test]
fn no_new_model_can_take_a_built_in_name() {
    let mut db = Db::with_task();
    for task in ["sentiment", "stars", "themes"] {
        for kind in ["", "_fast", "_multilingual"] {
            let name = format!("{task}{kind}");
            for sql in [
                train(&name, "'labeled'"),
                format!(
                    "CALL enn_calibrate('{name}', 'labeled', 'shop', from_model => 'sentiment_fast')"
                ),
                format!("SELECT enn_import('{name}', '/nowhere')"),
            ] {
                db.fails(&sql, "42939", "built in");
            }
        }
    }
}
