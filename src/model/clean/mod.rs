//! The option `clean`: a text without its mail headers and markup, and with its emoji apart from its
//! words. Training and scoring both come through here.
//!
//! A lost word can flip a label, where a stray tag only adds noise. So whatever a person could have
//! typed as prose is kept.

mod mail;
mod markup;

use std::borrow::Cow;

pub fn clean(text: &str) -> Cow<'_, str> {
    // Each step gives `None` if it has nothing to change. Tags are removed a second time, because many
    // exports escape the HTML that they hold.
    let steps = [
        mail::without_headers,
        markup::without_tags,
        markup::with_references_decoded,
        markup::without_tags,
        with_emoji_apart,
    ];
    steps.iter().fold(Cow::Borrowed(text), |text, step| step(&text).map_or(text, Cow::Owned))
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
