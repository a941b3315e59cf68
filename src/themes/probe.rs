//! A theme as the vectors that a clause is matched with.
//!
//! A name alone says little: "staff" is not near "rude". So a theme borrows the words of the lexicon's
//! entries whose names are like its own.

use super::Theme;
use super::reading::{SURE_LOG_ODDS, centred, praise};
use super::vectors::{add_scaled, unit};
use super::weights::Weights;
use crate::Result;
use crate::engine::Parts;
use crate::kernels::rows;

/// An entry starts to count where its name's cosine with a phrase is the first of these, and counts in
/// full from the second.
const LIKENESS: [f32; 2] = [0.5, 0.85];

/// In a theme's centre, the mean borrowed word weighs this many times its own phrases.
const BORROWED_WEIGHT: f32 = 2.0;

const SMALL_WORDS: [&str; 11] =
    ["a", "an", "and", "for", "in", "of", "on", "or", "the", "to", "with"];

pub struct Probe {
    /// The token vectors of its phrases and of the borrowed words. Each is as long as it counts.
    pub words: Vec<Vec<f32>>,
    /// The centre of those, and that of the encoder's vectors of the same.
    pub by_tokens: Vec<f32>,
    pub by_encoder: Vec<f32>,
    /// The encoder's vector of the name and the description alone.
    pub name: Vec<f32>,
    /// From −1 if the name itself blames, as "complaint" does, to 1 if it praises.
    pub valence: f32,
}

fn encoded(parts: &Parts, phrases: &[&str]) -> Result<Vec<Vec<f32>>> {
    let blank = || vec![0.0; parts.token_vectors.width()];
    let found = parts.by_network(phrases)?.into_iter();
    Ok(found.map(|it| it.map_or_else(blank, |(vector, _)| unit(vector))).collect())
}

fn looked_up(parts: &Parts, phrase: &str) -> Result<Vec<f32>> {
    let words = Vec::from_iter(phrase.split_whitespace().filter(|it| !SMALL_WORDS.contains(it)));
    Ok(unit(parts.token_vectors.sum(&parts.tokens(&words.join(" "))?)))
}

/// The direction of the mean of `own`, plus that of `borrowed` with their weights.
fn centre_of(own: &[Vec<f32>], borrowed: &[Vec<f32>], weights: &[f32], width: usize) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    own.iter().for_each(|it| add_scaled(&mut sum, (own.len() as f32).recip(), it));
    for (vector, weight) in borrowed.iter().zip(weights) {
        add_scaled(&mut sum, BORROWED_WEIGHT * weight / borrowed.len() as f32, vector);
    }
    unit(sum)
}

/// The encoder's vector of each name in the lexicon, with the number of its entry.
pub struct EntryNames(Vec<(Vec<f32>, usize)>);

impl EntryNames {
    pub fn new(parts: &Parts, weights: &Weights) -> Result<Self> {
        let entries = weights.lexicon.iter().zip(0..);
        let (names, numbers): (Vec<&str>, Vec<usize>) =
            entries.flat_map(|(it, n)| it.names.iter().map(move |name| (name.as_str(), n))).unzip();
        Ok(Self(encoded(parts, &names)?.into_iter().zip(numbers).collect()))
    }

    /// Says how much each entry counts for a theme that has these phrases.
    fn weights_for(&self, phrases: &[Vec<f32>], entries: usize) -> Vec<f32> {
        let (mut weights, [least, most]) = (vec![0.0f32; entries], LIKENESS);
        for phrase in phrases {
            let cosines = self.0.iter().map(|(name, entry)| (rows::dot(phrase, name), *entry));
            if let Some((cosine, entry)) = cosines.max_by(|a, b| a.0.total_cmp(&b.0)) {
                weights[entry] = weights[entry].max(((cosine - least) / (most - least)).min(1.0));
            }
        }
        weights
    }
}

impl Probe {
    pub fn new(theme: &Theme, names: &EntryNames, model: &Weights, parts: &Parts) -> Result<Self> {
        let (whole, phrases, width) = (theme.whole(), theme.phrases(), parts.token_vectors.width());
        let phrases = Vec::from_iter(phrases.iter().map(String::as_str));
        let own = encoded(parts, &[&[whole.as_str()], &phrases[..]].concat())?;
        let entries = model.lexicon.iter().zip(names.weights_for(&own, model.lexicon.len()));
        let (borrowed, weights): (Vec<&str>, Vec<f32>) = (entries.filter(|it| it.1 > 0.0))
            .flat_map(|(entry, weight)| entry.words.iter().map(move |it| (it.as_str(), weight)))
            .unzip();

        // A word is shorter than a clause, and so has less of what all clauses have. That part is removed.
        let mut by_encoder = centre_of(&own, &encoded(parts, &borrowed)?, &weights, width);
        let common = unit(model.centre.clone());
        let along = rows::dot(&by_encoder, &common);
        add_scaled(&mut by_encoder, -along, &common);

        let look_up =
            |all: &[&str]| all.iter().map(|it| looked_up(parts, it)).collect::<Result<Vec<_>>>();
        let (own_words, mut words) = (look_up(&phrases)?, look_up(&borrowed)?);
        let by_tokens = centre_of(&own_words, &words, &weights, width);
        words.iter_mut().zip(weights).for_each(|(word, weight)| rows::scale(word, weight));
        words.extend(own_words);

        let by_network = parts.by_network(&[&whole])?.pop().flatten().map(|it| it.1);
        let stars = parts.by_first_reader(&whole).or(by_network);
        Ok(Self {
            words,
            by_tokens,
            by_encoder: unit(by_encoder),
            name: centred(own[0].clone(), &model.centre),
            valence: (stars.as_ref().map_or(0.0, praise) / SURE_LOG_ODDS).tanh(),
        })
    }
}
