//! The option `clean`: a text without its mail headers and markup, and with its emoji apart from its
//! words. Training and scoring both come through here, and stored models depend on the result.

use std::borrow::Cow;
use std::convert::Infallible;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

/// The usual mail headers whose names have no hyphen. Any name with one counts as a header too.
const MAIL_HEADERS: [&str; 15] = [
    "bcc",
    "cc",
    "date",
    "from",
    "importance",
    "lines",
    "newsgroups",
    "organization",
    "priority",
    "received",
    "references",
    "sender",
    "sent",
    "subject",
    "to",
];

/// These elements can stand inside a word. Any other tag ends one.
const INLINE_ELEMENTS: [&str; 12] =
    ["a", "b", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u"];

/// A reader never sees the content of these elements.
const HIDDEN_ELEMENTS: [&str; 3] = ["script", "style", "title"];

pub fn clean(text: &str) -> Cow<'_, str> {
    let steps = [without_mail_headers, without_markup, with_emoji_apart];
    steps.iter().fold(Cow::Borrowed(text), |text, step| step(&text).map_or(text, Cow::Owned))
}

// Each step gives `None` if it has nothing to change.

fn without_mail_headers(text: &str) -> Option<String> {
    let (mut kept, mut rest) = (String::new(), text);
    let (mut has_usual_header, mut is_kept) = (false, true);
    for line in text.split_inclusive('\n') {
        let content = if let Some((name, value)) = header(line) {
            let is_usual = MAIL_HEADERS.iter().any(|usual| name.eq_ignore_ascii_case(usual));
            let is_subject = name.eq_ignore_ascii_case("subject");
            // A review may have fields of its own, such as "Pros:".
            is_kept = is_subject || !is_usual && !name.contains('-');
            has_usual_header |= is_usual;
            if is_subject { value } else { line }
        } else if rest.len() < text.len()
            && line.starts_with([' ', '\t'])
            && !line.trim().is_empty()
        {
            line
        } else {
            break;
        };
        kept.extend(is_kept.then_some(content));
        rest = &rest[line.len()..];
    }
    // "To: the manager. The soup was cold." is a review, and not a header with nothing below it.
    (has_usual_header && !rest.trim().is_empty()).then(|| kept + rest)
}

/// Splits a line of the form `Name: value`.
fn header(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_at(line.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?);
    Some((name, rest.strip_prefix(':')?)).filter(|_| !name.is_empty())
}

fn without_markup(text: &str) -> Option<String> {
    if !text.as_bytes().contains(&b'<') && !text.as_bytes().contains(&b'&') {
        return None;
    }
    // In a text that has no tag at all, "price<quality" does not open one that swallows the rest.
    let html =
        if text.contains('>') { Cow::Borrowed(text) } else { text.replace('<', "&lt;").into() };
    let (mut visible, mut is_hidden) = (Vec::with_capacity(text.len()), false);
    let mut emitter =
        CallbackEmitter::new(|event: CallbackEvent, _: Span<()>| -> Option<Infallible> {
            let is_among =
                |name: &[u8], names: &[&str]| names.iter().any(|it| it.as_bytes() == name);
            match event {
                CallbackEvent::String { value } if !is_hidden => visible.extend_from_slice(value),
                CallbackEvent::OpenStartTag { name } | CallbackEvent::EndTag { name } => {
                    let is_start = matches!(event, CallbackEvent::OpenStartTag { .. });
                    is_hidden = is_start && is_among(name, &HIDDEN_ELEMENTS);
                    if !is_among(name, &INLINE_ELEMENTS)
                        && visible.last().is_some_and(|&it| it != b' ')
                    {
                        visible.push(b' ');
                    }
                }
                _ => {}
            }
            None
        });
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(&*html, emitter).finish();
    Some(String::from_utf8_lossy(&visible).into_owned())
}

/// A subword tokenizer takes a word and the emoji that touches it for one unknown token.
fn with_emoji_apart(text: &str) -> Option<String> {
    let is_emoji = |c| matches!(c, '\u{2300}'..='\u{23ff}' | '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}');
    if text.is_ascii() || !text.contains(is_emoji) {
        return None;
    }
    let (mut apart, mut was_emoji) = (String::with_capacity(text.len() + 8), false);
    for character in text.chars() {
        // A joiner or a variation selector belongs to the emoji before it.
        let is_emoji =
            is_emoji(character) || was_emoji && matches!(character, '\u{200d}' | '\u{fe0f}');
        let touches =
            !character.is_whitespace() && apart.ends_with(|last: char| !last.is_whitespace());
        if is_emoji != was_emoji && touches {
            apart.push(' ');
        }
        apart.push(character);
        was_emoji = is_emoji;
    }
    Some(apart)
}
