//! Chooses the rows that are most worth labeling, from a stream of any length (Hu and Khan 2021).
//!
//! A row of high dissonance lies on a boundary that the model knows, and a row of high vacuity where it
//! knows nothing. Most suggestions are of the first kind, since many of the second are no use to anyone.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::{cut, is_unspaced};
use crate::opinion::Opinion;
use crate::support::error::within_limit;
use crate::support::memory;
use crate::support::watch::Watch;
use crate::train::MAX_ROWS;
use crate::{Error, Result};

const MAX_SUGGESTIONS: usize = 2000;

/// At most one suggestion in this many is unfamiliar, unless there are too few others.
const ONE_UNFAMILIAR_IN: usize = 5;

/// A pool keeps this many candidates for each suggestion, so that they can be spread over the labels.
const CANDIDATES_EACH: usize = 3;

/// Two texts are alike if about this share of their words is common to both.
const ALIKE: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Conflict,
    Unfamiliar,
}

pub struct Suggestion {
    pub key: Option<String>,
    pub text: String,
    pub opinion: Opinion,
    pub reason: Reason,
    worth: f64,
    words: MinHash,
}

pub struct Suggester {
    wanted: usize,
    labeled: HashSet<u64>,
    conflicts: Pool,
    unfamiliar: Pool,
}

#[derive(Default)]
struct Pool {
    rows: Vec<Suggestion>,
    /// Once the pool has been full, a row of less worth than this cannot join it.
    least_worth: f64,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The least hash of a text's words under each of 64 hash functions, cut to a byte. Two texts agree in
/// about as many of them as they share of their words (Broder 1997). Digits do not count.
struct MinHash([u8; 64]);

impl MinHash {
    fn of(text: &str) -> Self {
        let text = text.to_lowercase();
        let words = text
            .split(|it: char| !it.is_alphabetic() || is_unspaced(it))
            .filter(|word| !word.is_empty());
        let symbols =
            text.chars().filter(|&it| is_unspaced(it) || !it.is_ascii() && !it.is_alphanumeric());
        let mut least = [u64::MAX; 64];
        for token in words.map(hash).chain(symbols.map(hash)) {
            least
                .iter_mut()
                .zip(0..)
                .for_each(|(least, seed): (_, u8)| *least = hash((seed, token)).min(*least));
        }
        Self(least.map(|hash| hash as u8))
    }

    fn is_like(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).filter(|(a, b)| a == b).count() as f64
            >= ALIKE * self.0.len() as f64
    }
}

/// Appends each row that is unlike all those in `chosen`, until there are `most`.
fn choose(
    chosen: &mut Vec<Suggestion>,
    rows: &mut impl Iterator<Item = Suggestion>,
    most: usize,
    watch: &dyn Watch,
) -> Result<()> {
    while chosen.len() < most
        && let Some(row) = rows.next()
    {
        watch.check()?;
        if !chosen.iter().any(|known| known.words.is_like(&row.words)) {
            chosen.push(row);
        }
    }
    Ok(())
}

impl Pool {
    /// Keeps the best `most` rows of which no two are alike, the best first.
    fn trim(&mut self, most: usize, watch: &dyn Watch) -> Result<()> {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by(|a, b| {
            b.worth.total_cmp(&a.worth).then_with(|| (&a.text, &a.key).cmp(&(&b.text, &b.key)))
        });
        choose(&mut self.rows, &mut rows.into_iter(), most, watch)?;
        self.least_worth = self.rows.get(most - 1).map_or(0.0, |last| last.worth);
        Ok(())
    }
}

/// The two likeliest classes, the lower first.
fn rivals(opinion: &Opinion) -> [usize; 2] {
    let (alpha, winner) = (opinion.dirichlet().alpha(), opinion.dirichlet().winner());
    let others = (0..alpha.len()).filter(|&class| class != winner);
    let second = others.max_by(|&a, &b| alpha[a].total_cmp(&alpha[b])).unwrap_or(winner);
    [winner.min(second), winner.max(second)]
}

