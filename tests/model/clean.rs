//! The option `clean`.

use pg_enn::model::clean;
use proptest::prelude::*;

use crate::shared::seeded_cases;

#[test]
fn what_a_reader_would_see_is_kept() {
    for (text, seen) in [
        ("<p>Good</p><p>food</p>", "Good food"),
        ("un<b>believ</b>able &amp; caf&eacute; &#128077;", "unbelievable & café 👍"),
        ("<script>if (a < b) bad()</script>Fine<!-- awful -->", "Fine"),
        ("price<quality, I <3 it", "price<quality, I <3 it"),
        ("amazing😍😍really", "amazing 😍😍 really"),
        ("From: a@example.com\nSubject: Cold soup\n\nNever again.", "Cold soup Never again."),
        (
            "Pros: cheap\nCons: loud\nOn the whole, fine.",
            "Pros: cheap Cons: loud On the whole, fine.",
        ),
        ("To: the manager. The soup was cold.", "To: the manager. The soup was cold."),
    ] {
        assert_eq!(Vec::from_iter(clean(text).split_whitespace()).join(" "), seen);
    }
}

proptest! {
    #![proptest_config(seeded_cases(500))]

    #[test]
    fn a_plain_text_is_unchanged(text in "[a-zé日 .,!?'\n]{0,60}") {
        prop_assert_eq!(clean(&text), &*text);
    }

    #[test]
    fn no_text_grows_much(text in "(<|>|</|&|&#|;|<!--|script|From:|\n| |a|1|😍|\u{200d}|é){0,40}") {
        prop_assert!(clean(&text).len() <= 3 * text.len());
    }
}
