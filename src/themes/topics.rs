//! What a table is about: clusters of its clauses, each named by the words that set it apart.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::clusters::{Clusters, best_clusters};
use super::reading::{self, praise};
use super::vectors::{add_scaled, unit};
use super::{Weights, spans};
use crate::engine::{Parts, Runtime, Scorer};
use crate::kernels::rows;
use crate::model::{cut, is_unspaced};
use crate::support::watch::Watch;
use crate::{Error, Result};

const MAX_TEXTS: usize = 3000;
/// Of those, no more are read than have this many clauses. A long text gives only its first few.
const MAX_CLAUSES: usize = 8000;
const CLAUSES_PER_TEXT: usize = 12;
/// A text of up to this many bytes is about one thing, and is not split.
const SHORT_BYTES: usize = 200;

const MAX_TOPICS: usize = 100;
/// Where the user gives no number, the one of these with the best silhouette is taken.
const USUAL_TOPICS: [usize; 9] = [2, 3, 4, 5, 6, 8, 10, 12, 15];

const KEYWORDS: usize = 8;
const WORDS_IN_NAME: usize = 4;
const EXAMPLES: usize = 3;

pub struct Topic {
    pub name: String,
    pub keywords: Vec<String>,
    pub share: f64,
    pub examples: Vec<String>,
}

/// The distinct texts that have the lowest hashes, each with its number of rows. So the same rows give the
/// same sample, in any order.
pub struct TopicSample {
    texts: BTreeMap<(u32, String), u64>,
    wanted: Option<usize>,
}

struct Clause {
    /// The place of its text in the sample.
    owner: usize,
    text: String,
    vector: Vec<f32>,
    praise: f32,
}

impl TopicSample {
    pub fn new(wanted: Option<i32>) -> Result<Self> {
        if let Some(n) = wanted.filter(|&n| !(1..=MAX_TOPICS as i32).contains(&n)) {
            return Err(Error::invalid("n", format!("from 1 to {MAX_TOPICS}"), n));
        }
        Ok(Self { texts: BTreeMap::new(), wanted: wanted.map(|n| n as usize) })
    }

    pub fn add(&mut self, text: &str) {
        let text = cut(text);
        // A checksum is linear, so it is mixed before texts that differ little are ordered by it.
        let hash = crc32fast::hash(text.as_bytes()).wrapping_mul(0x9e37_79b9);
        let is_full = self.texts.len() == MAX_TEXTS;
        if text.is_empty() || is_full && self.texts.last_key_value().is_some_and(|it| it.0.0 < hash)
        {
            return;
        }
        *self.texts.entry((hash, text.to_owned())).or_default() += 1;
        if self.texts.len() > MAX_TEXTS {
            self.texts.pop_last();
        }
    }

