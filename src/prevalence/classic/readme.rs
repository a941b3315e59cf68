//! Hopkins and King's ReadMe, which estimates shares without classifying any row.
//!
//! A text's profile is which of a few words it has. The shares θ solve P(profile) =
//! P(profile | class)·θ by least squares over the simplex, and are averaged over sets of words.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::index::sample_weighted;
use rand_chacha::ChaCha8Rng;

use crate::support::error::within_limit;
use crate::support::memory;
use crate::support::watch::Watch;
use crate::{Error, Result};

const SETS: usize = 300;
const WORDS_IN_SET: usize = 10;
/// The tables take 2.5 MB for each class.
const MAX_CLASSES: usize = 50;

pub struct ReadMe {
    classes: usize,
    sets: Vec<WordSet>,
}

struct WordSet {
    words: Vec<usize>,
    /// Each class's distribution over the profiles, P(profile | class).
    profiles: Vec<Vec<f64>>,
    /// The Gram matrix of those distributions, which holds their dot products.
    gram: Vec<Vec<f64>>,
}

/// The counts of one group's texts, by set of words and then by profile.
#[derive(Default)]
pub struct Profiles(Vec<BTreeMap<usize, f64>>);

impl WordSet {
    fn profile(&self, has: &[bool]) -> usize {
        self.words.iter().fold(0, |profile, &word| 2 * profile + usize::from(has[word]))
    }
}

impl ReadMe {
    /// Each call of `rows` goes through the same labeled rows. It gives each row's class, and for
    /// each of the `words` whether the row has it.
    pub fn fit<Rows: Iterator<Item = Result<(usize, Vec<bool>)>>>(
        classes: usize,
        words: usize,
        rows: impl Fn() -> Rows,
        watch: &dyn Watch,
    ) -> Result<Self> {
        within_limit("the number of classes for ReadMe", classes, MAX_CLASSES)?;
        memory::require("tabulate the profiles", classes * SETS * (8 << WORDS_IN_SET))?;
        let (mut counts, mut sizes) = (vec![0.0; words], vec![0.0; classes]);
        for row in rows() {
            let (class, has) = row?;
            sizes[class] += 1.0;
            counts.iter_mut().zip(has).for_each(|(count, has)| *count += f64::from(has));
        }

        // A word is drawn in proportion to the variance of its presence.
        let total: f64 = sizes.iter().sum();
        let variance = |word: usize| counts[word] * (total + 1.0 - counts[word]);
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let draw = |_| {
            let words = sample_weighted(&mut random, words, variance, WORDS_IN_SET.min(words))
                .map_err(|cause| Error::malformed("vocabulary", cause))?;
            let profiles = vec![vec![0.0; 1 << words.len()]; classes];
            Ok(WordSet { words: words.into_vec(), profiles, gram: Vec::new() })
        };
        let mut sets: Vec<WordSet> = (0..SETS).map(draw).collect::<Result<_>>()?;

        for row in rows() {
            let (class, has) = row?;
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
        Ok(Self { classes, sets })
    }

    /// Adds a row to a group, by whether it has each word.
    pub fn count(&self, has: &[bool], Profiles(group): &mut Profiles) {
        group.resize_with(SETS, BTreeMap::new);
        for (set, counts) in self.sets.iter().zip(group) {
            *counts.entry(set.profile(has)).or_default() += 1.0;
        }
    }

    /// Each label's share of a group that has at least one text.
    pub fn estimate(&self, Profiles(group): &Profiles, watch: &dyn Watch) -> Result<Vec<f64>> {
        let mut mean = vec![0.0; self.classes];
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
    let mut grads: Vec<f64> = gram
        .iter()
        .zip(overlaps)
        .map(|(row, overlap)| row.iter().sum::<f64>() / classes as f64 - overlap)
        .collect();
    for _ in 0..100 * classes {
        let by_grad = |a: &usize, b: &usize| grads[*a].total_cmp(&grads[*b]);
        let to = (0..classes).min_by(by_grad).unwrap_or(0);
        let from = (0..classes).filter(|&class| shares[class] > 0.0).max_by(by_grad).unwrap_or(0);
        let gap = grads[from] - grads[to];
        if gap < 1e-10 {
            break;
        }
        let curvature = gram[from][from] + gram[to][to] - 2.0 * gram[from][to];
        let step = (gap / curvature.max(1e-300)).min(shares[from]);
        (shares[from], shares[to]) = (shares[from] - step, shares[to] + step);
        grads.iter_mut().zip(gram).for_each(|(grad, row)| *grad += step * (row[to] - row[from]));
    }
    shares
}
