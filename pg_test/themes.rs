//! Themes and labels from their names alone.

use crate::harness::Db;

const REVIEW: &str =
    "The pasta was delicious, but our waiter was rude and slow. We paid far too much.";

pub fn with_demo() -> Db {
    let mut db = Db::new();
    db.run("CREATE TABLE reviews (id serial, business text, stars int, body text)");
    let mut copy =
        db.client.copy_in("COPY reviews (business, stars, body) FROM STDIN CSV HEADER").unwrap();
    std::io::copy(&mut std::fs::File::open("demo/reviews.csv").unwrap(), &mut copy).unwrap();
    copy.finish().unwrap();
    db
}

#[test]
fn each_theme_has_its_own_verdict_and_quote() {
    let mut db = Db::new();
    for model in ["themes", "themes_fast"] {
        let rows = db.rows(&format!(
            "SELECT theme, enn_label(op), enn_is_ood(op), quote
             FROM enn_themes('{REVIEW}', ARRAY['food', 'staff', 'price: cost, value for money', 'parking'], '{model}')"
        ));
        let expected = [
            "food|positive|f|The pasta was delicious",
            "staff|negative|f|but our waiter was rude and slow.",
            "price|negative|f|We paid far too much.",
            "parking|absent|f|",
        ];
        assert_eq!(rows, expected, "{model}");
    }
}

#[test]
fn a_quote_is_the_writers_own_words_however_far_down_it_is() {
    let mut db = Db::new();
    db.holds(
        "SELECT enn_label(op) = 'negative' AND strpos(body, quote) > 12000 AND quote ~ '<b>filthy</b> &amp;'
         FROM concat(repeat('<p>We came on a Tuesday in May. </p>', 400), 'The bathroom was <b>filthy</b> &amp; mouldy.') AS body,
              enn_themes(body, '{cleanliness}')",
    );
}

#[test]
fn blank_and_foreign_texts_are_flagged_and_null_gives_no_row() {
    let mut db = Db::new();
    assert_eq!(
        db.text("SELECT enn_label(op), vacuity(op), quote FROM enn_themes(' ', '{price}')"),
        "|1|"
    );
    db.holds("SELECT count(*) = 0 FROM enn_themes(NULL, '{price}')");
    db.holds("SELECT enn_is_ood(op) FROM enn_themes('Die Lieferung kam erst nach drei Wochen und war beschädigt.', '{price}')");
    db.holds("SELECT enn_classify(NULL, '{a, b}') IS NULL AND enn_label(enn_classify('', '{a, b}')) IS NULL");
}

#[test]
fn an_opinion_depends_on_neither_its_batch_nor_its_plan_nor_the_other_themes() {
    let mut db = with_demo();
    let read = |themes: &str| {
        format!(
            "SELECT id, op, quote FROM reviews, enn_themes(body, '{{{themes}}}') WHERE theme = 'staff'"
        )
    };
    let texts_read = "SELECT value::int FROM enn_info() WHERE name = 'texts_read'";
    let query = read("price, staff, food");
    assert!(db.text(&format!("EXPLAIN {query}")).contains("EnnBatch"));
    db.run(&format!("CREATE TABLE batched AS {query}"));
    assert_eq!(db.value::<i32>(texts_read), 300);
    let parallel = "ALTER TABLE reviews SET (parallel_workers = 2); SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; RESET enn.batching";
    for settings in ["SET enn.batching = off", parallel] {
        db.run(settings);
        db.holds(&format!(
            "SELECT count(*) = 300 FROM ({} INTERSECT TABLE batched) AS same",
            read("staff")
        ));
    }
    assert!(db.text(&format!("EXPLAIN {query}")).contains("Gather"));
}

#[test]
fn a_stored_opinion_knows_its_theme_and_two_themes_never_merge() {
    let mut db = with_demo();
    db.run(
        r#"CREATE TABLE said AS SELECT id, business, theme, op
           FROM reviews, enn_themes(body, ARRAY['staff', 'it''s "%s"; DROP TABLE reviews --'], 'themes_fast');
           CREATE TABLE sketches AS SELECT theme, prevalence_agg(op) AS sketch FROM said GROUP BY theme"#,
    );
    db.holds("SELECT bool_and(op::text::opinion = op AND op::jsonb ->> 'theme' = theme AND enn_json(op) ->> 'theme' = theme) FROM said");
    db.holds(
        "SELECT bool_and(sketch::text::prevalence_sketch = sketch) AND count(*) = 2 FROM sketches",
    );
    db.fails("SELECT prevalence_agg(sketch) FROM sketches", "22000", "\"staff\"");
    db.fails("SELECT prevalence_posterior(op, 'negative') FROM said", "22000", "cannot mix");
    db.fails(
        "SELECT enn_adjust(sketch, (SELECT enn_audit(op, enn_label(op)) FROM said WHERE theme = 'staff'))
         FROM sketches WHERE theme <> 'staff'",
        "22000",
        "cannot mix",
    );
}