impl Suggester {
    pub fn new(wanted: i32) -> Result<Self> {
        let refused = || Error::invalid("n", format!("from 0 to {MAX_SUGGESTIONS}"), wanted);
        let wanted =
            usize::try_from(wanted).ok().filter(|&it| it <= MAX_SUGGESTIONS).ok_or_else(refused)?;
        Ok(Self {
            wanted,
            labeled: HashSet::new(),
            conflicts: Pool::default(),
            unfamiliar: Pool::default(),
        })
    }

    /// Notes a text that has a label already, and so is never suggested.
    pub fn exclude(&mut self, text: &str) -> Result<()> {
        within_limit("the number of labeled rows", self.labeled.len() + 1, MAX_ROWS)?;
        if self.labeled.len() == self.labeled.capacity() {
            memory::require("list the labeled rows", 32 * self.labeled.len())?;
        }
        self.labeled.insert(hash(cut(text)));
        Ok(())
    }

    /// Whether a text is worth scoring at all.
    pub fn considers(&self, text: &str) -> bool {
        self.wanted > 0 && !cut(text).is_empty() && !self.labeled.contains(&hash(cut(text)))
    }

    pub fn add(
        &mut self,
        key: Option<String>,
        text: String,
        opinion: Opinion,
        watch: &dyn Watch,
    ) -> Result<()> {
        // The dissonance between the two likeliest labels. With many labels, the whole of it is also high
        // where the evidence is thinly spread. A softmax model has this much too.
        let evidence = Vec::from_iter(opinion.dirichlet().evidence());
        let [a, b] = rivals(&opinion).map(|class| evidence[class]);
        let (pool, reason, worth) = match opinion.is_ood() && opinion.evidence().is_some() {
            true => (&mut self.unfamiliar, Reason::Unfamiliar, opinion.ood_score()),
            false => (
                &mut self.conflicts,
                Reason::Conflict,
                1.0 - (a - b).abs() / evidence.iter().sum::<f64>().max(1e-30),
            ),
        };
        let most = CANDIDATES_EACH * self.wanted;
        if worth >= pool.least_worth {
            pool.rows.push(Suggestion {
                words: MinHash::of(&text),
                key,
                text,
                opinion,
                reason,
                worth,
            });
        }
        if pool.rows.len() >= most + most.clamp(64, 1024) {
            memory::require(
                "hold the candidates",
                pool.rows.iter().map(|row| row.text.len()).sum(),
            )?;
            pool.trim(most, watch)?;
        }
        Ok(())
    }

    /// Gives the suggestions, the conflicts first.
    pub fn finish(mut self, watch: &dyn Watch) -> Result<Vec<Suggestion>> {
        let most = CANDIDATES_EACH * self.wanted.max(1);
        self.conflicts.trim(most, watch)?;
        self.unfamiliar.trim(most, watch)?;
        // Each pair of labels gives its best row before any gives its second.
        let mut seen: HashMap<[usize; 2], usize> = HashMap::new();
        let mut turn = |row: &Suggestion| {
            *seen.entry(rivals(&row.opinion)).and_modify(|it| *it += 1).or_insert(0)
        };
        let mut conflicts =
            Vec::from_iter(self.conflicts.rows.into_iter().map(|row| (turn(&row), row)));
        conflicts.sort_by_key(|(turn, _)| *turn);
        let (conflicts, unfamiliar) =
            (&mut conflicts.into_iter().map(|it| it.1), &mut self.unfamiliar.rows.into_iter());

        let mut chosen = Vec::new();
        choose(&mut chosen, unfamiliar, self.wanted / ONE_UNFAMILIAR_IN, watch)?;
        choose(&mut chosen, conflicts, self.wanted, watch)?;
        choose(&mut chosen, unfamiliar, self.wanted, watch)?;
        chosen.sort_by_key(|row| row.reason == Reason::Unfamiliar);
        Ok(chosen)
    }
}
