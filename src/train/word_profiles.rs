//! Turns texts into the word presences that the ReadMe estimator works on.

use super::Corpus;
use crate::Result;
use crate::model::{MAX_TOKENS, Vocabulary, cut};
use crate::opinion::Labels;
use crate::prevalence::{Profiles, ReadMe};
use crate::support::sampling::evenly_spaced;
use crate::support::watch::Watch;

const MAX_WORDS: usize = 2000;
const MAX_ROWS: usize = 100_000;

pub struct ReadMeOfTexts {
    labels: Labels,
    vocabulary: Vocabulary,
    estimator: ReadMe,
}

/// Says of each known word whether `text` has it. The unknown word, whose id is 0, is left out.
fn presence(vocabulary: &Vocabulary, text: &str) -> Vec<bool> {
    let mut has = vec![false; vocabulary.size()];
    vocabulary.ids(cut(text), MAX_TOKENS).into_iter().for_each(|id| has[id as usize] = true);
    has.remove(0);
    has
}

impl ReadMeOfTexts {
    pub fn fit(corpus: Corpus, watch: &dyn Watch) -> Result<Self> {
        let (texts, labels, mut rows) = corpus.finish(watch)?;
        rows.sort_unstable();
        let rows: Vec<_> = evenly_spaced(rows.iter(), MAX_ROWS).collect();
        let read = || rows.iter().map(|row| watch.check().and_then(|()| texts.read(row)));
        let vocabulary = Vocabulary::of(read(), MAX_TOKENS, (rows.len() / 100).max(2), MAX_WORDS)?;
        let presences = || {
            rows.iter()
                .zip(read())
                .map(|(row, text)| Ok((row.class.into(), presence(&vocabulary, &text?))))
        };
        let estimator = ReadMe::fit(labels.len(), vocabulary.size() - 1, presences, watch)?;
        Ok(Self { labels, vocabulary, estimator })
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    pub fn count(&self, text: &str, group: &mut Profiles) {
        self.estimator.count(&presence(&self.vocabulary, text), group);
    }

    /// Estimates each label's share of a group that has at least one text.
    pub fn estimate(&self, group: &Profiles, watch: &dyn Watch) -> Result<Vec<f64>> {
        self.estimator.estimate(group, watch)
    }
}
