//! Splitting a text into clauses, and finding a clause again in what the writer wrote.

use crate::model::is_unspaced;

/// A comma ends a clause only after this many words.
const MIN_WORDS_BEFORE_COMMA: usize = 2;
/// A text with no punctuation is cut after this many, which an encoder still reads whole.
const MAX_WORDS: usize = 28;

const CONTRASTS: [&str; 6] = ["but", "however", "although", "though", "except", "whereas"];
const STOPS: [char; 8] = ['.', '!', '?', ';', '。', '！', '？', '；'];
const COMMAS: [char; 3] = [',', '、', '，'];

/// Gives the parts of `text` that each say about one thing, in order.
pub fn clauses(text: &str) -> Vec<&str> {
    let ends_word =
        |it: char| it.is_whitespace() || matches!(it, '。' | '！' | '？' | '；' | '、' | '，');
    let (mut cuts, mut end, mut words) = (vec![0], 0, 0);
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end();
        if words >= 2 && CONTRASTS.iter().any(|it| it.eq_ignore_ascii_case(word)) {
            cuts.push(end);
            words = 0;
        }
        end += piece.len();
        words += usize::from(!word.is_empty());
        if !word.is_ascii() {
            words += word.chars().filter(|&it| is_unspaced(it)).count() / 2;
        }
        let is_at_comma = word.ends_with(COMMAS) && words >= MIN_WORDS_BEFORE_COMMA;
        if piece.ends_with('\n') || word.ends_with(STOPS) || is_at_comma || words >= MAX_WORDS {
            cuts.push(end);
            words = 0;
        }
    }
    cuts.push(end);
    let all = cuts.windows(2).map(|it| text[it[0]..it[1]].trim().trim_end_matches(COMMAS));
    all.filter(|it| it.chars().any(|it| !it.is_ascii_punctuation() && !it.is_whitespace()))
        .collect()
}

/// Finds the shortest part of `body` that has the words of a clause of its cleaned text, in their order.
pub fn verbatim<'a>(body: &'a str, clause: &str) -> Option<&'a str> {
    if let Some(start) = body.find(clause) {
        return Some(&body[start..start + clause.len()]);
    }
    let words = clause.split(|it: char| !it.is_alphanumeric());
    let mut words = words.filter(|word| !word.is_empty() && body.contains(word));
    let first = words.next()?;
    let others = Vec::from_iter(words);
    let from = |(start, _): (usize, &str)| {
        let past = |end: usize, word: &&str| Some(end + body[end..].find(word)? + word.len());
        Some(&body[start..others.iter().try_fold(start + first.len(), past)?])
    };
    body.match_indices(first).map_while(from).min_by_key(|it| it.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_clause_ends_at_a_stop_a_contrast_or_a_late_comma() {
        let text =
            "Well, the food was great but the staff were rude, and it cost $4.50. Never!\n...";
        let expected =
            ["Well, the food was great", "but the staff were rude", "and it cost $4.50.", "Never!"];
        assert_eq!(clauses(text), expected);
        assert_eq!(
            clauses("料理は美味しかったが、店員が失礼だった。"),
            ["料理は美味しかったが", "店員が失礼だった。"]
        );
    }

    #[test]
    fn a_quote_keeps_the_markup_that_cleaning_removed() {
        let body = "<p>The view. The fish &amp; <b>chips</b> were cold.</p>";
        let quote = verbatim(body, "The fish & chips were cold.");
        assert_eq!(quote, Some("The fish &amp; <b>chips</b> were cold"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]
        #[test]
        fn the_clauses_have_every_letter_in_order(text in "(but|[a-cé料]{1,3}|[ .,。\n]){0,120}") {
            let letters = |it: &str| String::from_iter(it.chars().filter(|it| it.is_alphabetic()));
            prop_assert_eq!(letters(&clauses(&text).concat()), letters(&text));
        }
    }
}
