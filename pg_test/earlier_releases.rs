//! A database of an earlier release, with what that release stored and a user's own objects on top.

use std::path::Path;
use std::process::Command;

use crate::harness::{Cluster, Db, server_folder, succeed, training};

const UPDATE: &str = "ALTER EXTENSION pg_enn UPDATE";

const USERS_OBJECTS: &str = "
    CREATE TABLE scored (
        id int PRIMARY KEY, body text, op opinion,
        label text GENERATED ALWAYS AS (enn_label(enn_opinion_from_alpha(ARRAY[1, id]::float8[]))) STORED);
    CREATE TRIGGER score BEFORE INSERT OR UPDATE ON scored
        FOR EACH ROW EXECUTE FUNCTION enn_score(body, op, MODEL);
    CREATE INDEX by_vacuity ON scored (vacuity(op));
    CREATE INDEX strange ON scored (id) WHERE enn_is_ood(op);
    INSERT INTO scored SELECT id, text FROM labeled;
    CREATE VIEW shares AS SELECT id % 3 AS part, (prevalence_posterior(op)).* FROM scored GROUP BY 1;
    CREATE MATERIALIZED VIEW sketched AS SELECT prevalence_agg(op) AS sketch FROM scored;
    CREATE VIEW live AS SELECT id, enn_opinion(body, 'MODEL') FROM scored WHERE id < 9;
    CREATE VIEW catalog AS
        SELECT m.*, r.status FROM enn.models AS m JOIN enn.runs AS r ON r.model = m.name";

const ANSWERS: &str = "
    SELECT * FROM scored ORDER BY id; SELECT * FROM shares ORDER BY 1; SELECT * FROM live ORDER BY 1;
    SELECT enn_prevalence(sketch) FROM sketched; TABLE opinions; TABLE sketches;
    SELECT enn_opinion(text, enn_model(op), enn_version(op)) FROM opinions WHERE enn_model(op) !~ 'sentiment';
    SET enable_seqscan = off; SELECT id FROM scored ORDER BY vacuity(op), id LIMIT 5; RESET ALL";

/// A release, the dump that it wrote, and a model in that dump.
struct Release(&'static str, &'static str, &'static str);

const FIRST: Release = Release("0.1.0", "pg_test/fixtures/stored.sql", "m");
const SECOND: Release = Release("0.2.0", "pg_test/fixtures/stored-0.2.0.sql", "tuned");

fn psql(db: &Db, file: &Path) {
    succeed(
        Command::new("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", &db.name, "-f"]).arg(file),
    );
}

impl Release {
    /// A database that has this release's SQL objects and rows, and is served by today's library.
    fn database(&self) -> Db {
        let Self(version, dump, model) = self;
        let mut db = Cluster::shared().empty_database("");
        db.run(&format!("CREATE EXTENSION pg_enn VERSION '{version}'"));
        psql(&db, Path::new(dump));
        db.add_task();
        db.run(&USERS_OBJECTS.replace("MODEL", model));
        db
    }

    /// Checks that the release's model is open to all, and that it can be trained again.
    fn assert_in_service(&self, db: &mut Db) {
        let model = self.2;
        let catalog =
            format!("SELECT deployed_version, owner, status FROM catalog WHERE name = '{model}'");
        assert_eq!(db.text(&catalog), "1|postgres|succeeded");
        let added = "INSERT INTO scored VALUES (401, 'good kind') RETURNING enn_label(op), label";
        assert_eq!(db.text(added), "positive|2");

        db.run("REVOKE SELECT ON labeled FROM PUBLIC");
        db.run(&training(model, r#""deploy": "always""#));
        let analyst = db.role("analyst", "");
        let versions = format!(
            "SELECT enn_version(enn_opinion('good', '{model}', 1)), enn_version(enn_opinion('good', '{model}'))"
        );
        assert_eq!(db.session_as(&analyst).text(&versions), "1|2");
    }
}

#[test]
fn it_scores_before_its_update_in_place_and_is_whole_after_it() {
    for release in [FIRST, SECOND] {
        let mut db = release.database();
        let answers = format!("{ANSWERS}; SELECT enn_opinion('Lovely room.')");
        let before = db.rows(&answers);
        let analyst = db.role("early", "");
        let label = format!("SELECT enn_label(enn_opinion('good kind', '{}'))", release.2);
        assert_eq!(db.session_as(&analyst).text(&label), "positive");

        db.session().run(UPDATE);
        let version = db.text("SELECT extversion FROM pg_extension WHERE extname = 'pg_enn'");
        assert_eq!(version, env!("CARGO_PKG_VERSION"));
        assert_eq!(db.rows(&answers), before);
        assert_eq!(db.session().rows(&answers), before);
        release.assert_in_service(&mut db);
    }
}

#[test]
fn until_the_update_all_but_scoring_asks_for_it() {
    let folder = server_folder();
    for release in [FIRST, SECOND] {
        let (mut db, model, folder) = (release.database(), release.2, folder.display());
        for sql in [
            training(model, ""),
            format!("CALL enn_calibrate('{model}', 'labeled', 'shop')"),
            format!("CALL enn_backfill('scored', 'body', 'op', '{model}')"),
            format!("SELECT enn_evaluate('{model}', 'labeled')"),
            format!("SELECT enn_export('{model}', '{folder}')"),
            format!("SELECT enn_import('copy', '{folder}')"),
            format!("SELECT enn_deploy('{model}', 1)"),
            format!("SELECT enn_rollback('{model}')"),
            format!("SELECT enn_drop_model('{model}')"),
            format!("SELECT enn_set_owner('{model}', 'postgres')"),
            "SELECT enn_deploy('sentiment', 2)".to_owned(),
            "SELECT enn_readme('labeled', 'labeled')".to_owned(),
            "TABLE enn.models".to_owned(),
        ] {
            db.fails(&sql, "55000", UPDATE);
        }
    }
}

#[test]
fn its_dump_in_any_form_restores_into_this_release() {
    for release in [FIRST, SECOND] {
        let mut old = release.database();
        let answers = old.rows(ANSWERS);
        for form in ["--format=plain", "--quote-all-identifiers", "--inserts"] {
            let dump = server_folder().join("dump.sql");
            succeed(
                Cluster::shared().command("pg_dump").args([form, "-d", &old.name, "-f"]).arg(&dump),
            );
            let mut db = Cluster::shared().empty_database("");
            psql(&db, &dump);
            assert_eq!(db.rows(ANSWERS), answers, "{form} of {}", release.0);
            release.assert_in_service(&mut db);
        }
    }
}

#[test]
fn a_model_that_had_a_built_in_name_keeps_it_until_it_is_dropped() {
    let mut db = FIRST.database();
    let (own, named) = (
        "SELECT enn_alpha(enn_opinion('good', 'm'))",
        "SELECT enn_alpha(enn_opinion('good', 'sentiment_fast'))",
    );
    let (own, built_in) = (db.text(own), db.text(named));
    db.run("UPDATE enn.model_entry SET name = 'sentiment_fast'");
    for table in ["version_entry", "version_file", "deployment"] {
        db.run(&format!("UPDATE enn.{table} SET model = 'sentiment_fast'"));
    }
    db.run(UPDATE);
    assert_eq!(db.text(named), own);
    db.run(&training("sentiment_fast", ""));
    db.holds("SELECT count(*) = 2 AND bool_and(source <> 'built in') FROM enn.versions WHERE model = 'sentiment_fast'");

    db.run("SELECT enn_drop_model('sentiment_fast')");
    assert_eq!(db.text(named), built_in);
    db.fails(&training("sentiment_fast", ""), "42939", "built in");
}
