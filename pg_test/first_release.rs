//! A database that was made with release 0.1.0, and has a user's own objects on top of it.

use std::path::Path;
use std::process::Command;

use crate::harness::{Cluster, Db, eventually, server_folder, succeed, training};

const USERS_OBJECTS: &str = "
    CREATE TABLE scored (
        id int PRIMARY KEY, body text, op opinion,
        label text GENERATED ALWAYS AS (enn_label(enn_opinion_from_alpha(ARRAY[1, id]::float8[]))) STORED);
    CREATE TRIGGER score BEFORE INSERT OR UPDATE ON scored
        FOR EACH ROW EXECUTE FUNCTION enn_score(body, op, m);
    CREATE INDEX by_vacuity ON scored (vacuity(op));
    CREATE INDEX strange ON scored (id) WHERE enn_is_ood(op);
    INSERT INTO scored SELECT id, text FROM labeled;
    CREATE VIEW shares AS SELECT id % 3 AS part, (prevalence_posterior(op)).* FROM scored GROUP BY 1;
    CREATE MATERIALIZED VIEW sketched AS SELECT prevalence_agg(op) AS sketch FROM scored;
    CREATE VIEW live AS SELECT id, vacuity(body), enn_opinion(body, 'm') FROM scored WHERE id < 9;
    CREATE VIEW catalog AS
        SELECT m.*, r.status FROM enn.models AS m LEFT JOIN enn.runs AS r ON r.model = m.name";

const ANSWERS: &str = "
    SELECT * FROM scored ORDER BY id; SELECT * FROM shares ORDER BY 1; SELECT * FROM live ORDER BY 1;
    SELECT enn_prevalence(sketch) FROM sketched; SELECT * FROM catalog ORDER BY 1;
    SET enable_seqscan = off; SELECT id FROM scored ORDER BY vacuity(op), id LIMIT 5; RESET ALL";

fn psql(cluster: &Cluster, db: &Db, file: &Path) {
    let mut psql = Command::new("psql");
    psql.env("PGHOST", cluster.folder()).args(["-X", "-v", "ON_ERROR_STOP=1", "-d", &db.name]);
    succeed(psql.arg("-f").arg(file));
}

/// Runs the `sql` blocks of the README's three jobs, and then the job that the last one schedules.
fn run_the_three_jobs(cluster: &Cluster, db: &mut Db) {
    psql(cluster, db, Path::new("pg_test/fixtures/examples.sql"));
    // Not every major has pg_cron at hand, so this records the job. `docs` runs the README with the real one.
    db.run(
        "CREATE SCHEMA cron CREATE TABLE job (command text);
         CREATE FUNCTION cron.schedule(text, text, text) RETURNS text
             LANGUAGE sql AS 'INSERT INTO cron.job VALUES ($3) RETURNING $1';
         SET search_path = public, examples",
    );
    let section = include_str!("../README.md").split("## Three jobs").nth(1).unwrap();
    let blocks = section.split("\n## ").next().unwrap().split("```sql\n").skip(1);
    let results: Vec<_> = blocks.map(|it| db.rows(it.split("```").next().unwrap())).collect();
    assert!(results.len() == 3 && results[0].len() > 1, "{results:?}");
    db.holds("SELECT count(*) = count(op) AND count(*) > 0 FROM inbox");
    let job = db.text("SELECT command FROM cron.job");
    db.run(&job);
    db.holds("SELECT deployed FROM enn.versions WHERE model = 'reviews'");
}

#[test]
fn it_is_served_before_and_after_its_update_in_place() {
    let cluster = Cluster::start("");
    let mut db = cluster.connect("postgres");
    db.run("CREATE EXTENSION pg_enn VERSION '0.1.0'");
    db.add_task();
    let ann = db.trainer("ann");
    db.session_as(&ann).run(&training("m", ""));
    db.run(USERS_OBJECTS);
    db.session_as(&ann).run("SELECT enn_deploy('m', 1)");
    let before = db.rows(ANSWERS);

    db.session().run("ALTER EXTENSION pg_enn UPDATE");
    let version = db.text("SELECT extversion FROM pg_extension WHERE extname = 'pg_enn'");
    assert_eq!(version, env!("CARGO_PKG_VERSION"));
    assert_eq!(db.rows(ANSWERS), before);
    assert_eq!(db.session().rows(ANSWERS), before);
    let added = "INSERT INTO scored VALUES (401, 'good kind') RETURNING enn_label(op), label";
    assert_eq!(db.text(added), "positive|2");

    eventually("the owner has disconnected", || {
        db.value(&format!(
            "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = '{ann}')"
        ))
    });
    db.run(&format!("ALTER ROLE {ann} RENAME TO renamed"));
    db.session_as("renamed").retrain(1);
    run_the_three_jobs(&cluster, &mut db);
}

#[test]
fn its_dump_restores_into_this_release() {
    let mut old = Cluster::shared().empty_database("");
    old.run("CREATE EXTENSION pg_enn VERSION '0.1.0'");
    old.add_task();
    old.retrain(1);
    old.run(USERS_OBJECTS);
    let dump = server_folder().join("dump.sql");
    succeed(Cluster::shared().command("pg_dump").args(["-d", &old.name, "-f"]).arg(&dump));

    let cluster = Cluster::start("");
    let mut db = cluster.connect("postgres");
    psql(&cluster, &db, &dump);
    assert_eq!(db.rows(ANSWERS), old.rows(ANSWERS));
    run_the_three_jobs(&cluster, &mut db);
}
