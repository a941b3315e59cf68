//! The type `opinion` and its accessors.

use std::io::{Read, Write};

use crate::harness::Db;

const RANDOM_OPINIONS: &str = "
    SELECT setseed(0.25);
    CREATE TABLE stored AS
    SELECT n, enn_opinion_from_alpha(ARRAY(
        SELECT 1 + exp(80 * random() - 20) FROM generate_series(1, 2 + n % 7))) AS op
    FROM generate_series(1, 500) AS n";

#[test]
fn the_papers_table_1_is_reproduced() {
    let rows = Db::new().rows(
        "SELECT round(vacuity(op)::numeric, 2), round(dissonance(op)::numeric, 2), enn_is_ood(op)
         FROM (VALUES ('{1,1,148}'), ('{50,50,50}'), ('{1,1,1}')) AS strengths (alpha),
              enn_opinion_from_alpha(alpha::float8[]) AS op",
    );
    assert_eq!(rows, ["0.02|0.00|f", "0.02|0.98|f", "1.00|0.00|t"]);
}

#[test]
fn accessors_read_an_opinion_without_a_model() {
    let row = Db::new().text(
        "SELECT enn_label(op), enn_alpha(op), enn_probabilities(op), enn_model(op) IS NULL,
                enn_version(op) IS NULL, round(enn_entropy(op)::numeric, 4),
                abs(dissonance(op) - 31 / 75.0) < 1e-12
         FROM enn_opinion_from_alpha('{3,5,2}') AS op",
    );
    assert_eq!(row, "2|{3,5,2}|{0.3,0.5,0.2}|t|t|1.0297|t");
}

#[test]
fn text_and_json_forms_read_back_exactly() {
    let mut db = Db::new();
    db.run(RANDOM_OPINIONS);
    db.holds("SELECT bool_and(op::text::opinion = op) FROM stored");
    db.holds("SELECT bool_and(op::jsonb::text::opinion = op) FROM stored");
    db.holds("SELECT bool_and(to_jsonb(stored) -> 'op' ->> 'label' = enn_label(op)) FROM stored");
}

#[test]
fn the_binary_form_reads_back_exactly() {
    let mut db = Db::new();
    db.run(RANDOM_OPINIONS);
    db.run("CREATE TABLE copied (LIKE stored)");
    let mut bytes = Vec::new();
    db.client.copy_out("COPY stored TO STDOUT BINARY").unwrap().read_to_end(&mut bytes).unwrap();
    let mut writer = db.client.copy_in("COPY copied FROM STDIN BINARY").unwrap();
    writer.write_all(&bytes).unwrap();
    assert_eq!(writer.finish().unwrap(), 500);
    assert_eq!(db.text("SELECT count(*) FROM stored JOIN copied USING (n, op)"), "500");
}

#[test]
fn opinions_group_by_hashing_and_by_sorting() {
    let mut db = Db::new();
    db.run(RANDOM_OPINIONS);
    for off in ["enable_sort", "enable_hashagg"] {
        let twice = "SELECT op FROM stored UNION SELECT op FROM stored";
        let count = db.text(&format!("SET LOCAL {off} = off; SELECT count(*) FROM ({twice}) AS t"));
        assert_eq!(count, db.text("SELECT count(DISTINCT op::text) FROM stored"));
    }
}

#[test]
fn bad_strengths_are_named() {
    let mut db = Db::new();
    for (alpha, code, words) in [
        ("{2}", "22023", "at least 2"),
        ("{}", "22023", "at least 2"),
        ("{2,0.5}", "22023", "0.5"),
        ("{2,NaN}", "22023", "NaN"),
        ("{2,1e300}", "22023", "1e300"),
        ("{2,NULL}", "22004", "NULL"),
        ("{{2,2},{2,2}}", "22023", "dimensions"),
    ] {
        db.fails(&format!("SELECT enn_opinion_from_alpha('{alpha}')"), code, words);
    }
    db.fails("SELECT enn_opinion_from_alpha(array_fill(2, '{1001}'))", "54000", "limit of 1000");
}

#[test]
fn malformed_opinions_are_refused() {
    let mut db = Db::new();
    db.fails("SELECT 'great'::opinion", "22P02", "malformed opinion \"great\"");
    let literal = |fields| format!(r#"SELECT '{{"ood":false,{fields}}}'::opinion"#);
    db.fails(&literal(r#""label":"a","alpha":[2,0],"format":1"#), "22P02", "strength");
    db.fails(&literal(r#""label":"a","alpha":[2,1],"format":9"#), "22P02", "format");
    db.fails(&literal(r#""label":"\u0000","alpha":[2,1],"format":1"#), "22021", "0x00");
}
