//! The built-in models: which version a database has, and text as people write it.

use crate::harness::{Cluster, Db, copy_for_server, server_folder, succeed, tiny_backbone};

const DEPLOYED: &str = "SELECT enn_version(enn_opinion('good')), deployed_version FROM enn.models
                        WHERE name = 'sentiment'";

fn restored(from: &Db) -> Db {
    let (cluster, dump) = (Cluster::shared(), server_folder().join("dump"));
    let to = cluster.empty_database("");
    succeed(cluster.command("pg_dump").args(["-Fc", "-d", &from.name, "-f"]).arg(&dump));
    succeed(cluster.command("pg_restore").args(["--exit-on-error", "-d", &to.name]).arg(&dump));
    to
}

#[test]
fn an_updated_database_keeps_version_1_until_its_owner_deploys_2() {
    let mut db = Cluster::shared().empty_database("");
    db.run("CREATE EXTENSION pg_enn VERSION '0.1.0'");
    let opinion = db.text("SELECT enn_opinion('Lovely room.')");
    assert_eq!(db.text("SELECT enn_version(enn_opinion('good'))"), "1");
    // Its dump holds no choice of a version, so it gets that of a new database.
    assert_eq!(restored(&db).text(DEPLOYED), Db::new().text(DEPLOYED));

    db.run("ALTER EXTENSION pg_enn UPDATE");
    assert_eq!(db.text("SELECT enn_opinion('Lovely room.')"), opinion);
    assert_eq!(restored(&db).text(DEPLOYED), "1|1");
    let trainer = db.trainer("ann");
    db.session_as(&trainer).fails(
        "SELECT enn_deploy('sentiment', 2)",
        "42501",
        "pg_database_owner",
    );
    db.run(&format!("ALTER DATABASE {} OWNER TO {trainer}", db.name));
    db.session_as(&trainer).run("SELECT enn_deploy('sentiment', 2)");
    assert_eq!(db.text(DEPLOYED), "2|2");
    assert_eq!(restored(&db).text(DEPLOYED), "2|2");
    assert_eq!(db.text("SELECT enn_opinion('Lovely room.', 'sentiment', 1)"), opinion);
    assert_eq!(db.text("SELECT enn_rollback('sentiment')"), "1");
}

#[test]
fn a_database_of_the_last_release_keeps_its_versions_and_gains_the_new_models() {
    const ALL: &str =
        "SELECT string_agg(name || ' ' || deployed_version, ', ' ORDER BY name COLLATE \"C\")
                       FROM enn.models WHERE name !~ 'multilingual|themes'";
    let mut db = Cluster::shared().empty_database("");
    db.run("CREATE EXTENSION pg_enn VERSION '0.2.0'; ALTER EXTENSION pg_enn UPDATE");
    assert_eq!(restored(&db).text(ALL), "sentiment 2, sentiment_fast 1, stars 1, stars_fast 1");
    db.run("SELECT enn_deploy('sentiment', 3), enn_deploy('sentiment_fast', 2)");
    assert_eq!(db.text(ALL), Db::new().text(ALL));
    db.run("SELECT enn_rollback('sentiment')");
    assert_eq!(restored(&db).text(ALL), "sentiment 2, sentiment_fast 2, stars 1, stars_fast 1");
}

#[test]
fn a_new_database_has_version_3_and_its_dump_carries_its_choice() {
    let mut db = Db::new();
    assert_eq!(restored(&db).text(DEPLOYED), "3|3");
    db.fails("SELECT enn_rollback('sentiment')", "55000", "no earlier");
    db.fails("SELECT enn_deploy('sentiment', 4)", "42704", "no version 4");
    db.run("SELECT enn_deploy('sentiment', 1)");
    assert_eq!(restored(&db).text(DEPLOYED), "1|1");
}

#[test]
fn a_model_of_the_package_needs_no_install() {
    let mut db = Db::new();
    db.run("CALL enn_install('sentiment')");
    assert!(db.notices().contains("installed already"));
    db.fails("CALL enn_install('nothing')", "42704", "\"nothing\"");
    let analyst = db.role("analyst", "");
    db.session_as(&analyst).fails("CALL enn_install('sentiment')", "42501", "enn_trainer");
}

