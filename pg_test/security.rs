//! Rights, and names and settings that an attacker chose.

use crate::harness::{Cluster, Db, quickly, server_folder, tiny_backbone, training};

const DENIED: &str = "42501";

#[test]
fn an_ordinary_role_scores_and_does_nothing_else() {
    let mut db = Db::with_model();
    let role = db.role("analyst", "");
    let mut analyst = db.session_as(&role);
    let opinion = "SELECT enn_opinion('good food', 'm')";
    assert_eq!(analyst.text(opinion), db.text(opinion));
    analyst.run("TABLE enn.models; TABLE enn.versions; TABLE enn.runs; TABLE enn.progress");
    analyst.run("SELECT enn_evaluate('m', 'labeled')");

    let (backbone, folder) = (tiny_backbone().display(), server_folder());
    for (sql, words) in [
        ("CALL train_enn('mine', 'labeled')", "enn_trainer"),
        ("CALL enn_calibrate('mine', 'labeled', 'shop', from_model => 'sentiment')", "enn_trainer"),
        (&format!("SELECT enn_import('mine', '{backbone}')"), "enn_trainer"),
        (
            &format!("SELECT enn_export('sentiment', '{}')", folder.display()),
            "pg_write_server_files",
        ),
        ("SELECT enn_deploy('m', 1)", "must be owner"),
        ("SELECT enn_rollback('m')", "must be owner"),
        ("SELECT enn_drop_model('m')", "must be owner"),
        ("SELECT enn_set_owner('m', current_user)", "must be owner"),
    ] {
        analyst.fails(sql, DENIED, words);
    }
    for table in db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'enn'") {
        analyst.fails(&format!("TABLE enn.{table}"), DENIED, &table);
        analyst.fails(&format!("INSERT INTO enn.{table} DEFAULT VALUES"), DENIED, &table);
    }
    assert_eq!(analyst.text("SELECT current_user"), role);
}

#[test]
fn files_and_downloads_need_the_file_roles() {
    let mut db = Db::with_task();
    let role = db.role("trainer", "IN ROLE enn_trainer");
    let mut trainer = db.session_as(&role);
    trainer.fails(&training("m", ""), DENIED, "pg_read_server_files");
    trainer.fails("SELECT enn_import('m', '/no/such')", DENIED, "pg_read_server_files");
    db.run(&format!("GRANT pg_read_server_files TO {role}"));
    // Not a valid name, so nothing would be fetched if the check were missing.
    trainer.fails("CALL train_enn('m', 'labeled', backbone => 'a/b/c')", DENIED, "download");
    trainer.fails("SELECT enn_import('m', 'a/b/c')", DENIED, "download");
    trainer.fails(
        r#"SELECT enn_import('m', '/no/such', '{"backbone": "a/b/c"}')"#,
        DENIED,
        "download",
    );
    trainer.run(&training("m", ""));
}

#[test]
fn only_a_models_owner_changes_it_or_takes_its_weights() {
    let mut db = Db::with_task();
    let (ann, bob) = (db.trainer("ann"), db.trainer("bob"));
    db.run(&format!("GRANT pg_write_server_files TO {bob}"));
    let (mut as_ann, mut as_bob) = (db.session_as(&ann), db.session_as(&bob));
    as_ann.run(&training("m", ""));
    as_bob.fails(&training("m", ""), DENIED, &ann);
    as_bob.fails("SELECT enn_drop_model('m')", DENIED, &ann);
    as_bob.fails(&format!("SELECT enn_export('m', '{}')", server_folder().display()), DENIED, &ann);
    as_ann.fails(&format!("SELECT enn_set_owner('m', '{bob}')"), DENIED, &bob);

    db.run(&format!("SELECT enn_set_owner('m', '{bob}')"));
    as_bob.retrain(1);
    as_ann.fails("SELECT enn_rollback('m')", DENIED, &bob);
    db.run(&format!("GRANT {bob} TO {ann}"));
    as_ann.run("SELECT enn_drop_model('m')");
    as_ann.retrain(2);
    assert_eq!(db.text("SELECT owner FROM enn.models WHERE name = 'm'"), ann);
}

