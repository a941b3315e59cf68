//! A text gives one opinion, however it was typed or saved.

use crate::harness::{Db, training};

/// Each pair is a text as it was meant, and as a keyboard or an export wrote it.
const SPELLINGS: &str = r"(
    SELECT 'our room wasn''t kind', format('our room wasn%st kind', apostrophe)
    FROM unnest(ARRAY['’', '‘', '´', '`', 'ʼ', '′', '＇', 'â€™', U&'\0092', U&'\FFFD', '\''']) AS apostrophe
    UNION ALL VALUES ('the café was rude', normalize('the café was rude', NFD)),
                     ('lovely staff', 'ｌｏｖｅｌｙ staﬀ'), ('bad food', '𝐛𝐚𝐝 food')
    ) AS spellings (meant, written)";

const MARKUP: &str = r"(VALUES
    ('our room wasn''t kind', '<p>our <b>room</b> wasn&amp;#39;t kind</p>'),
    ('cold food', E'From: ann@example.com\nDate: today\n\ncold&nbsp;food')) AS markup (meant, written)";

fn misread(db: &mut Db, pairs: &str, model: &str) -> Vec<String> {
    db.rows(&format!(
        "SELECT written FROM {pairs} WHERE enn_opinion(meant, '{model}') <> enn_opinion(written, '{model}')"
    ))
}

#[test]
fn every_spelling_gives_the_same_opinion_and_a_new_model_reads_through_markup() {
    let mut db = Db::with_task();
    db.run("UPDATE labeled SET text = text || ' café wasn''t' WHERE id % 4 = 0");
    db.run(&training("encoder", r#""epochs": 1"#));
    for backbone in ["ngrams", "bag_of_words"] {
        db.run(&format!("CALL train_enn('{backbone}', 'labeled', backbone => '{backbone}')"));
    }
    for model in ["encoder", "ngrams", "bag_of_words", "sentiment_fast"] {
        assert_eq!(misread(&mut db, SPELLINGS, model), [""; 0], "{model}");
        assert_eq!(misread(&mut db, MARKUP, model), [""; 0], "{model}");
    }
    db.run(
        r#"CALL train_enn('raw', 'labeled', backbone => 'ngrams', options => '{"clean": false}')"#,
    );
    assert_eq!(misread(&mut db, SPELLINGS, "raw"), [""; 0]);
    assert_eq!(misread(&mut db, MARKUP, "raw").len(), 2);
}

#[test]
fn a_text_that_shows_nothing_has_no_label() {
    let mut db = Db::with_task();
    db.run("CALL train_enn('softmax', 'labeled', backbone => 'bag_of_words')");
    db.holds(
        r"SELECT bool_and(enn_label(op) IS NULL AND enn_label(op::text::opinion) IS NULL
                          AND enn_json(op)::jsonb -> 'label' = 'null' AND enn_is_ood(op))
          FROM unnest(ARRAY['', E' \t\n', U&'\FEFF\200B', '<p>&nbsp;</p>']) AS body,
               unnest(ARRAY['softmax', 'sentiment_fast']) AS model, enn_opinion(body, model) AS op",
    );
    db.holds("SELECT enn_label(enn_opinion('zzyzx', 'softmax')) IS NOT NULL");
}