#[test]
fn an_audit_corrects_a_themes_share() {
    let mut db = with_demo();
    // To this checker, only the reviews with one or two stars blame, and they all do.
    db.run(
        "CREATE TABLE said AS
         SELECT op, stars < 3 AS blames,
                CASE WHEN row_number() OVER (ORDER BY md5(body)) > 150 THEN NULL WHEN stars < 3 THEN 'negative' ELSE 'absent' END AS checked
         FROM reviews, enn_themes(body, '{staff}', 'themes_fast')",
    );
    db.holds(
        "SELECT truth BETWEEN after.lower AND after.upper AND after.upper - after.lower < 0.15
            AND abs(after.estimate - truth) < abs(before.estimate - truth) / 2
         FROM (SELECT avg(blames::int) AS truth, prevalence_agg(op) AS sketch, enn_audit(op, checked) AS audit FROM said) AS t,
              enn_prevalence(sketch, 'negative') AS before, enn_prevalence(enn_adjust(sketch, audit), 'negative') AS after",
    );
}

#[test]
fn names_alone_choose_a_label_whose_opinion_works_like_any_other() {
    let mut db = Db::new();
    db.run(
        "CREATE TABLE tickets AS
         SELECT truth, enn_classify(body, ARRAY['billing', 'delivery: a late or lost parcel', 'login_problem']) AS op
         FROM (VALUES ('billing', 'I was charged twice this month'), ('delivery', 'My order still has not arrived'),
                      ('login_problem', 'I forgot my password and cannot get in')) AS t (truth, body)",
    );
    let mut later = db.session();
    later.holds("SELECT bool_and(enn_label(op) = truth AND enn_probability(op, truth) > 0.5 AND op::text::opinion = op) FROM tickets");
    later.holds(
        "SELECT abs((prevalence_posterior(op, 'billing')).estimate - 1 / 3.0) < 0.1 FROM tickets",
    );
    db.holds("SELECT enn_label(enn_classify('Never again, a total waste.', '{praise, complaint}')) = 'complaint'");
    db.holds("SELECT enn_is_ood(enn_classify('Photosynthesis needs chlorophyll', '{billing, delivery}'))");
}

#[test]
fn bad_names_and_models_of_the_wrong_kind_are_errors() {
    let mut db = Db::new();
    let many = "(SELECT array_agg('theme ' || n) FROM generate_series(1, 251) AS n)";
    for (arguments, code, words) in [
        ("NULL", "22023", "no themes of its own"),
        ("'{}'", "22023", "at least 1"),
        ("'{price, NULL}'", "22004", "must not contain NULL"),
        ("ARRAY['price', ' Price: cost']", "22023", "\"Price\" twice"),
        ("ARRAY[' ']", "22023", "must be a name"),
        ("ARRAY[repeat('x', 256)]", "54000", "limit of 255"),
        (many, "54000", "limit of 250"),
        ("'{price}', 'sentiment'", "42809", "not a model of themes"),
    ] {
        db.fails(&format!("SELECT * FROM enn_themes('Fine.', {arguments})"), code, words);
    }
    db.holds(&format!(
        "SELECT count(*) = 250 FROM enn_themes('Fine.', {})",
        many.replace("251", "250")
    ));
    db.fails("SELECT enn_classify('Fine.', '{price}')", "22023", "at least 2");
    db.fails("SELECT enn_opinion('Fine.', 'themes')", "42809", "is a model of themes");
    db.fails("SELECT enn_explain('Fine.', 'themes')", "42809", "is a model of themes");
}

#[test]
fn a_lateral_join_takes_no_memory_for_each_row() {
    let grown: i32 = Db::new().value(
        "SELECT max(kb) - min(kb) FROM (
             SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\\s*(\\d+)')::int AS kb
             FROM (SELECT row_number() OVER () AS place
                   FROM generate_series(1, 60000) AS n, enn_themes('Rude ' || n, '{staff}', 'themes_fast')) AS rows
             WHERE place IN (10000, 60000)) AS samples",
    );
    assert!(grown < 5000, "{grown} kB");
}
