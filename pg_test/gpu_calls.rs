//! What the CUDA build asks of the driver, which the stand-in of `tests/cuda_on_cpu` counts.

use crate::harness::{Cluster, Db, eventually, succeed};

/// Runs `work` on a server whose stand-in has these settings, and gives the server's log. If they say
/// `DRY`, nothing is computed.
fn log_of(settings: &[(&str, &str)], work: impl FnOnce(&mut Db)) -> String {
    let cluster = Cluster::init("enn.device = auto\nautovacuum = off");
    let mut start = cluster.command("pg_ctl");
    start.env_remove("CUDA_ON_CPU_ALLOW_LEAKS").env("CUDA_ON_CPU_REPORT", "1");
    start.envs(settings.iter().map(|(name, value)| (format!("CUDA_ON_CPU_{name}"), value)));
    succeed(start.args(["-w", "-D", "data", "-l", "log", "start"]));
    let mut db = cluster.database();
    work(&mut db);
    db.run("SELECT enn_unload()");
    drop(db);
    let mut other = cluster.connect("postgres");
    let backends =
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'";
    eventually("the backend's exit", || other.value(backends));
    cluster.control("stop");
    cluster.log()
}

/// Gives one of the counts that each process which opened the device reported at its exit.
fn counts(log: &str, name: &str) -> Vec<u64> {
    let each = log.split_whitespace().filter_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    each.map(|it| it.parse().unwrap()).collect()
}

const ENCODE: &str = "SELECT enn_opinion('a fine room', 'sentiment', 1)";

#[test]
#[ignore = "needs the stand-in"]
fn unloading_gives_all_memory_back() {
    let log = log_of(&[], |db| db.run(ENCODE));
    assert!(counts(&log, "peak_bytes")[0] > 40 << 20, "{log}");
    assert_eq!([counts(&log, "held_bytes"), counts(&log, "pooled_bytes")], [[0], [0]]);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_model_for_the_cpu_opens_no_gpu() {
    let log = log_of(&[], |db| {
        db.add_task();
        db.run("SELECT enn_opinion('a fine room', 'sentiment_fast')");
        db.run("CALL train_enn('m', 'labeled', backbone => 'ngrams')");
    });
    assert_eq!(counts(&log, "launches"), [0; 0]);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_process_opens_the_gpu_once_and_a_parallel_worker_never() {
    let log = log_of(&[("REPORT", "trace")], |db| {
        for threads in [1, 2, 1] {
            db.run(&format!("SET enn.threads = {threads}; {ENCODE}; SELECT enn_unload()"));
        }
        db.run(
            "CREATE TABLE t WITH (parallel_workers = 2) AS SELECT 'room ' || n AS text FROM generate_series(1, 3) AS n;
             SET parallel_setup_cost = 0; SET parallel_leader_participation = off;
             SELECT sum(vacuity(enn_opinion(text, 'sentiment', 1))) FROM t",
        );
    });
    assert_eq!(counts(&log, "launches").len(), 1);
    let trial = log_of(&[("REPORT", "trace")], |db| db.run("SELECT enn_info()"));
    let once = log_of(&[("REPORT", "trace")], |db| db.run(ENCODE));
    let [opening, scoring] = [&trial, &once].map(|it| counts(it, "products")[0]);
    assert_eq!(counts(&log, "products"), [opening + 3 * (scoring - opening)]);
}

#[test]
#[ignore = "needs the stand-in"]
fn auto_takes_the_cpu_when_the_device_is_too_small() {
    log_of(&[("MEMORY_MB", "16")], |db| {
        let by_auto = db.text(ENCODE);
        db.run("SET enn.device = cuda");
        assert!(format!("{:?}", db.try_rows(ENCODE).unwrap_err()).contains("OUT_OF_MEMORY"));
        db.run("SET enn.device = cpu");
        assert_eq!(db.text(ENCODE), by_auto);
    });
}

#[test]
#[ignore = "needs the stand-in"]
fn long_texts_in_f32_stay_under_the_cap() {
    let log = log_of(&[("DRY", "1")], |db| {
        db.add_task();
        db.run(r#"SET enn.device = cpu; CALL train_enn('long', 'labeled', options => '{"tuning": "frozen", "max_tokens": 512}')"#);
        db.run("SET enn.device = cuda; SET enn.precision = f32");
        db.run("SELECT enn_opinions(array_agg(n || repeat(' room', 600)), 'long') FROM generate_series(1, 200) AS n");
    });
    assert!((2048 << 20..=4096 << 20).contains(&counts(&log, "peak_bytes")[0]), "{log}");
}

#[test]
#[ignore = "needs the stand-in"]
fn full_tuning_downloads_its_weights_once() {
    let log = log_of(&[("DRY", "1")], |db| {
        db.add_task();
        db.run(r#"CALL train_enn('m', 'labeled', options => '{"tuning": "full", "epochs": 0.1, "density": false}')"#);
    });
    assert!((85_000_000..100_000_000).contains(&counts(&log, "bytes_down")[0]), "{log}");
}

#[test]
#[ignore = "needs the stand-in"]
fn an_adapter_step_takes_at_most_300_launches() {
    let launches = |epochs: u64| {
        let log = log_of(&[("DRY", "1")], |db| {
            db.add_task();
            db.run(&format!(
                "CALL train_enn('m', 'labeled', options => jsonb_build_object(
                     'epochs', {epochs}, 'batch_size', 1000, 'early_stopping', false))"
            ));
        });
        counts(&log, "launches")[0]
    };
    // An epoch is one step. Of ten more, three have the fit alone, which is a third of a step's passes.
    let step = (launches(20) - launches(10)) / 8;
    assert!((100..=300).contains(&step), "{step}");
}
