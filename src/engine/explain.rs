//! Which words gave each label its evidence, by leaving them out one at a time.

use super::{Runtime, Scorer};
use crate::Result;
use crate::model::cut;
use crate::watch::Watch;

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

impl Scorer {
    /// Gives one row for each word that the model reads. Words are separated by white space.
    pub fn explain(
        &self,
        text: &str,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<WordEvidence>> {
        let manifest = self.manifest();
        let words = self.words_read(cut(text))?;
        let without = |i: usize| [&words[..i], &words[i + 1..]].concat().join(" ");
        let texts: Vec<String> = (0..words.len()).map(without).chain([words.join(" ")]).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let mut logits: Vec<Vec<f32>> = (self.signals(&texts, runtime, watch)?.into_iter())
            .map(|signals| signals.map_or_else(|| vec![0.0; manifest.labels.len()], |s| s.logits))
            .collect();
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
        Ok(words.iter().copied().zip(logits).enumerate().map(explain).collect())
    }

    /// Finds the words within the token limit, so that leaving one out cannot draw a later one in.
    fn words_read<'a>(&self, text: &'a str) -> Result<Vec<&'a str>> {
        let words: Vec<&str> = text.split_whitespace().take(self.manifest().max_tokens).collect();
        let tokens = |count: usize| self.tokenizer().encode(&words[..count].join(" "));
        let all = tokens(words.len())?;
        let counts: Vec<usize> = (0..words.len()).collect();
        let read = counts.partition_point(|&count| tokens(count).is_ok_and(|ids| ids != all));
        Ok(words[..read].to_vec())
    }
}