#[test]
fn a_multilingual_model_asks_for_its_install_which_refuses_another_backbone() {
    let mut db = Db::new();
    let install = "CALL enn_install('stars_multilingual')";
    db.fails("SELECT enn_opinion('Sehr gut.', 'stars_multilingual')", "55000", install);
    let from = |folder: &str| format!("CALL enn_install('stars_multilingual', '{folder}')");
    db.fails(&from("some/name"), "22023", "absolute path");
    let wrong = from(tiny_backbone().to_str().unwrap());
    let error = db.try_rows(&wrong).unwrap_err();
    let error = error.as_db_error().unwrap();
    assert!(error.message().contains("config.json"), "{error}");
    assert!(error.hint().unwrap().contains("paraphrase-multilingual-MiniLM-L12-v2"), "{error}");
    db.holds("SELECT count(*) = 0 FROM enn.file");
    let trainer = db.role("installer", "IN ROLE enn_trainer");
    db.session_as(&trainer).fails(&wrong, "42501", "pg_read_server_files");
    db.session_as(&trainer).fails(install, "42501", "pg_read_server_files");
}

#[test]
#[ignore = "downloads 480 MB from the hub, unless ENN_MULTILINGUAL names a folder that has them"]
fn one_install_serves_every_multilingual_model_and_outlives_a_drop() {
    let mut db = Db::with_model();
    let folder = std::env::var("ENN_MULTILINGUAL").ok();
    let folder = folder.map(|it| format!(", '{}'", copy_for_server(it.as_ref()).display()));
    db.run(&format!("CALL enn_install('stars_multilingual'{})", folder.unwrap_or_default()));
    db.run("SELECT enn_drop_model('m'); CALL enn_install('sentiment_multilingual')");
    assert!(db.notices().contains("installed already"));
    let analyst = db.role("reader", "");
    let rows = db.session_as(&analyst).rows(
        "SELECT enn_label(op), enn_is_ood(op), enn_label(enn_opinion(text, 'stars_multilingual')) > '3'
         FROM unnest(ARRAY['Sehr gutes Essen und freundliche Bedienung.', 'Llegó roto y nadie contesta.',
                           'とても使いやすくて満足しています。']) AS text,
              enn_opinion(text, 'sentiment_multilingual') AS op",
    );
    assert_eq!(rows, ["positive|f|t", "negative|f|f", "positive|f|t"]);
}

#[test]
fn the_warning_about_flagged_rows_names_the_multilingual_model() {
    let mut db = Db::new();
    db.run(
        "SELECT prevalence_posterior(enn_opinion('Die Lieferung kam nach ' || n || ' Tagen.', 'sentiment_fast'))
         FROM generate_series(2, 60) AS n",
    );
    assert!(db.notices().contains("sentiment_multilingual"), "{}", db.notices());
}

#[test]
fn stars_rise_with_the_verdict_and_the_sentiment_is_their_sum() {
    let mut db = Db::new();
    db.run(
        "CREATE TABLE read AS
         SELECT suffix, n, enn_opinion(text, 'stars' || suffix) AS stars, enn_opinion(text, 'sentiment' || suffix) AS sides
         FROM unnest(ARRAY['A filthy, rude, overpriced disaster. Avoid.', 'A bit disappointing, and rather slow.',
                           'Decent enough for the price, nothing special.', 'Good food and pleasant staff.',
                           'Absolutely perfect, the best we have ever had!']) WITH ORDINALITY AS t (text, n),
              unnest(ARRAY['', '_fast']) AS suffix",
    );
    db.holds(
        "SELECT bool_and(abs(mean - n) < 1 AND mean > coalesce(before, 1))
         FROM (SELECT n, mean, lag(mean) OVER (PARTITION BY suffix ORDER BY n) AS before
               FROM read, LATERAL (SELECT sum(p * star) AS mean
                                   FROM unnest(enn_probabilities(stars)) WITH ORDINALITY AS t (p, star)) AS m) AS means",
    );
    db.holds(
        "SELECT bool_and(abs(vacuity(stars) - vacuity(sides)) < 1e-4
                     AND abs((b[4] + b[5] - 2) / (b[1] + b[2] + b[3] + b[4] + b[5] - 5) - (a[2] - 1) / (a[1] + a[2] - 2)) < 1e-4)
         FROM read, enn_alpha(sides) AS a, enn_alpha(stars) AS b",
    );
}

