//! Dumps, standbys and `pg_upgrade`.

use std::process::Command;

use crate::harness::{Cluster, Db, eventually, server_folder, succeed};

/// Everything that must come back as it was. The models are run again, not only read.
const STATE: &str = "
    SELECT * FROM enn.models ORDER BY name;
    SELECT * FROM enn.versions ORDER BY model, version;
    SELECT * FROM enn.runs ORDER BY id;
    SELECT id, op, doubt, enn_probability(op, 'positive') FROM inbox ORDER BY id;
    SELECT enn_opinion(body, 'm'), enn_opinion(body, 'm', 2) FROM inbox ORDER BY id;
    SELECT shop, sketch, enn_prevalence(sketch) FROM shops ORDER BY shop;
    SELECT * FROM summary";

/// Three versions, of which one is dropped, with their opinions and sketches in users' tables.
fn fill(db: &mut Db) {
    db.add_task();
    db.retrain(1);
    db.run(
        "CREATE TABLE inbox (id int, shop int, body text, op opinion,
                             doubt float8 GENERATED ALWAYS AS (vacuity(op)) STORED);
         CREATE INDEX ON inbox (enn_is_ood(op));
         CREATE TRIGGER score BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION enn_score(body, op, m);
         INSERT INTO inbox SELECT id, shop, text FROM labeled WHERE id <= 100",
    );
    (2..=3).for_each(|seed| db.retrain(seed));
    db.run(
        "INSERT INTO inbox SELECT id, shop, text FROM labeled WHERE id BETWEEN 101 AND 200;
         SELECT enn_drop_model('m', 1);
         CREATE TABLE shops AS SELECT shop, prevalence_agg(op) AS sketch FROM inbox GROUP BY shop;
         CREATE MATERIALIZED VIEW summary AS SELECT enn_opinion('good', 'm')",
    );
}

#[track_caller]
fn assert_restored(restored: &mut Db, state: &str) {
    assert_eq!(restored.text(STATE), state);
    assert_eq!(restored.text("SELECT enn_rollback('m')"), "2");
    restored.retrain(4);
    assert_eq!(restored.text("SELECT id, version FROM enn.runs ORDER BY id DESC LIMIT 1"), "4|4");
    assert_eq!(restored.text("SELECT enn_version(enn_opinion('good', 'm'))"), "4");
}

fn dump_and_restore(user: &str) {
    let cluster = Cluster::shared();
    let new_database = || cluster.empty_database(&format!("OWNER {user}")).session_as(user);
    let tool = |program: &str, db: &Db| -> Command {
        let mut command = cluster.command(program);
        command.args(["-U", user, "-d", &db.name]);
        command
    };
    let mut db = new_database();
    db.run("CREATE EXTENSION pg_enn");
    fill(&mut db);
    let (state, folder) = (db.text(STATE), server_folder());

    let (mut plain, script) = (new_database(), folder.join("dump.sql"));
    succeed(tool("pg_dump", &db).arg("-f").arg(&script));
    succeed(tool("psql", &plain).args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&script));
    assert_restored(&mut plain, &state);

    let (mut parallel, archive) = (new_database(), folder.join("archive"));
    succeed(tool("pg_dump", &db).args(["-Fd", "-j4", "-f"]).arg(&archive));
    succeed(tool("pg_restore", &parallel).args(["-j4", "--exit-on-error"]).arg(&archive));
    assert_restored(&mut parallel, &state);
}

#[test]
fn a_superusers_dump_restores_everything() {
    dump_and_restore("postgres");
}

#[test]
fn a_database_owners_dump_restores_everything() {
    dump_and_restore(&Db::new().trainer("owner"));
}

#[test]
fn a_standby_scores_follows_deployments_and_trains_once_promoted() {
    let primary = Cluster::start("");
    let mut db = primary.database();
    fill(&mut db);
    let state = db.text(STATE);
    let standby = primary.start_standby();
    assert!(!standby.data().join("base/pgsql_tmp").exists(), "the cache was backed up");
    let mut replica = standby.connect(&db.name);
    assert_eq!(replica.text(STATE), state);
    replica.fails("SELECT enn_rollback('m')", "25006", "read-only");

    db.run(&crate::harness::training("newer", ""));
    eventually("the standby has the model", || {
        replica.value("SELECT count(*) = 1 FROM enn.models WHERE name = 'newer'")
    });
    let opinion = "SELECT enn_opinion('the room was clean', 'newer')";
    assert_eq!(replica.text(opinion), db.text(opinion));

    standby.control("promote");
    replica.retrain(4);
    assert_eq!(replica.text("SELECT enn_version(enn_opinion('good', 'm'))"), "4");
}

#[test]
fn pg_upgrade_carries_everything() {
    let (old, new) = (Cluster::init_older(), Cluster::init(""));
    old.control("start");
    let mut db = old.database();
    fill(&mut db);
    let state = db.text(STATE);
    old.control("stop");
    let mut upgrade = new.command("pg_upgrade");
    upgrade.args(["--no-sync", "-U", "postgres", "-b"]).arg(old.programs());
    succeed(upgrade.arg("-d").arg(old.data()).arg("-D").arg(new.data()));
    new.control("start");
    assert_restored(&mut new.connect(&db.name), &state);
}
