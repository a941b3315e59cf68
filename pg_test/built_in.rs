//! The built-in models: which version a database has, and text as people write it.

use crate::harness::{Cluster, Db, server_folder, succeed};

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
fn a_new_database_has_version_2_and_its_dump_carries_its_choice() {
    let mut db = Db::new();
    assert_eq!(restored(&db).text(DEPLOYED), "2|2");
    db.fails("SELECT enn_rollback('sentiment')", "55000", "no earlier");
    db.fails("SELECT enn_deploy('sentiment', 3)", "42704", "no version 3");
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

/// Lists the texts that either new model flags, or does not give `label`.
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
        "never arrived",
        "meh",
        "Annoying",
    ];
    assert_eq!(misread("negative", &blame), [""; 0]);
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
