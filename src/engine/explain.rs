//! Which words gave each label its evidence, by leaving them out one at a time.

use super::{Runtime, Scorer};
use crate::Result;
use crate::model::{clean, cut, is_unspaced};
use crate::support::watch::Watch;

#[derive(Clone, Debug, PartialEq)]
pub struct WordEvidence {
    /// The word's place among the text's words, counted from 1.
    pub position: usize,
    pub word: String,
    /// The label that loses most when the word is left out.
    pub label: String,
    /// How far that label's logit then falls against the mean of the others: with two labels, the
    /// change in log-odds.
    pub evidence: f64,
}

/// A word, and the space that follows it.
struct Word<'a> {
    text: &'a str,
    space: &'static str,
}

/// In a script that has no spaces, each character stands for a word.
fn split_unspaced(mut rest: &str) -> impl Iterator<Item = Word<'_>> {
    std::iter::from_fn(move || {
        let length = match rest.find(is_unspaced) {
            Some(0) => rest.ceil_char_boundary(1),
            other => other.unwrap_or(rest.len()),
        };
        let text;
        (text, rest) = rest.split_at(length);
        (!text.is_empty()).then_some(Word { text, space: if rest.is_empty() { " " } else { "" } })
    })
}

impl Scorer {
    /// Gives one row for each word that the model reads. Words are separated by white space.
    pub fn explain(
        &self,
        text: &str,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<WordEvidence>> {
        let manifest = self.manifest();
        let cleaned = if manifest.clean { clean(cut(text)) } else { cut(text).into() };
        let words = self.words_read(&cleaned)?;
        // The last of these leaves nothing out.
        let omissions: Vec<usize> = (0..=words.len()).collect();
        let without = |&left_out: &usize| -> String {
            let others = words.iter().enumerate().filter(|&(i, _)| i != left_out);
            others.flat_map(|(_, word)| [word.text, word.space]).collect()
        };
        let mut logits: Vec<Vec<f32>> = Vec::new();
        for omissions in omissions.chunks(runtime.texts_at_once()) {
            let texts: Vec<String> = omissions.iter().map(without).collect();
            let signals =
                self.signals(&Vec::from_iter(texts.iter().map(String::as_str)), runtime, watch)?;
            let no_evidence = || vec![0.0; manifest.labels.len()];
            logits
                .extend(signals.into_iter().map(|it| it.map_or_else(no_evidence, |it| it.logits)));
        }
        let whole = logits.pop().unwrap_or_default();

        let explain = |(i, (word, occluded)): (usize, (&str, Vec<f32>))| {
            let falls: Vec<f64> =
                whole.iter().zip(occluded).map(|(a, b)| f64::from(a - b)).collect();
            let class = (1..falls.len()).fold(0, |a, b| if falls[b] > falls[a] { b } else { a });
            let others = (falls.iter().sum::<f64>() - falls[class]) / (falls.len() - 1) as f64;
            WordEvidence {
                position: i + 1,
                word: word.to_owned(),
                label: manifest.labels[class].clone(),
                evidence: falls[class] - others,
            }
        };
        Ok(words.iter().map(|word| word.text).zip(logits).enumerate().map(explain).collect())
    }

    /// Finds the words within the token limit, so that leaving one out cannot draw a later one in.
    fn words_read<'a>(&self, text: &'a str) -> Result<Vec<Word<'a>>> {
        if self.loaded().reads_whole_text {
            return Ok(text.split_whitespace().flat_map(split_unspaced).collect());
        }
        let words: Vec<&str> = text.split_whitespace().take(self.manifest().max_tokens).collect();
        let tokens = |count: usize| self.loaded().tokenizer.encode(&words[..count].join(" "));
        let all = tokens(words.len())?;
        let counts: Vec<usize> = (0..words.len()).collect();
        let read = counts.partition_point(|&count| tokens(count).is_ok_and(|ids| ids != all));
        Ok(words[..read].iter().map(|&text| Word { text, space: " " }).collect())
    }
}
