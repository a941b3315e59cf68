//! From a text to the hashes of its n-grams, in one pass and in any script.
//!
//! A token is a word in lower case, or one character of anything else: punctuation, an emoji, or a
//! script that has no spaces. Stored models depend on every detail here.

use crate::model::{is_unspaced, normalised};

/// The lowest bit of a feature is set if it is a single token.
pub const IS_TOKEN: u32 = 1;

/// A longer word also counts by this many of its first letters, which covers its other forms and
/// many of its misspellings.
const STEM_LETTERS: usize = 5;

const EMPTY: u64 = 0xcbf2_9ce4_8422_2325;
const EDGE_OF_TEXT: u64 = 0x51ed_270b_7f4a_7c15;

/// What kind of n-gram a hash stands for, so that equal tokens in other roles hash differently.
#[derive(Clone, Copy)]
enum Kind {
    Token = 1,
    Stem,
    Pair,
    /// Two words with one between them, as in "not very good".
    SkipPair,
    /// Three characters of a script that has no spaces.
    Triple,
}

/// Extends an FNV-1a hash by one character.
#[inline(always)]
fn extend(hash: u64, character: char) -> u64 {
    (hash ^ u64::from(character)).wrapping_mul(0x0100_0000_01b3)
}

#[inline(always)]
fn feature(kind: Kind, first: u64, second: u64) -> u32 {
    let joined = first.rotate_left(23).wrapping_add(second).wrapping_add(kind as u64);
    let mixed = (joined ^ (joined >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed >> 32) as u32 & !IS_TOKEN) | u32::from(matches!(kind, Kind::Token))
}

/// Whether a character neither adds to a word nor ends it: an apostrophe, a soft hyphen, a
/// zero-width character, or the variation or skin tone of an emoji.
fn is_ignored(character: char) -> bool {
    matches!(
        character,
        '\'' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}' | '\u{1f3fb}'..='\u{1f3ff}'
    )
}

struct Scanner {
    features: Vec<u32>,
    /// The hashes of the last token but one, and of the last.
    previous: [u64; 2],
    word: u64,
    stem: u64,
    letters: usize,
}

impl Scanner {
    #[inline(always)]
    fn add_letter(&mut self, letter: char) {
        self.word = extend(self.word, letter);
        self.letters += 1;
        if self.letters == STEM_LETTERS {
            self.stem = self.word;
        }
    }

    #[inline(always)]
    fn end_word(&mut self) {
        if self.letters == 0 {
            return;
        }
        if self.letters >= STEM_LETTERS {
            self.features.push(feature(Kind::Stem, 0, self.stem));
        }
        self.add_token(self.word, feature(Kind::SkipPair, self.previous[0], self.word));
        (self.word, self.letters) = (EMPTY, 0);
    }

    /// `wide` is the token's n-gram with the last token but one.
    #[inline(always)]
    fn add_token(&mut self, token: u64, wide: u32) {
        let last = self.previous[1];
        self.features.extend([
            feature(Kind::Token, 0, token),
            feature(Kind::Pair, last, token),
            wide,
        ]);
        self.previous = [last, token];
    }

    #[inline(always)]
    fn add_character(&mut self, character: char) {
        self.end_word();
        let ([earlier, last], token) = (self.previous, extend(EMPTY, character));
        if is_unspaced(character) {
            self.add_token(token, feature(Kind::Triple, earlier.rotate_left(23) ^ last, token));
        } else if token != last {
            // A run such as "!!!" or "..." counts once.
            self.add_token(token, feature(Kind::SkipPair, earlier, token));
        }
    }
}

/// Lists a text's features. A text that has no token has none.
pub fn features(text: &str) -> Vec<u32> {
    let mut scanner = Scanner {
        features: Vec::with_capacity(text.len() + 8),
        previous: [EDGE_OF_TEXT; 2],
        word: EMPTY,
        stem: EMPTY,
        letters: 0,
    };
    for character in normalised(text).chars() {
        match character {
            'a'..='z' | 'A'..='Z' | '0'..='9' => scanner.add_letter(character.to_ascii_lowercase()),
            ' ' => scanner.end_word(),
            _ if is_ignored(character) => {}
            _ if character.is_whitespace() || character.is_control() => scanner.end_word(),
            '\u{300}'..='\u{36f}' => scanner.add_letter(character),
            _ if character.is_alphanumeric() && !is_unspaced(character) => {
                character.to_lowercase().for_each(|letter| scanner.add_letter(letter));
            }
            _ => scanner.add_character(character),
        }
    }
    scanner.end_word();
    if !scanner.features.is_empty() {
        scanner.features.push(feature(Kind::Pair, scanner.previous[1], EDGE_OF_TEXT));
    }
    drop_repeats(&mut scanner.features);
    scanner.features
}

/// Presence tells more than a count does (Wang and Manning 2012). A small table remembers the
/// features that were seen, so in a very long text a repeat may be forgotten and count again.
fn drop_repeats(features: &mut Vec<u32>) {
    let (mut seen, mut kept) = ([0; 2048], 0);
    for next in 0..features.len() {
        let feature = features[next];
        features[kept] = feature;
        kept +=
            usize::from(std::mem::replace(&mut seen[feature as usize >> 21], feature) != feature);
    }
    features.truncate(kept);
}
