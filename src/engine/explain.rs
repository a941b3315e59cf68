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
    /// The label that is explained.
    pub label: String,
    /// How far that label's log-odds fall when the word is left out.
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

/// The log-odds of a class against all the others together.
fn log_odds(logits: &[f32], class: usize) -> f64 {
    let others = logits.iter().enumerate().filter(|it| it.0 != class).map(|it| f64::from(*it.1));
    let top = others.clone().fold(f64::NEG_INFINITY, f64::max);
    f64::from(logits[class]) - top - others.map(|logit| (logit - top).exp()).sum::<f64>().ln()
}

impl Scorer {
    /// Gives one row for each word that the model reads. Words are separated by white space.
    ///
    /// It explains `class`, or else the winning one. Of two classes, each word names the one that it favours.
    pub fn explain(
        &self,
        text: &str,
        class: Option<usize>,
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

        let winner = (1..whole.len()).fold(0, |a, b| if whole[b] > whole[a] { b } else { a });
        let explain = |(i, (word, occluded)): (usize, (&str, Vec<f32>))| {
            let fall = |class| log_odds(&whole, class) - log_odds(&occluded, class);
            let class =
                class.unwrap_or(if whole.len() == 2 { usize::from(fall(1) > 0.0) } else { winner });
            WordEvidence {
                position: i + 1,
                word: word.to_owned(),
                label: manifest.labels[class].clone(),
                evidence: fall(class),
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
