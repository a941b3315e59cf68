//! BERT's tokenizer, without the bookkeeping of offsets, and stopping at the token limit.
//!
//! That tokenizer never looks across a space. So each run of printable ASCII is split here, and any other
//! run is left to the `tokenizers` library.

use tokenizers::models::wordpiece::WordPiece;
use tokenizers::{Model, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use crate::Result;

pub(super) struct FastWordPiece {
    is_uncased: bool,
    unknown: u32,
    /// The special tokens before a text, and those after it.
    opening: Vec<u32>,
    closing: Vec<u32>,
}

impl FastWordPiece {
    /// Gives `None` for any other kind of tokenizer, and for one with added words.
    pub fn of(library: &Tokenizer) -> Option<Self> {
        let (
            Some(NormalizerWrapper::BertNormalizer(normalizer)),
            Some(PreTokenizerWrapper::BertPreTokenizer(_)),
            ModelWrapper::WordPiece(model),
        ) = (library.get_normalizer(), library.get_pre_tokenizer(), library.get_model())
        else {
            return None;
        };
        if library.get_added_tokens_decoder().values().any(|token| !token.special) {
            return None;
        }
        let one_token = library.encode("a", true).ok()?;
        let place = one_token.get_special_tokens_mask().iter().position(|&it| it == 0)?;
        Some(Self {
            is_uncased: normalizer.lowercase,
            unknown: model.token_to_id(&model.unk_token)?,
            opening: one_token.get_ids()[..place].to_vec(),
            closing: one_token.get_ids()[place + 1..].to_vec(),
        })
    }

    /// `by_library` gives the ids of a run, with no special tokens.
    pub fn ids(
        &self,
        library: &Tokenizer,
        text: &str,
        max_tokens: usize,
        by_library: impl Fn(&str) -> Result<Vec<u32>>,
    ) -> Result<Vec<u32>> {
        let room = max_tokens - self.closing.len();
        let (mut ids, mut piece) = (self.opening.clone(), String::new());
        for run in text.split([' ', '\t', '\n', '\r']) {
            if ids.len() >= room {
                break;
            }
            match library.get_model() {
                ModelWrapper::WordPiece(model) if run.bytes().all(|it| it.is_ascii_graphic()) => {
                    words(run).for_each(|word| self.split(model, word, &mut piece, &mut ids));
                }
                _ => ids.extend(by_library(run)?),
            }
        }
        ids.truncate(room);
        ids.extend(&self.closing);
        Ok(ids)
    }

    /// Adds the longest known piece again and again. If one is missing, the whole word is unknown.
    fn split(&self, model: &WordPiece, word: &str, piece: &mut String, ids: &mut Vec<u32>) {
        if word.len() > model.max_input_chars_per_word {
            return ids.push(self.unknown);
        }
        let (before, mut start) = (ids.len(), 0);
        while start < word.len() {
            let prefix = if start == 0 { "" } else { &model.continuing_subword_prefix };
            piece.clear();
            piece.extend([prefix, &word[start..]]);
            if self.is_uncased {
                piece[prefix.len()..].make_ascii_lowercase();
            }
            let known =
                |length| Some((length, model.token_to_id(&piece[..prefix.len() + length])?));
            let Some((length, id)) = (1..=word.len() - start).rev().find_map(known) else {
                ids.truncate(before);
                return ids.push(self.unknown);
            };
            ids.push(id);
            start += length;
        }
    }
}

/// Each punctuation mark is a word of its own.
fn words(mut run: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mark = run.bytes().position(|it| it.is_ascii_punctuation());
        let word;
        (word, run) = run.split_at(mark.map_or(run.len(), |mark| mark.max(1)));
        (!word.is_empty()).then_some(word)
    })
}
