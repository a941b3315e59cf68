//! Two shards and a coordinator, through postgres_fdw and through Citus.

use std::io::Write;

use crate::harness::{Cluster, Db, server_folder};

const SHARD: &str = "CREATE TABLE reviews (shop int, text text);
    CREATE VIEW sketches AS SELECT shop, prevalence_agg(text) AS sketch FROM reviews GROUP BY 1";

/// Puts the model `m` on every server as the default, and returns what one server alone answers.
fn spread_model(coordinator: &mut Db, shards: &mut [Db], query: &str) -> Vec<String> {
    coordinator.add_task();
    coordinator.retrain(1);
    let folder = server_folder();
    coordinator.run(&format!("SELECT enn_export('m', '{}')", folder.display()));
    for shard in shards.iter_mut() {
        shard.run(&format!("SELECT enn_import('m', '{}')", folder.display()));
        shard.run("ALTER DATABASE postgres SET enn.model = 'm'");
    }
    coordinator.run("SET enn.model = 'm'");
    coordinator.rows(query)
}

fn with_extension(cluster: &Cluster, more: &str) -> Db {
    let mut db = cluster.connect("postgres");
    db.run(&format!("CREATE EXTENSION pg_enn; {more}"));
    db
}

#[test]
fn over_postgres_fdw_only_sketches_travel_and_the_answer_is_one_servers() {
    let clusters = [(); 2].map(|()| Cluster::start(""));
    let mut shards = clusters.each_ref().map(|cluster| with_extension(cluster, SHARD));
    let mut db = Db::new();
    let alone = "SELECT shop, prevalence_posterior(text) FROM labeled GROUP BY 1 ORDER BY 1";
    let expected = spread_model(&mut db, &mut shards, alone);
    db.run("CREATE EXTENSION postgres_fdw");
    for (i, cluster) in clusters.iter().enumerate() {
        db.run(&format!(
            "CREATE SERVER shard_{i} FOREIGN DATA WRAPPER postgres_fdw
                 OPTIONS (host '{}', dbname 'postgres', async_capable 'true');
             CREATE USER MAPPING FOR postgres SERVER shard_{i};
             CREATE FOREIGN TABLE reviews_{i} (shop int, text text) SERVER shard_{i} OPTIONS (table_name 'reviews');
             CREATE FOREIGN TABLE sketches_{i} (shop int, sketch prevalence_sketch) SERVER shard_{i} OPTIONS (table_name 'sketches');
             INSERT INTO reviews_{i} SELECT shop, text FROM labeled WHERE (id % 3 = 0)::int = {i}",
            cluster.folder().display()
        ));
    }
    // The coordinator needs no model to finish the sketches.
    db.run("SELECT enn_drop_model('m')");
    let query = "SELECT shop, enn_prevalence(prevalence_agg(sketch))
        FROM (TABLE sketches_0 UNION ALL TABLE sketches_1) AS sketches GROUP BY 1 ORDER BY 1";
    assert_eq!(db.rows(query), expected);
}

#[test]
fn citus_aggregates_on_its_workers_and_the_answer_is_one_servers() {
    if Db::new().text("SELECT name FROM pg_available_extensions WHERE name = 'citus'").is_empty() {
        // Written past the test harness, which would hide it.
        return writeln!(
            std::io::stderr(),
            "SKIPPED: the Citus test, because Citus is not installed"
        )
        .unwrap();
    }
    let clusters = [(); 3].map(|()| {
        let cluster = Cluster::init(
            "shared_preload_libraries = 'citus'\ncitus.enable_statistics_collection = off",
        );
        cluster.configure(&format!("citus.local_hostname = '{}'", cluster.folder().display()));
        cluster.control("start");
        cluster
    });
    let [mut db, mut workers @ ..] =
        clusters.each_ref().map(|cluster| with_extension(cluster, "CREATE EXTENSION citus"));
    let query = "SELECT shop, prevalence_posterior(enn_opinion(text, 'm')), prevalence_agg(enn_opinion(text)),
        prevalence_posterior(enn_opinion(text), 'negative', 0.8) FROM labeled GROUP BY 1 ORDER BY 1";
    let expected = spread_model(&mut db, &mut workers, query);
    db.run(&format!(
        "SELECT citus_set_coordinator_host('{}', 5432)",
        clusters[0].folder().display()
    ));
    for worker in &clusters[1..] {
        db.run(&format!("SELECT citus_add_node('{}', 5432)", worker.folder().display()));
    }
    db.run("SELECT create_distributed_table('labeled', 'id', shard_count => 4)");
    let plan = db.text(&format!("EXPLAIN VERBOSE {query}"));
    let (on_coordinator, on_workers) = plan.split_once("Task Count: 4").expect(&plan);
    assert!(
        !on_coordinator.contains("enn_opinion") && on_coordinator.contains("combine_agg"),
        "{plan}"
    );
    assert!(on_workers.contains("partial_agg") && on_workers.contains("EnnBatch"), "{plan}");
    assert_eq!(db.rows(query), expected);
}
