//! The parts of a reader, one by one, for a task that reads pieces of a text and not the whole.

use super::loaded::{Loaded, Sections};
use super::readout::EncodedText;
use super::{Runtime, Scorer, TokenVectors};
use crate::model::Signals;
use crate::support::watch::{Stop, Watch};
use crate::{Error, Result};

/// A text's vector from the encoder, and the head's signals for it.
type Encoded = (Vec<f32>, Signals);

pub struct Parts<'a> {
    model: &'a Loaded,
    sections: Sections<'a>,
    pub token_vectors: TokenVectors<'a>,
    pub stop: &'a Stop,
}

impl Scorer {
    /// Runs `work` on the pool, for some of the texts at a time. They are cut and cleaned as for scoring.
    pub fn with_parts<T: Send>(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
        work: impl Fn(&Parts, &[&str]) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        self.map(texts, runtime, watch, |model, texts, stop| {
            let sections = model.sections();
            let token_vectors = (sections.token_vectors)
                .ok_or_else(|| Error::malformed("model of themes", "it has no token vectors"))?;
            work(&Parts { model, sections, token_vectors, stop }, texts)
        })
    }
}

impl Parts<'_> {
    /// Gives a text's tokens, without the special ones at its ends.
    pub fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let mut tokens = self.model.tokenizer.encode(text)?.unwrap_or_default();
        tokens.pop();
        tokens.drain(..tokens.len().min(1));
        tokens.retain(|&token| (token as usize) < self.token_vectors.count());
        Ok(tokens)
    }

    /// Gives `None` for a blank text, and if the model has no such reader.
    pub fn by_first_reader(&self, text: &str) -> Option<Signals> {
        self.sections.first_reader.as_ref()?.signals(text)
    }

    /// Gives each text's mean token and its signals, or `None` if it is blank.
    pub fn by_network(&self, texts: &[&str]) -> Result<Vec<Option<Encoded>>> {
        let finish = |passes: &[EncodedText]| {
            Some((passes.first()?.states.mean.clone(), self.sections.readout.signals(passes)?))
        };
        self.model.map(texts, None, self.model.sections().weights, self.stop, finish)
    }
}