#[test]
fn what_an_export_writes_for_a_missing_review_is_flagged() {
    let mut db = Db::new();
    let kept = db.rows(
        "SELECT model, text FROM unnest('{sentiment, sentiment_fast, stars, stars_fast}'::text[]) AS model,
                unnest(ARRAY['None', 'No comment', 'There are no comments available for this review', '#NAME?']) AS text
         WHERE NOT enn_is_ood(enn_opinion(text, model))",
    );
    assert_eq!(kept, [""; 0]);
    db.holds(
        "SELECT (prevalence_posterior(CASE WHEN i <= 60 THEN 'Lovely room and friendly staff, we will be back.'
                                           ELSE 'No comment' END)).upper >= 0.9
         FROM generate_series(1, 100) AS i",
    );
}

/// Lists the texts that either English model of sentiment flags, or does not give `label`.
fn misread(label: &str, texts: &[&str]) -> Vec<String> {
    let sql = "SELECT model || ': ' || text
               FROM unnest($1::text[]) AS text, unnest('{sentiment, sentiment_fast}'::text[]) AS model,
                    enn_opinion(text, model) AS op
               WHERE enn_is_ood(op) OR enn_label(op) <> $2";
    Db::new().client.query(sql, &[&texts, &label]).unwrap().iter().map(|row| row.get(0)).collect()
}

#[test]
fn emoji_idioms_and_very_short_reviews_are_read() {
    let praise = [
        "The food was amazing😍",
        "nice😊",
        "👍",
        "👍🏽",
        "Can't recommend it enough.",
        "I cannot recommend this hotel highly enough.",
        "I can't praise the nurses enough",
        "The stay could not have been better.",
        "Our dentist could not have been gentler.",
        "on time delivery",
        "friendly driver",
        "Super",
        "Stellar",
        "A+",
        "5 stars",
    ];
    assert_eq!(misread("positive", &praise), [""; 0]);
    let blame = [
        "The food was terrible😡",
        "rude👎",
        "Couldn't be worse.",
        "late delivery",
        "cold fries",
        "It never arrived.",
        "meh",
        "Annoying",
    ];
    assert_eq!(misread("negative", &blame), [""; 0]);
    // The n-grams alone are split on these two words, so the cascade passes them to its encoder.
    Db::new().holds("SELECT enn_label(enn_opinion('never arrived')) = 'negative'");
}

#[test]
fn a_trouble_is_judged_by_how_it_ended() {
    let ended = [
        "I had terrible migraines for years and nothing worked. Two weeks on this and they are gone.",
        "Our basement flooded at midnight and everything was ruined. They came within the hour and stopped the leak.",
        "My back pain was so bad that I could not sleep. After six visits I have no pain at all.",
        "The first days I felt sick and dizzy, but that passed, and I have not had a panic attack since.",
        "I was facing a horrible lawsuit and was scared to death. She got the case dismissed.",
    ];
    assert_eq!(misread("positive", &ended), [""; 0]);
    let stayed = [
        "I had terrible migraines for years and nothing worked. Two weeks on this and they are worse.",
        "Our basement flooded at midnight and everything was ruined. They never came.",
        "I was facing a horrible lawsuit and was scared to death. She ignored my calls and lost.",
    ];
    assert_eq!(misread("negative", &stayed), [""; 0]);
}

#[test]
fn a_verdict_at_the_end_of_a_long_review_is_read() {
    let story = "We came on a Tuesday, and had a room on the third floor. ".repeat(20);
    let review = |verdict: &str| format!("{story}{verdict}");
    let blame = review("It was filthy and the staff were rude. Terrible, never again.");
    assert_eq!(misread("negative", &[&blame]), [""; 0]);
    let praise = review("It was spotless and the staff were lovely. Wonderful, we loved it.");
    assert_eq!(misread("positive", &[&praise]), [""; 0]);
}

#[test]
fn markup_and_mail_headers_change_no_opinion() {
    Db::new().holds(
        r#"SELECT bool_and(enn_opinion(wrapped, model) = enn_opinion(text, model))
           FROM (VALUES ('The bed was comfortable & the room was quiet.')) AS v (text),
                unnest(ARRAY[
                    '<div class="review"><span style="font-size:14px">' || replace(text, '&', '&amp;') || '</span></div>',
                    '<style>p { color: red }</style><p>' || text,
                    E'From: a@example.com\r\nX-Mailer: Terrible\r\n  Mailer 2\r\n\r\n' || text]) AS wrapped,
                unnest('{sentiment, sentiment_fast}'::text[]) AS model"#,
    );
}
