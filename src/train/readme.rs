//! Hopkins and King's ReadMe, which estimates shares without classifying any row.
//!
//! A text's profile is which of a few words it has. The shares θ solve P(profile) =
//! P(profile | class)·θ by least squares over the simplex, and are averaged over sets of words.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::index::sample_weighted;
use rand_chacha::ChaCha8Rng;

use super::Corpus;
use super::corpus::spread;
use crate::error::within_limit;
use crate::model::{MAX_TOKENS, Vocabulary, cut};
use crate::opinion::Labels;
use crate::watch::Watch;
use crate::{Error, Result, memory};

const SETS: usize = 300;
const WORDS_IN_SET: usize = 10;
const MOST_WORDS: usize = 2000;
const MOST_ROWS: usize = 100_000;
/// The tables take 2.5 MB for each class.
const MOST_CLASSES: usize = 50;

pub struct ReadMe {
    labels: Labels,
    vocabulary: Vocabulary,
    sets: Vec<WordSet>,
}

struct WordSet {
    words: Vec<usize>,
    /// For each class, P(profile | class).
    profiles: Vec<Vec<f64>>,
    /// The dot products of those.
    gram: Vec<Vec<f64>>,
}

/// Of one group's texts: for each set, how many have each profile.
#[derive(Default)]
pub struct Profiles(Vec<BTreeMap<usize, f64>>);

impl WordSet {
    fn profile(&self, has: &[bool]) -> usize {
        self.words.iter().fold(0, |profile, &word| 2 * profile + usize::from(has[word]))
    }
}

fn presence(vocabulary: &Vocabulary, text: &str) -> Vec<bool> {
    let mut has = vec![false; vocabulary.size()];
    vocabulary.ids(cut(text), MAX_TOKENS).into_iter().for_each(|id| has[id as usize] = true);
    has
}

impl ReadMe {
    pub fn fit(corpus: Corpus, watch: &dyn Watch) -> Result<Self> {
        let (texts, labels, mut rows) = corpus.finish(watch)?;
        within_limit("the number of classes for ReadMe", labels.len(), MOST_CLASSES)?;
        memory::require("tabulate the profiles", labels.len() * SETS * (8 << WORDS_IN_SET))?;
        rows.sort_unstable();
        let rows: Vec<_> = spread(&rows, MOST_ROWS).collect();
        let read = || rows.iter().map(|row| watch.check().and_then(|()| texts.read(row)));
        let vocabulary = Vocabulary::of(read(), MAX_TOKENS, (rows.len() / 100).max(2), MOST_WORDS)?;

        // A word is drawn in proportion to the variance of its presence.
        let mut counts = vec![0.0; vocabulary.size()];
        for text in read() {
            counts
                .iter_mut()
                .zip(presence(&vocabulary, &text?))
                .for_each(|(count, has)| *count += f64::from(has));
        }
        let variance =
            |word: usize| counts[word + 1] * (rows.len() as f64 + 1.0 - counts[word + 1]);
        let (mut random, known) = (ChaCha8Rng::seed_from_u64(0), vocabulary.size() - 1);
        let draw = |_| {
            let words = sample_weighted(&mut random, known, variance, WORDS_IN_SET.min(known))
                .map_err(|cause| Error::malformed("vocabulary", cause))?;
            let profiles = vec![vec![0.0; 1 << words.len()]; labels.len()];
            Ok(WordSet {
                words: words.iter().map(|word| word + 1).collect(),
                profiles,
                gram: Vec::new(),
            })
        };
        let mut sets: Vec<WordSet> = (0..SETS).map(draw).collect::<Result<_>>()?;

        let mut sizes = vec![0.0; labels.len()];
        rows.iter().for_each(|row| sizes[usize::from(row.class)] += 1.0);
        for (row, text) in rows.iter().zip(read()) {
            let (has, class) = (presence(&vocabulary, &text?), usize::from(row.class));
            for set in &mut sets {
                let profile = set.profile(&has);
                set.profiles[class][profile] += 1.0 / sizes[class];
            }
        }
        for WordSet { profiles, gram, .. } in &mut sets {
            watch.check()?;
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
            *gram = profiles.iter().map(|a| profiles.iter().map(|b| dot(a, b)).collect()).collect();
        }
        Ok(Self { labels, vocabulary, sets })
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    pub fn count(&self, text: &str, Profiles(group): &mut Profiles) {
        let has = presence(&self.vocabulary, text);
        group.resize_with(SETS, BTreeMap::new);
        for (set, counts) in self.sets.iter().zip(group) {
            *counts.entry(set.profile(&has)).or_default() += 1.0;
        }
    }

    /// Each label's share of a group that has at least one text.
    pub fn estimate(&self, Profiles(group): &Profiles, watch: &dyn Watch) -> Result<Vec<f64>> {
        let mut mean = vec![0.0; self.labels.len()];
        for (set, counts) in self.sets.iter().zip(group) {
            watch.check()?;
            let rows: f64 = counts.values().sum();
            let overlap = |class: &Vec<f64>| {
                counts.iter().map(|(&profile, count)| class[profile] * count / rows).sum()
            };
            let shares =
                least_squares(&set.gram, &set.profiles.iter().map(overlap).collect::<Vec<f64>>());
            mean.iter_mut().zip(shares).for_each(|(mean, share)| *mean += share / SETS as f64);
        }
        Ok(mean)
    }
}

/// Minimises θᵀ·gram·θ / 2 − θ·overlaps over the simplex, moving share between two classes at a time.
fn least_squares(gram: &[Vec<f64>], overlaps: &[f64]) -> Vec<f64> {
    let classes = overlaps.len();
    let mut shares = vec![1.0 / classes as f64; classes];
    let mut slopes: Vec<f64> = gram
        .iter()
        .zip(overlaps)
        .map(|(row, overlap)| row.iter().sum::<f64>() / classes as f64 - overlap)
        .collect();
    for _ in 0..100 * classes {
        let by_slope = |a: &usize, b: &usize| slopes[*a].total_cmp(&slopes[*b]);
        let to = (0..classes).min_by(by_slope).unwrap_or(0);
        let from = (0..classes).filter(|&class| shares[class] > 0.0).max_by(by_slope).unwrap_or(0);
        let gap = slopes[from] - slopes[to];
        if gap < 1e-10 {
            break;
        }
        let curvature = gram[from][from] + gram[to][to] - 2.0 * gram[from][to];
        let step = (gap / curvature.max(1e-300)).min(shares[from]);
        (shares[from], shares[to]) = (shares[from] - step, shares[to] + step);
        slopes.iter_mut().zip(gram).for_each(|(slope, row)| *slope += step * (row[to] - row[from]));
    }
    shares
}
