//! The CUDA build. `make test-cuda` runs these, and so does the bundle of `make gpu-bundle`.

use std::thread;
use std::time::Duration;

use crate::harness::{Cluster, Db, succeed};
use crate::prevalence::with_reviews;

#[test]
#[ignore = "needs a GPU"]
fn opinions_agree_with_the_cpus_at_both_precisions_and_under_a_small_cap() {
    let mut db = with_reviews();
    db.run("SET enn.device = cpu; SET enn.precision = f32; CREATE TABLE exact AS SELECT text, enn_opinion(text) AS op FROM demo");
    for settings in [
        "RESET enn.precision",
        "SET enn.gpu_memory = '80MB'",
        "RESET enn.gpu_memory; SET enn.precision = f32",
    ] {
        db.run(&format!("SET enn.device = cuda; {settings}"));
        db.holds(
            "SELECT avg((enn_label(enn_opinion(text)) = enn_label(op))::int) >= 0.99
                AND avg(abs(vacuity(text) - vacuity(op))) < 0.01 FROM exact",
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_model_that_exceeds_the_cap_goes_to_the_cpu_unless_the_gpu_was_named() {
    let mut db = Db::new();
    let by_cpu = db.text("SELECT vacuity('good')");
    db.run("SET enn.device = auto; SET enn.gpu_memory = '10MB'");
    assert_eq!(db.text("SELECT vacuity('good')"), by_cpu);
    db.run("SET enn.device = cuda");
    db.fails("SELECT vacuity('good')", "54000", "enn.gpu_memory");
    db.run("RESET enn.gpu_memory");
    let before = db.text("SELECT vacuity('good')");
    db.run("SELECT enn_unload()");
    assert_eq!(db.text("SELECT vacuity('good')"), before);
}

#[test]
#[ignore = "needs a GPU"]
fn each_kind_of_training_learns_and_its_model_serves_on_the_cpu() {
    let mut db = Db::with_task();
    for options in [
        r#""method": "mix""#,
        r#""loss": "squared", "tuning": "full""#,
        r#""method": "mrc""#,
        r#""method": "mc_dropout""#,
        r#""cascade": 0.5"#,
    ] {
        db.run("SET enn.device = cuda");
        db.run(&format!(r#"CALL train_enn('m', 'labeled', 'other', options => '{{{options}, "epochs": 3, "deploy": "always"}}')"#));
        db.run("SET enn.device = cpu");
        db.holds("SELECT value > 0.9 FROM enn_evaluate('m', 'labeled') WHERE metric = 'accuracy'");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn training_takes_the_steps_that_it_takes_on_the_cpu() {
    let mut db = Db::with_task();
    db.run("SET enn.precision = f32");
    for tuning in ["adapter", "full"] {
        for device in ["cpu", "cuda"] {
            db.run(&format!("SET enn.device = {device}"));
            db.run(&format!(
                r#"CALL train_enn('{tuning}_{device}', 'labeled', 'other',
                       options => '{{"tuning": "{tuning}", "epochs": 0.5, "density": false}}')"#
            ));
        }
        let difference: f64 = db.value(&format!(
            "SELECT max(abs(vacuity(enn_opinion(text, '{tuning}_cpu')) - vacuity(enn_opinion(text, '{tuning}_cuda'))))
             FROM (SELECT text FROM labeled UNION ALL SELECT text FROM other) AS texts"
        ));
        assert!(difference < 0.005, "{tuning}: {difference}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn fifty_terminations_restart_nothing() {
    const SCORING: &str = "SELECT sum(vacuity(enn_opinion(text, 'sentiment', 1))) FROM many";
    const TRAINING: &str = r#"CALL train_enn('m' || pg_backend_pid(), 'labeled', 'other',
        options => '{"epochs": 1000, "early_stopping": false}')"#;
    let cluster = Cluster::start("enn.device = cuda\nenn.threads = 2\nparallel_setup_cost = 0");
    let mut db = cluster.database();
    db.add_task();
    db.run(
        "CREATE TABLE many WITH (parallel_workers = 1) AS
         SELECT n || repeat(' a fine room', 40) AS text FROM generate_series(1, 1000000) AS n",
    );
    let interrupt = |mut killer: Db, turn: u64| {
        let mut victim = killer.session();
        victim.run("SELECT enn_opinion('opens the GPU', 'sentiment', 1)");
        let (signal, work, workers) =
            [("terminate", SCORING, 0), ("terminate", TRAINING, 0), ("cancel", SCORING, 1)]
                [turn as usize % 3];
        victim.run(&format!("SET max_parallel_workers_per_gather = {workers}"));
        let pid = victim.pid();
        let running = thread::spawn(move || victim.client.batch_execute(work));
        thread::sleep(Duration::from_millis(1000 + 50 * turn));
        killer.holds(&format!("SELECT pg_{signal}_backend({pid})"));
        let error = running.join().unwrap().unwrap_err();
        assert!(error.code().is_none_or(|code| code.code().starts_with("57")), "{error:?}");
    };
    for first in (0..50).step_by(10) {
        thread::scope(|scope| {
            for turn in first..first + 10 {
                let killer = db.session();
                scope.spawn(move || interrupt(killer, turn));
            }
        });
    }
    db.holds("SELECT vacuity('A fine room, and a friendly staff.') < 0.5");
    cluster.control("stop");
    let log = cluster.log();
    assert!(!log.contains("terminated by signal") && !log.contains("abnormal"), "{log}");
    assert!(log.matches("due to administrator command").count() >= 50, "{log}");
}

#[test]
#[ignore = "needs a GPU"]
fn auto_falls_back_to_the_cpu_when_the_gpu_is_hidden() {
    let cluster = Cluster::init("enn.device = auto");
    let mut start = cluster.command("pg_ctl");
    succeed(start.env("CUDA_VISIBLE_DEVICES", "").args(["-w", "-D", "data", "-l", "log", "start"]));
    let mut db = cluster.database();
    let info = db.text("SELECT * FROM enn_info()");
    assert!(info.contains("device|cpu") && info.contains("NO_DEVICE"), "{info}");
    db.holds("SELECT vacuity('A fine room, and a friendly staff.') < 0.5");
    db.fails("SET enn.device = cuda; SELECT vacuity('good')", "0A000", "cannot use the device");
}

#[test]
#[ignore = "needs a GPU"]
fn stars_themes_and_topics_agree_with_the_cpus() {
    const READ: &str = "SELECT enn_mean(enn_opinion('Fine, I suppose.', 'stars')) AS stars, theme, op
                        FROM enn_themes('Lovely soup, but the waiter was rude.', '{food, staff, parking}')";
    let mut db = Db::new();
    db.run(&format!("CREATE TABLE by_cpu AS {READ}; SET enn.device = cuda"));
    db.holds(&format!(
        "SELECT count(*) = 3 AND bool_and(abs(a.stars - b.stars) < 0.1
                AND abs(enn_probability(a.op, 'absent') - enn_probability(b.op, 'absent')) < 0.05)
         FROM by_cpu AS a JOIN ({READ}) AS b USING (theme)"
    ));
    db.run("CREATE TABLE few (text) AS VALUES ('cold soup'), ('hot soup'), ('late train'), ('full train')");
    assert_eq!(
        db.rows("SELECT keywords[1] FROM enn_topics('few', n => 2) ORDER BY 1"),
        ["soup", "train"]
    );
}