#[test]
fn nothing_is_learnt_from_rows_that_the_caller_may_not_see() {
    let mut db = Db::with_task();
    let role = db.trainer("trainer");
    db.run(&training("open", ""));
    db.run(
        "INSERT INTO labeled SELECT -id, shop, text || ' quark', 'secret' FROM labeled;
         ALTER TABLE labeled ENABLE ROW LEVEL SECURITY;
         CREATE POLICY visible ON labeled USING (id > 0);
         CREATE TABLE closed AS SELECT *, NULL::opinion AS op FROM labeled",
    );
    let mut trainer = db.session_as(&role);
    trainer.run(&training("m", ""));
    db.holds(
        "SELECT count(DISTINCT fingerprint) = 1 FROM enn.versions WHERE model IN ('m', 'open')",
    );
    trainer.run("SELECT enn_evaluate('m', 'labeled')");
    trainer.fails(&format!("CALL train_enn('m', 'closed', {})", quickly("")), DENIED, "closed");
    trainer.fails("SELECT enn_evaluate('m', 'labeled', 'closed')", DENIED, "closed");
    trainer.fails("CALL enn_backfill('closed', 'text', 'op')", DENIED, "closed");

    db.run("CREATE VIEW numbered AS SELECT text, (label || 'SECRET')::int AS label FROM labeled");
    db.fails(&format!("CALL train_enn('open', 'numbered', {})", quickly("")), "22P02", "SECRET");
    let last = "SELECT status, message FROM enn.runs ORDER BY id DESC LIMIT 1";
    assert!(db.text(last).contains("SECRET"));
    assert_eq!(trainer.text(last), "failed|");
}

#[test]
fn a_users_view_runs_as_that_user() {
    let mut db = Db::with_task();
    let role = db.trainer("trainer");
    let mut trainer = db.session_as(&role);
    trainer.run(
        "CREATE TEMP VIEW who AS SELECT text, label || ' ' || current_user AS label FROM labeled",
    );
    trainer.run(&format!("CALL train_enn('m', 'who', {})", quickly("")));
    assert_eq!(
        db.text("SELECT labels[1] FROM enn.models WHERE name = 'm'"),
        format!("negative {role}")
    );
}

#[test]
fn hostile_names_stay_data() {
    let mut db = Db::with_task();
    let name = "x'\"; DROP TABLE other; --\n%s $1 \\ ../../é";
    let (literal, identifier) =
        (format!("$name${name}$name$"), format!("\"{}\"", name.replace('"', "\"\"")));
    db.run(&format!(
        r#"CREATE SCHEMA {identifier};
           CREATE TABLE {identifier}.{identifier} AS
           SELECT text AS {identifier}, {literal} || label AS "select", shop AS "t.*", NULL::opinion AS "$1"
           FROM labeled"#
    ));
    let table = format!("$table${identifier}.{identifier}$table$");
    db.run(&format!(
        "CALL train_enn({literal}, {table}, 'other', {literal}, 'select', 't.*', {})",
        quickly("")
    ));
    db.run(&format!("CALL enn_backfill({table}, {literal}, '$1', {literal})"));
    db.holds(&format!(
        r#"SELECT avg((enn_label("$1"::text::opinion) = "select")::int) > 0.9 AND bool_and(enn_model("$1") = {literal})
           FROM {identifier}.{identifier}"#
    ));
    db.run(&format!("SELECT enn_evaluate({literal}, {table}, NULL, {literal}, 'select')"));
    let error =
        db.fails(&format!("SELECT enn_opinion('a', {literal}, 9)"), "42704", "no version 9");
    assert!(!error.message().contains('\n'));
    db.run(&format!("SELECT enn_drop_model({literal}); TABLE other"));
}

