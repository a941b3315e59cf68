//! One spelling for texts that look the same to a reader.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// The first line has the characters that people type for an apostrophe. The second has what exports make
/// of one: UTF-8 or Windows-1252 that was read in another encoding, or an escape that was left in. A
/// backtick also quotes code, and U+FFFD stands for any lost character, so those count only inside a word.
static APOSTROPHE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) [‘’‛′‵´ʹʻʼʽ＇｀]
        | â€[˜™] | â\x80[\x98\x99] | [\x91\x92] | \\+'
        | (?-u:\b) [`\x{fffd}] (?<letter>[a-zA-ZÀ-ÿ])";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Gives a text in Unicode's composed form (NFC), with plain letters and plain apostrophes.
pub(crate) fn normalised(text: &str) -> Cow<'_, str> {
    // A fold has no early exit, so it compiles to vector instructions.
    let is_special = |byte: u8| !byte.is_ascii() | (byte == b'`') | (byte == b'\\');
    if !text.bytes().fold(false, |found, byte| found | is_special(byte)) {
        return Cow::Borrowed(text);
    }
    let composed = composed(text);
    match APOSTROPHE.replace_all(&composed, "'$letter") {
        Cow::Owned(changed) => Cow::Owned(changed),
        Cow::Borrowed(_) => composed,
    }
}

fn composed(text: &str) -> Cow<'_, str> {
    if is_nfc_quick(text.chars()) == IsNormalized::Yes && !text.contains(is_styled) {
        return Cow::Borrowed(text);
    }
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if is_styled(character) { plain.extend(character.nfkd()) } else { plain.push(character) }
    }
    Cow::Owned(plain.nfc().collect())
}

/// Whether it is a ligature, a full-width letter or digit, a half-width kana, or one of the mathematical
/// letters that stand in for bold and italic. The whole of NFKC would also respell ordinary Thai, and the
/// punctuation of Chinese and Japanese, which stored models know as it is.
fn is_styled(character: char) -> bool {
    matches!(
        character,
        'ﬀ'..='ﬆ' | '０'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ' | '\u{ff66}'..='\u{ff9f}' | '\u{1d400}'..='\u{1d7ff}'
    )
}
