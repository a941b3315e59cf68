//! How much longer a tokenizer's normalizers can make a text.
//!
//! The tokenizers crate runs them with no limit and no way to stop, and a chain of ten that each
//! make a text ten times longer would take all memory.

use base64::Engine;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokenizers::{NormalizedString, Normalizer, NormalizerWrapper};

use super::malformed;
use crate::Result;
use crate::support::error::within_limit;
use crate::support::memory;

/// Unicode's own normalizations make the longest text that is read at most 180 kB.
const MAX_NORMALIZED_BYTES: usize = 256 << 10;

/// What one normalizer may be allowed to write before its result is measured.
const MAX_STEP_BYTES: usize = 4 << 20;

/// The bounds of a chain multiply, though real texts meet few of them, so this one is generous.
const MAX_GROWTH: usize = 1 << 20;
const MAX_STEPS: usize = 64;

/// A `Prepend` is repeated after every added token, which [`Growth::check`] does not see.
const MAX_GROWTH_WITH_PREPEND: usize = 16;

/// Each normalizer in order, with the most bytes that it can make of one.
pub(super) struct Growth {
    steps: Vec<(NormalizerWrapper, usize)>,
    factor: usize,
}

impl Growth {
    /// This must precede the parsing of the whole tokenizer, which normalizes its added tokens.
    pub fn read(tokenizer_json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outline<'a> {
            #[serde(borrow)]
            normalizer: Option<&'a RawValue>,
            #[serde(default)]
            added_tokens: Vec<AddedToken>,
        }
        #[derive(Deserialize)]
        struct AddedToken {
            content: String,
        }
        memory::require("parse tokenizer.json", memory::of_json(tokenizer_json))?;
        let outline: Outline = serde_json::from_slice(tokenizer_json).map_err(malformed)?;
        let mut growth = Self { steps: Vec::new(), factor: 1 };
        if let Some(normalizer) = outline.normalizer {
            growth.add(&serde_json::from_str(normalizer.get()).map_err(malformed)?)?;
        }
        let has_prepend =
            growth.steps.iter().any(|it| matches!(it.0, NormalizerWrapper::Prepend(_)));
        let limit = if has_prepend { MAX_GROWTH_WITH_PREPEND } else { MAX_GROWTH };
        let what = "the factor by which the normalizers of tokenizer.json can lengthen a text";
        within_limit(what, growth.factor, limit)?;
        let mut bytes = 0;
        for token in &outline.added_tokens {
            bytes += growth.normalized_length(&token.content)?;
            within_limit("the size of the added tokens in bytes", bytes, MAX_STEP_BYTES)?;
        }
        memory::require("parse the added tokens", 64 * bytes)?;
        Ok(growth)
    }

    fn add(&mut self, json: &Value) -> Result<()> {
        use NormalizerWrapper as Kind;
        if let Some(chain) = json["normalizers"].as_array() {
            // Otherwise the crate may read it as another kind, and ignore this list.
            if json.as_object().is_some_and(|it| it.len() != 1 && json["type"] != "Sequence") {
                return Err(malformed("a list of normalizers must have the type Sequence"));
            }
            return chain.iter().try_for_each(|step| self.add(step));
        }
        if !json.is_object() {
            return Err(malformed("a normalizer must be an object"));
        }
        within_limit(
            "the number of normalizers in tokenizer.json",
            self.steps.len() + 1,
            MAX_STEPS,
        )?;
        let longest_mapping =
            json["precompiled_charsmap"].as_str().map(longest_mapping).transpose()?;
        let step = Kind::deserialize(json).map_err(malformed)?;
        let factor = match &step {
            Kind::StripNormalizer(_) | Kind::StripAccents(_) | Kind::Nmt(_) => 1,
            Kind::Lowercase(_) | Kind::ByteLevel(_) => 2,
            // These are the largest expansions in UTF-8 that the Unicode standard allows.
            Kind::NFC(_) | Kind::NFD(_) => 3,
            Kind::NFKC(_) | Kind::NFKD(_) => 11,
            Kind::BertNormalizer(_) => 5,
            Kind::Precompiled(_) => longest_mapping.unwrap_or(1),
            Kind::Prepend(prefix) => 1 + prefix.prepend.len(),
            Kind::Replace(replace) => match shortest_match(&json["pattern"]) {
                0 => 1 + 2 * replace.content.len(),
                matched => replace.content.len().div_ceil(matched),
            },
            Kind::Sequence(_) => return Err(malformed("a Sequence must list its normalizers")),
        };
        self.factor = self.factor.saturating_mul(factor.max(1));
        self.steps.push((step, factor));
        Ok(())
    }

    /// Fails if normalizing `text` would take too much memory. It costs nothing for usual tokenizers.
    pub fn check(&self, text: &str) -> Result<()> {
        if text.len().saturating_mul(self.factor) > MAX_NORMALIZED_BYTES {
            self.normalized_length(text)?;
        }
        Ok(())
    }

    fn normalized_length(&self, text: &str) -> Result<usize> {
        let what = "the length in bytes that the tokenizer's normalizers can give a text";
        within_limit(what, text.len(), MAX_NORMALIZED_BYTES)?;
        let mut text = NormalizedString::from(text);
        for (step, factor) in &self.steps {
            within_limit(what, text.len().saturating_mul(*factor), MAX_STEP_BYTES)?;
            step.normalize(&mut text).map_err(malformed)?;
            within_limit(what, text.len(), MAX_NORMALIZED_BYTES)?;
        }
        Ok(text.len())
    }
}

fn shortest_match(pattern: &Value) -> usize {
    let of_regex = |regex| regex_syntax::parse(regex).ok()?.properties().minimum_len();
    let literal = pattern["String"].as_str().map(str::len);
    literal.or_else(|| of_regex(pattern["Regex"].as_str()?)).unwrap_or(0)
}

/// A SentencePiece character map is the size of a trie, the trie, and replacements that each end in
/// a zero. Its parser allocates that size without looking at the length of the map.
fn longest_mapping(encoded: &str) -> Result<usize> {
    let map = base64::prelude::BASE64_STANDARD.decode(encoded).map_err(malformed)?;
    let replacements = (map.split_first_chunk())
        .and_then(|(size, rest)| rest.get(u32::from_le_bytes(*size) as usize / 4 * 4..))
        .ok_or_else(|| malformed("its precompiled_charsmap is shorter than it says"))?;
    Ok(replacements.split(|&byte| byte == 0).map(<[u8]>::len).max().unwrap_or(1))
}
