//! Topics that nobody named.

use crate::harness::Db;

#[test]
fn planted_topics_are_found_at_their_shares_in_any_order_of_the_rows() {
    let mut db = Db::new();
    db.run(
        "CREATE TABLE notes AS
         SELECT format(pattern, thing, word) AS text
         FROM (VALUES ('The parcel %s was %s', '{delivery, courier, shipping, tracking, postage, van}'::text[]),
                      ('My hotel %s was %s', '{bed, pillow, mattress, duvet}'), ('This pizza %s was %s', '{crust, topping}'))
                  AS t (pattern, things),
              unnest(things) AS thing, unnest('{great, lovely, excellent, awful, terrible, dreadful}'::text[]) AS word;
         CREATE VIEW backwards AS SELECT text FROM notes ORDER BY text DESC",
    );
    let found =
        db.rows("SELECT keywords[1], round(share::numeric, 2) FROM enn_topics('notes', n => 3)");
    assert_eq!(found, ["parcel|0.50", "hotel|0.33", "pizza|0.17"]);
    assert_eq!(
        db.rows("SELECT * FROM enn_topics('notes')"),
        db.rows("SELECT * FROM enn_topics('backwards')")
    );
    db.run("CREATE TABLE topics AS SELECT * FROM enn_topics('notes', n => 3)");
    db.holds("SELECT bool_and(example IN (TABLE notes)) AND count(*) = 9 FROM topics, unnest(examples) AS example");
    db.holds(
        "SELECT bool_and(theme = topic AND enn_label(op) <> 'absent')
         FROM topics, enn_themes(examples[1], ARRAY[topic])",
    );
}

#[test]
fn few_rows_give_few_topics_and_a_bad_number_is_an_error() {
    let mut db = Db::new();
    db.run("CREATE TABLE notes (text text)");
    db.holds("SELECT count(*) = 0 FROM enn_topics('notes')");
    db.run("INSERT INTO notes VALUES ('Cold soup'), ('Cold soup'), (' '), (NULL)");
    assert_eq!(
        db.text("SELECT topic, share, examples FROM enn_topics('notes', n => 5)"),
        "cold, soup|1|{\"Cold soup\"}"
    );
    db.fails("SELECT enn_topics('notes', n => 0)", "22023", "from 1 to 100");
    db.fails("SELECT enn_topics('notes', 'body')", "42703", "body");
}
