//! From text to token ids, at a cost that does not grow with the text.

mod fast_wordpiece;
mod files;
mod growth;
mod limits;
mod wordpiece;

pub(crate) use files::read;
pub(crate) use limits::check_limits;
use serde::{Deserialize, Serialize};
use tokenizers::{ModelWrapper, PostProcessor, PostProcessorWrapper, TruncationParams};

use self::fast_wordpiece::FastWordPiece;
use self::growth::Growth;
use super::{Manifest, Vocabulary, normalised};
use crate::opinion::is_blank;
use crate::support::error::within_limit;
use crate::{Error, Result};

pub const MAX_TOKENS: usize = 512;

/// No script needs nearly this many bytes for a token, so a longer text can be cut before it is
/// tokenized.
const MAX_BYTES_PER_TOKEN: usize = 32;

/// Prose needs no more bytes than this for a token, so a prefix of that length is tried first.
const USUAL_BYTES_PER_TOKEN: usize = 7;

/// No model reads more of a text than this.
pub const MAX_TEXT_BYTES: usize = MAX_TOKENS * MAX_BYTES_PER_TOKEN;

/// Cuts `text` down to the part that a model may read. A text that shows nothing becomes empty.
pub fn cut(text: &str) -> &str {
    let text = start(text, MAX_TEXT_BYTES).trim();
    if is_blank(text) { "" } else { text }
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Whether a character belongs to a script that puts no spaces between its words: Thai, Lao,
/// Burmese, Khmer, Japanese or Chinese.
pub(crate) fn is_unspaced(character: char) -> bool {
    matches!(
        character,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
            | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}'
    )
}

/// Which part of a text is left out when it has more tokens than the model reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Truncation {
    #[default]
    End,
    /// A long review often has its verdict at the end (Sun et al. 2019).
    Middle,
}

impl Truncation {
    pub(crate) fn is_end(&self) -> bool {
        *self == Self::End
    }
}

/// How an architecture reads a text.
pub trait Tokenize: Send + Sync {
    /// The token ids of the start of `text`, or `None` when there is nothing in it to read.
    fn encode(&self, text: &str) -> Result<Option<Vec<u32>>>;

    /// Gives the ids of two texts that are read together, and how many of them belong to the second.
    fn encode_pair(&self, _first: &str, _second: &str) -> Result<Option<(Vec<u32>, usize)>> {
        Err(no_pairs())
    }
}

fn no_pairs() -> Error {
    Error::unsupported("this model cannot read a pair of texts", "Import an entailment model.")
}

impl Tokenize for Tokenizer {
    fn encode(&self, text: &str) -> Result<Option<Vec<u32>>> {
        Tokenizer::encode(self, text)
    }

    fn encode_pair(&self, first: &str, second: &str) -> Result<Option<(Vec<u32>, usize)>> {
        match self {
            Self::Pieces(pieces) => pieces.encode_pair(first, second),
            Self::Words { .. } => Err(no_pairs()),
        }
    }
}

/// The two kinds of `tokenizer.json`: subword pieces, and whole words.
pub enum Tokenizer {
    /// A pretrained encoder has its own tokenizer, which splits words into pieces.
    Pieces(Box<Pieces>),
    Words {
        vocabulary: Vocabulary,
        max_tokens: usize,
    },
}

pub struct Pieces {
    inner: tokenizers::Tokenizer,
    fast: Option<FastWordPiece>,
    /// A token that is left out wherever it stands.
    skipped: Option<u32>,
    growth: Growth,
    max_tokens: usize,
    vocabulary: usize,
    special_tokens: usize,
    truncation: Truncation,
    is_normalising: bool,
}

impl Tokenizer {
    /// Parses the tokenizer of an encoder that has embeddings for `vocabulary` tokens and
    /// `positions` positions.
    pub(crate) fn of_pieces(
        json: &[u8],
        vocabulary: usize,
        positions: usize,
        max_tokens: usize,
    ) -> Result<Self> {
        let growth = Growth::read(json)?;
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(malformed)?;
        let special_tokens = inner.get_post_processor().map_or(0, |post| post.added_tokens(false));
        if !(special_tokens + 1..=positions).contains(&max_tokens) {
            let range = format!("from {} to {}", special_tokens + 1, positions);
            return Err(Error::invalid("max_tokens for this backbone", range, max_tokens));
        }
        let truncation = TruncationParams { max_length: max_tokens, ..Default::default() };
        inner.with_padding(None).with_truncation(Some(truncation)).map_err(malformed)?;
        // "[SEP]" in a user's text is text.
        inner.set_encode_special_tokens(true);
        let pieces = Pieces {
            fast: FastWordPiece::of(&inner),
            skipped: None,
            inner,
            growth,
            max_tokens,
            vocabulary,
            special_tokens,
            truncation: Truncation::End,
            is_normalising: false,
        };
        Ok(Self::Pieces(Box::new(pieces)))
    }

    /// Without `clean`, subword pieces are exactly those of transformers, as an imported model needs.
    /// Whole words are always normalised, and always cut at the end.
    pub(crate) fn following(mut self, manifest: &Manifest) -> Self {
        if let Self::Pieces(pieces) = &mut self {
            (pieces.truncation, pieces.is_normalising) = (manifest.truncation, manifest.clean);
        }
        self
    }

