//! Scheduled retraining under load.

use std::fs;

use crate::harness::{Cluster, quickly, succeed, training};
use crate::lifecycle::HOPELESS;

fn retrains_while_clients_score(settings: &str) {
    let cluster = Cluster::start_with_cron(settings);
    let mut db = cluster.connect("postgres");
    db.run("CREATE EXTENSION pg_enn; CREATE EXTENSION pg_cron");
    db.add_task();
    db.run(&training("better", HOPELESS));
    db.run(&training("worse", ""));
    // The jobs start with the server, and read no row before the clients have scored.
    db.run(
        "CREATE TABLE seen (oldest int, newest int);
         CREATE FUNCTION clients_are_scoring() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
             WHILE NOT EXISTS (TABLE seen) LOOP PERFORM pg_sleep(0.05); END LOOP;
             RETURN true;
         END $$;
         CREATE VIEW gated AS SELECT * FROM labeled WHERE (SELECT clients_are_scoring())",
    );
    for (model, options) in [("better", r#""keep_versions": 1"#), ("worse", HOPELESS)] {
        let job = format!("CALL train_enn('{model}', 'gated', 'other', {})", quickly(options));
        db.run(&format!("SELECT cron.schedule('{model}', '@reboot', $job${job}$job$)"));
    }
    cluster.control("restart");

    let script = cluster.folder().join("score.sql");
    let scoring = "INSERT INTO seen SELECT min(version), max(version)
                   FROM labeled, enn_version(enn_opinion(text, 'better')) AS version";
    fs::write(&script, scoring).unwrap();
    let score =
        || succeed(cluster.command("pgbench").args(["-n", "-c3", "-T1", "-f"]).arg(&script));
    let mut db = cluster.connect("postgres");
    let jobs = "SELECT status FROM cron.job_run_details WHERE end_time IS NOT NULL";
    crate::harness::eventually("both jobs have ended", || {
        let ended = db.rows(jobs).len() == 2;
        score();
        ended
    });

    assert_eq!(db.rows(jobs), ["succeeded"; 2], "{}", cluster.log());
    assert_eq!(db.rows("SELECT DISTINCT * FROM seen ORDER BY 1"), ["1|1", "2|2"]);
    assert_eq!(
        db.rows("SELECT model, version, deployed FROM enn.versions WHERE source <> 'built in' ORDER BY 1, 2"),
        ["better|2|t", "worse|1|t", "worse|2|f"]
    );
    assert!(!cluster.log().contains("ERROR"), "{}", cluster.log());
}

#[test]
fn jobs_on_connections_retrain_while_clients_score() {
    retrains_while_clients_score("");
}

#[test]
fn jobs_in_background_workers_retrain_while_clients_score() {
    retrains_while_clients_score("cron.use_background_workers = on");
}