/// Objects that raise an error if anything resolves a name to them.
const TRAPS: &str = r#"
    CREATE SCHEMA traps;
    DO $do$ DECLARE signature text; name text; BEGIN
        FOREACH signature IN ARRAY '{"format(text, regnamespace, name)", "quote_ident(name)",
            "clock_timestamp()", "substr(text, int, int)", "unnest(int[])", "unnest(text[])",
            "pg_relation_size(oid)", "enn_model(opinion)", "enn_opinions(text[], text, int)",
            "round(float8)", "current_database()", "pg_has_role(oid, text)", "to_regrole(text)",
            "trap(text, text)", "trap(int, int)", "trap(oid, oid)", "trap(tid, tid)",
            "trap(int2, int)", "trap(name, text)"}'::text[] LOOP
            CONTINUE WHEN signature ~ 'opinion\)' AND to_regtype('opinion') IS NULL;
            EXECUTE format('CREATE FUNCTION traps.%s RETURNS bool LANGUAGE plpgsql
                            AS $$ BEGIN RAISE ''trapped''; END $$', signature);
            CONTINUE WHEN signature !~ '^trap';
            FOREACH name IN ARRAY '{=, <, >, >=}'::text[] LOOP
                EXECUTE format('CREATE OPERATOR traps.%s (FUNCTION = traps.trap, LEFTARG = %s, RIGHTARG = %s)',
                               name, substring(signature, '\((\w+)'), substring(signature, '(\w+)\)'));
            END LOOP;
        END LOOP;
        FOREACH name IN ARRAY '{pg_class, pg_attribute, pg_proc, pg_roles, pg_locks, jsonb, tid}'::text[] LOOP
            EXECUTE format('CREATE TABLE traps.%s (); CREATE TEMP TABLE %1$s ()', name);
        END LOOP;
    END $do$"#;

#[test]
fn a_hostile_search_path_is_harmless() {
    let mut db = Db::with_task();
    db.run("ALTER TABLE labeled ADD op opinion");
    let train = training("m", "").replace("::jsonb", "::pg_catalog.jsonb");
    db.run(TRAPS);
    db.run("SET search_path = pg_temp, traps, pg_catalog, public");
    db.fails("SELECT 1 = 1", "P0001", "trapped");
    db.run(&train);
    db.run(&train);
    db.run("CALL enn_backfill('labeled', 'text', 'op', 'm')");
    db.run("SELECT enn_rollback('m'); SELECT enn_evaluate('m', 'labeled', 'other'); SELECT enn_set_owner('m', 'postgres')");
    db.run("TABLE enn.models; TABLE enn.runs; TABLE enn.progress; SELECT enn_drop_model('m')");
    db.fails("SELECT enn_deploy('m', NULL)", "22004", "version");
    assert_eq!(db.text("SELECT count(op) FROM labeled"), "400");
    assert_eq!(db.text("SHOW search_path"), "pg_temp, traps, pg_catalog, public");
}

#[test]
fn it_installs_in_a_hostile_schema_and_works_with_an_empty_search_path() {
    let mut db = Cluster::shared().empty_database("");
    db.add_task();
    db.run(TRAPS);
    let mut db = db.session();
    db.run("DROP FUNCTION traps.enn_opinions");
    db.run("CREATE EXTENSION pg_enn SCHEMA traps; ALTER TABLE labeled ADD op traps.opinion; SET search_path = ''");
    db.run(&format!("CALL traps.train_enn('m', 'public.labeled', {})", quickly("")));
    db.run("CALL traps.enn_backfill('public.labeled', 'text', 'op', 'm')");
    db.run("SELECT traps.prevalence_posterior(op) FROM public.labeled");
    db.run("TABLE enn.models; TABLE enn.runs; TABLE enn.progress; DROP EXTENSION pg_enn CASCADE");
}
