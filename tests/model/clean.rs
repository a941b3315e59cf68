//! The option `clean`.

use pg_enn::model::clean;
use proptest::prelude::*;

use crate::shared::seeded_cases;

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn markup_goes_and_what_a_reader_would_see_is_kept() {
    for (text, seen) in [
        ("<p>Good</p><p>food</p>", "Good food"),
        ("un<b>believ</b>able &amp; caf&eacute; &#128077;", "unbelievable & café 👍"),
        ("<script>if (a < b) bad()</script>Fine<!-- awful -->", "Fine"),
        ("<!DOCTYPE html><STYLE type=text/css>\np { top: 0 }</STYLE>Dry<BR/>cake<o:p>", "Dry cake"),
        ("<td nowrap\n title='a > b'><a href=\"/x?a=1&amp;b=&quot;\">Late</a>", "Late"),
        ("<title>Too salty</title>", "Too salty"),
        ("<div>Portions<half of the photo, and cold</div>", "Portions<half of the photo, and cold"),
        ("can&amp;amp;#x27;t&lt;br /&gt;sleep &amp;amp; eat", "can't sleep & eat"),
        ("amazing😍😍really", "amazing 😍😍 really"),
    ] {
        assert_eq!(words(&clean(text)), seen);
    }
}

#[test]
fn a_mail_loses_its_headers_but_not_its_subject_or_a_forms_fields() {
    for (text, seen) in [
        ("From: a@example.com\nSubject: Cold soup\n\nNever again.", "Cold soup Never again."),
        (
            "Received: from mx\r\n\tby mx2\r\nTo: Lee, Ann <a@example.com>\r\nX-Spam: no\r\n\r\nHi",
            "Hi",
        ),
        ("From: Sales\nSent: Monday\nTo: Support\nSubject: Refund\nToo late.", "Refund Too late."),
        (
            "From: a@example.com (Ann)\nCheck-out: slow\nReceived: wet",
            "Check-out: slow Received: wet",
        ),
    ] {
        assert_eq!(words(&clean(text)), seen);
    }
}

#[test]
fn prose_that_only_resembles_markup_or_a_mail_is_unchanged() {
    for text in [
        "price<quality, I <3 it",
        "It lasts <a day and takes >5 hours to charge",
        "<i hate it> <b grade at best> </rant>",
        "Loud&not clean; cheap&nothing; more R&D; bed&copy shop",
        "It says <!-- and nothing more ->",
        "Pros: cheap\nCons: loud\nOn the whole, fine.",
        "To: the manager. The soup was cold.\nYours",
        "To: help@example.com, your kettle leaks\nYours",
        "Sent: back at once, it stank\nDate: last week\nWi-Fi: none\nBye",
        "From: a@example.com",
    ] {
        assert_eq!(clean(text), text);
    }
}

/// Many of its words are also the names of elements, entities or mail headers. No element's name stands
/// alone before a ">", no entity's before a ";", and there is no address and no subject.
fn prose() -> impl Strategy<Value = String> {
    let name = "(a|b|i|p|table|style|script|not|copy|amp|lt|Date|From|To|Received|X-ray)";
    let word = "(awful|nothing|über|日本|5)";
    let piece = format!("({name}(: | ))?{word}( |\n|<|>|</|<<|&|; |, |'|\"|->|: )");
    proptest::string::string_regex(&format!("({piece}){{0,12}}")).unwrap()
}

proptest! {
    #![proptest_config(seeded_cases(500))]

    #[test]
    fn a_text_with_no_markup_is_unchanged(text in prose()) {
        prop_assert_eq!(clean(&text), &*text);
    }

    #[test]
    fn a_text_that_was_escaped_and_put_in_html_is_read_as_it_was(text in prose(), times in 0..3) {
        let escape = |text: String, _| text.replace('&', "&amp;").replace('<', "&lt;").replace('\'', "&#39;");
        let html = format!("<div class=\"review\"><p>{}</p></div>", (0..times).fold(text.clone(), escape));
        prop_assert_eq!(words(&clean(&html)), words(&text));
    }

    #[test]
    fn no_text_grows_much(text in "(<|>|</|&|&#|;|<!--|script|From:|\n| |a|1|😍|\u{200d}|é){0,40}") {
        prop_assert!(clean(&text).len() <= 3 * text.len());
    }
}