    /// Gives the topics, the largest first. `scorer` and `weights` are those of a model of themes.
    pub fn topics(
        &self,
        scorer: &Scorer,
        weights: &Weights,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Topic>> {
        let texts = Vec::from_iter(self.texts.keys().map(|it| it.1.as_str()));
        let mut clauses = Vec::new();
        for (batch, texts) in texts.chunks(64).enumerate() {
            let read = scorer.with_parts(texts, runtime, watch, |parts, texts| {
                texts.par_iter().map(|text| clauses_of(text, parts, &weights.centre)).collect()
            })?;
            for (owner, own) in (64 * batch..).zip(read) {
                clauses.extend(own.into_iter().map(|clause| Clause { owner, ..clause }));
            }
            if clauses.len() >= MAX_CLAUSES {
                break;
            }
        }
        if clauses.is_empty() {
            return Ok(Vec::new());
        }
        let (points, width) = (without_sentiment(&clauses), weights.centre.len());
        let counts = self.wanted.map_or(USUAL_TOPICS.to_vec(), |n| vec![n]);
        let clusters = runtime.run(watch, |stop| best_clusters(&points, width, &counts, stop))?;

        // Each row counts once, shared among its clauses.
        let (rows, mut weights) = (Vec::from_iter(self.texts.values()), Vec::new());
        for own in clauses.chunk_by(|a, b| a.owner == b.owner) {
            weights.extend(own.iter().map(|it| *rows[it.owner] as f64 / own.len() as f64));
        }
        let (total, mut topics) = (weights.iter().sum::<f64>(), Vec::<Topic>::new());
        for (cluster, keywords) in keywords(&clauses, &clusters).into_iter().enumerate() {
            let mut members =
                Vec::from_iter((0..clauses.len()).filter(|&it| clusters.members[it].0 == cluster));
            members.sort_by(|&a, &b| clusters.members[b].1.total_cmp(&clusters.members[a].1));
            let share = members.iter().map(|&it| weights[it]).sum::<f64>() / total;
            let mut seen = BTreeSet::new();
            let quotes = members
                .iter()
                .filter_map(|&it| spans::verbatim(texts[clauses[it].owner], &clauses[it].text));
            let examples = quotes
                .filter(|it| seen.insert(it.to_lowercase()))
                .take(EXAMPLES)
                .map(str::to_owned);
            let name = if keywords.is_empty() {
                "other".to_owned()
            } else {
                keywords[..keywords.len().min(WORDS_IN_NAME)].join(", ")
            };
            match topics.iter_mut().find(|topic| topic.name == name) {
                Some(namesake) => namesake.share += share,
                None if share > 0.0 => {
                    topics.push(Topic { name, keywords, share, examples: examples.collect() })
                }
                None => {}
            }
        }
        topics.sort_by(|a, b| b.share.total_cmp(&a.share));
        Ok(topics)
    }
}

fn clauses_of(text: &str, parts: &Parts, centre: &[f32]) -> Result<Vec<Clause>> {
    let mut texts = if text.len() <= SHORT_BYTES { vec![text] } else { spans::clauses(text) };
    texts.truncate(CLAUSES_PER_TEXT);
    let each = texts.iter().zip(parts.by_network(&texts)?).filter_map(|(text, read)| {
        let (vector, stars) = read?;
        Some(Clause {
            owner: 0,
            text: (*text).to_owned(),
            vector: reading::centred(vector, centre),
            praise: praise(&stars),
        })
    });
    Ok(each.collect())
}

/// Gives the clauses' directions from their mean, end to end. The direction in which praise grows is left
/// out, or the first two topics would be the good and the bad.
fn without_sentiment(clauses: &[Clause]) -> Vec<f32> {
    let (share, width) = ((clauses.len() as f32).recip(), clauses[0].vector.len());
    let mean_praise = share * clauses.iter().map(|it| it.praise).sum::<f32>();
    let (mut mean, mut sentiment) = (vec![0.0; width], vec![0.0; width]);
    for clause in clauses {
        add_scaled(&mut mean, share, &clause.vector);
        add_scaled(&mut sentiment, clause.praise - mean_praise, &clause.vector);
    }
    // Where hardly any clause praises, that direction is one of topic.
    let is_mixed = |side: f32| {
        10 * clauses.iter().filter(|it| side * it.praise > 2.0).count() >= clauses.len()
    };
    let sentiment =
        if is_mixed(1.0) && is_mixed(-1.0) { unit(sentiment) } else { vec![0.0; width] };
    let point = |clause: &Clause| {
        let mut point = clause.vector.clone();
        add_scaled(&mut point, -1.0, &mean);
        let along = rows::dot(&point, &sentiment);
        add_scaled(&mut point, -along, &sentiment);
        unit(point)
    };
    clauses.iter().flat_map(point).collect()
}

/// Ranks each cluster's words by their part in the divergence of its words from the whole sample's. Words
/// that every cluster has then need no list, in any language.
fn keywords(clauses: &[Clause], clusters: &Clusters) -> Vec<Vec<String>> {
    let (mut counts, mut sizes) = (BTreeMap::<String, Vec<f32>>::new(), vec![0.0; clusters.count]);
    for (clause, &(cluster, ..)) in clauses.iter().zip(&clusters.members) {
        sizes[cluster] += 1.0;
        for word in words(&clause.text) {
            counts.entry(word).or_insert_with(|| vec![0.0; clusters.count])[cluster] += 1.0;
        }
    }
    let of_cluster = |cluster: usize| {
        let score = |counts: &[f32]| {
            let (own, all) = (
                counts[cluster] / sizes[cluster],
                counts.iter().sum::<f32>() / clauses.len() as f32,
            );
            if sizes[cluster] == clauses.len() as f32 { own } else { own * (own / all).ln() }
        };
        let mut ranked =
            Vec::from_iter(counts.iter().map(|it| (score(it.1), it.0)).filter(|it| it.0 > 0.0));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().take(KEYWORDS).map(|it| it.1.clone()).collect()
    };
    (0..clusters.count).map(of_cluster).collect()
}

/// Gives a clause's distinct words, and the pairs of characters of a script that has no spaces.
fn words(text: &str) -> BTreeSet<String> {
    const MAX_BYTES: usize = 40;
    /// These tell clusters apart by the way that their clauses are built, and name nothing.
    const SMALL_WORDS: &str = "about all also and any are because been but can could did does don't for from \
        get got had has have her here his how i'm i've into isn't it's its just not our out she should some \
        than that the their them then there these they this too very was were what when where which who why \
        will with would you your";
    let (text, mut words) = (text.to_lowercase().replace('’', "'"), BTreeSet::new());
    for run in
        text.split(|it: char| !it.is_alphanumeric() && it != '\'').map(|it| it.trim_matches('\''))
    {
        let letters = Vec::from_iter(run.chars());
        if letters.iter().any(|&it| is_unspaced(it)) {
            words.extend(letters.windows(2).map(String::from_iter));
        } else if letters.len() > 2
            && run.len() <= MAX_BYTES
            && !SMALL_WORDS.split(' ').any(|it| it == run)
        {
            words.insert(run.to_owned());
        }
    }
    words
}