    /// Leaves out the special tokens around a text, and the unknown token, as model2vec does.
    pub(crate) fn with_known_pieces_only(mut self) -> Self {
        if let Self::Pieces(pieces) = &mut self {
            pieces.inner.with_post_processor(None::<PostProcessorWrapper>);
            let unknown = match pieces.inner.get_model() {
                ModelWrapper::WordPiece(model) => Some(&model.unk_token),
                ModelWrapper::WordLevel(model) => Some(&model.unk_token),
                ModelWrapper::BPE(model) => model.unk_token.as_ref(),
                ModelWrapper::Unigram(_) => None,
            };
            pieces.skipped = unknown.and_then(|token| pieces.inner.token_to_id(token));
            (pieces.fast, pieces.special_tokens) = (FastWordPiece::of(&pieces.inner), 0);
        }
        self
    }

    /// The ids of the start of `text`, or `None` when there is nothing in it to read.
    pub fn encode(&self, text: &str) -> Result<Option<Vec<u32>>> {
        match self {
            Self::Pieces(pieces) if pieces.is_normalising => pieces.encode(&normalised(cut(text))),
            Self::Pieces(pieces) => pieces.encode(text),
            Self::Words { vocabulary, max_tokens } => {
                Ok(Some(vocabulary.ids(cut(text), *max_tokens)).filter(|ids| !ids.is_empty()))
            }
        }
    }
}

impl Pieces {
    fn encode(&self, text: &str) -> Result<Option<Vec<u32>>> {
        let Some(mut ids) = self.encode_start(text)? else { return Ok(None) };
        if self.truncation == Truncation::Middle && ids.len() == self.max_tokens {
            // In prose, these bytes hold a little under half of the tokens.
            let text = cut(text);
            let end =
                &text[text.ceil_char_boundary(text.len().saturating_sub(2 * self.max_tokens))..];
            let end = self.ids(end.split_once(' ').map_or(end, |(_, whole_words)| whole_words))?;
            // The special token that opens a text is left out.
            let kept = end.len().saturating_sub(1).min(self.max_tokens / 2);
            ids[self.max_tokens - kept..].copy_from_slice(&end[end.len() - kept..]);
        }
        Ok(Some(ids))
    }

    fn encode_start(&self, text: &str) -> Result<Option<Vec<u32>>> {
        let text = start(cut(text), self.max_tokens * MAX_BYTES_PER_TOKEN);
        let usual = start(text, self.max_tokens * USUAL_BYTES_PER_TOKEN);
        // The fast path stops at the limit by itself.
        let is_long = self.fast.is_none() && usual.len() < text.len();
        if let Some((whole_words, _)) = usual.rsplit_once(' ').filter(|_| is_long) {
            let ids = self.ids(whole_words)?;
            if ids.len() == self.max_tokens {
                return Ok(Some(ids));
            }
        }
        Ok(Some(self.ids(text)?).filter(|ids| ids.len() > self.special_tokens))
    }

    fn encode_pair(&self, first: &str, second: &str) -> Result<Option<(Vec<u32>, usize)>> {
        let first = start(cut(first), self.max_tokens * MAX_BYTES_PER_TOKEN);
        if first.is_empty() {
            return Ok(None);
        }
        // The library pairs up all the pieces that it cuts off the two texts, so the second must stay whole.
        let special_tokens =
            self.inner.get_post_processor().map_or(0, |post| post.added_tokens(true));
        let tokens = self.ids(second)?.len().saturating_sub(self.special_tokens);
        let room = self.max_tokens.saturating_sub(special_tokens) / 2;
        within_limit("the number of tokens in a hypothesis", tokens.max(1), room)?;
        self.growth.check(first)?;
        let pair = self.inner.encode_fast((first, second), true).map_err(malformed)?;
        let of_second =
            pair.get_type_ids().iter().take(self.max_tokens).filter(|&&it| it > 0).count();
        Ok(Some((self.checked(pair.get_ids().to_vec())?, of_second)).filter(|it| !it.0.is_empty()))
    }

    fn ids(&self, text: &str) -> Result<Vec<u32>> {
        let by_library = |text: &str, has_special_tokens| -> Result<Vec<u32>> {
            self.growth.check(text)?;
            Ok(self
                .inner
                .encode_fast(text, has_special_tokens)
                .map_err(malformed)?
                .get_ids()
                .to_vec())
        };
        let mut ids = match &self.fast {
            Some(fast) => {
                fast.ids(&self.inner, text, self.max_tokens, |run| by_library(run, false))?
            }
            None => by_library(text, true)?,
        };
        ids.retain(|&id| Some(id) != self.skipped);
        self.checked(ids)
    }

    fn checked(&self, mut ids: Vec<u32>) -> Result<Vec<u32>> {
        ids.truncate(self.max_tokens);
        match ids.iter().find(|&&id| id as usize >= self.vocabulary) {
            Some(id) => Err(malformed(format!("the model has no embedding for its token {id}"))),
            None => Ok(ids),
        }
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::malformed("tokenizer.json", cause)
}
