//! From a text's clauses and some themes to an opinion of each theme, or to a choice among them.
//!
//! A theme's opinion depends on the text alone: neither on its batch, nor on the other themes.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::probe::{EntryNames, Probe};
use super::reading::{self, Clause, SURE_LOG_ODDS, Text, praise};
use super::vectors::{logistic, softmax, unit};
use super::weights::{Logits, TONE_FEATURES, Term};
use super::{Themes, Weights, spans};
use crate::engine::{Parts, Runtime, Scorer};
use crate::kernels::{Kernel, rows};
use crate::model::{self, Activation, Manifest, Signals, Store, VacuityScale};
use crate::opinion::Dirichlet;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// The matches of tokens are remembered until they take this much memory.
const MAX_REMEMBERED_BYTES: usize = 16 << 20;

/// A token's best cosine with one of a theme's words, and its cosine with their centre.
type TokenMatch = [f32; 2];

pub struct Matcher {
    pub(super) weights: Arc<Weights>,
    names: Arc<EntryNames>,
    encodes_clauses: bool,
    classes: usize,
    scale: VacuityScale,
    probes: Vec<Probe>,
    /// For each theme, its place among those that the model was trained on.
    places: Vec<Option<usize>>,
    /// For each token that was met, its match with each theme.
    tokens: Vec<OnceLock<Box<[TokenMatch]>>>,
    remembered_bytes: AtomicUsize,
}

/// What a text says of one theme.
#[derive(Clone)]
pub struct Verdict {
    pub dirichlet: Dirichlet,
    pub quote: Option<String>,
}

/// What the shared head makes of a text, which is all that training needs of it.
pub(super) struct Shared {
    pub logits: Vec<Logits>,
    pub features: Vec<f32>,
    pub signals: Signals,
}

impl Matcher {
    /// `scorer` has the reader of `manifest`, which is that of a model of themes. If there is a matcher
    /// for other themes of the same model, `sibling` spares reading its `files` again.
    pub fn new(
        (manifest, files): (&Manifest, &dyn Store),
        themes: &Themes,
        sibling: Option<&Self>,
        scorer: &Scorer,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let weights = match sibling {
            Some(sibling) => Arc::clone(&sibling.weights),
            None => Arc::new(Weights::read(manifest, files)?),
        };
        let malformed = || Error::malformed("model of themes", "its files do not agree");
        let (task, scale) =
            manifest.themes.as_ref().zip(manifest.vacuity_scale.clone()).ok_or_else(malformed)?;
        let prepare = |parts: &Parts, _: &[&str]| {
            if parts.token_vectors.width() != weights.centre.len() {
                return Err(malformed());
            }
            let names = match sibling {
                Some(sibling) => Arc::clone(&sibling.names),
                None => Arc::new(EntryNames::new(parts, &weights)?),
            };
            let probes = themes.iter().map(|theme| Probe::new(theme, &names, &weights, parts));
            Ok(vec![(probes.collect::<Result<Vec<_>>>()?, names, parts.token_vectors.count())])
        };
        let (probes, names, tokens) = scorer.with_parts(&[""], runtime, watch, prepare)?.remove(0);
        Ok(Self {
            weights,
            names,
            encodes_clauses: task.encodes_clauses,
            classes: manifest.labels.len(),
            scale,
            probes,
            places: themes.iter().map(|theme| task.place_of(&theme.name)).collect(),
            tokens: (0..tokens).map(|_| OnceLock::new()).collect(),
            remembered_bytes: AtomicUsize::new(0),
        })
    }

    fn read<T: Send>(
        &self,
        texts: &[&str],
        (scorer, runtime, watch): (&Scorer, &Runtime, &dyn Watch),
        finish: impl Fn(&Text, &Parts) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let centre = self.encodes_clauses.then_some(&self.weights.centre[..]);
        scorer.with_parts(texts, runtime, watch, |parts, texts| {
            reading::read(parts, texts, centre, |text| finish(text, parts))
        })
    }

    /// Gives each text's verdict on each theme.
    pub fn verdicts(
        &self,
        texts: &[&str],
        scorer: &Scorer,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Vec<Verdict>>> {
        let mut all =
            self.read(texts, (scorer, runtime, watch), |text, parts| self.judge(text, parts))?;
        for (verdicts, body) in all.iter_mut().zip(texts) {
            let body = model::cut(body);
            for quote in verdicts.iter_mut().flat_map(|it| &mut it.quote) {
                if !body.contains(&**quote) {
                    *quote = spans::verbatim(body, quote).unwrap_or(body).to_owned();
                }
            }
        }
        Ok(all)
    }

    /// Takes the themes as labels, and gives each text's opinion of which is its own.
    pub fn choices(
        &self,
        texts: &[&str],
        scorer: &Scorer,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Dirichlet>> {
        self.read(texts, (scorer, runtime, watch), |text, parts| self.choose(text, parts))
    }

    /// Gives `None` for a blank text.
    pub(super) fn shared(
        &self,
        texts: &[&str],
        scorer: &Scorer,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<Shared>>> {
        self.read(texts, (scorer, runtime, watch), |text, parts| {
            Ok(text.signals.clone().map(|signals| Shared {
                logits: self.logits(text, &self.scores(text, parts), &signals),
                features: text.features(self.weights.centre.len()),
                signals,
            }))
        })
    }

    fn matches_of(&self, token: u32, parts: &Parts) -> Cow<'_, [TokenMatch]> {
        let remembered = &self.tokens[token as usize];
        if let Some(matches) = remembered.get() {
            return Cow::Borrowed(matches);
        }
        let matches = Kernel::best().vectorised(
            #[inline(always)]
            || {
                let (vector, mut matches) = (unit(parts.token_vectors.sum(&[token])), Vec::new());
                for probe in &self.probes {
                    let mut best = -1f32;
                    for word in &probe.words {
                        best = best.max(rows::dot(word, &vector));
                    }
                    matches.push([best, rows::dot(&probe.by_tokens, &vector)]);
                }
                matches
            },
        );
        let bytes = self.remembered_bytes.fetch_add(size_of_val(&matches[..]), Ordering::Relaxed);
        if bytes > MAX_REMEMBERED_BYTES {
            return Cow::Owned(matches);
        }
        Cow::Borrowed(remembered.get_or_init(|| matches.into()))
    }

    /// Gives, theme by theme, the score of each clause as a mention.
    fn scores(&self, text: &Text, parts: &Parts) -> Vec<f32> {
        let clauses = text.clauses.len();
        let mut scores = vec![0.0; self.probes.len() * clauses];
        let mut best = vec![[0f32; 2]; self.probes.len()];
        for (place, clause) in text.clauses.iter().enumerate() {
            best.fill([0.0; 2]);
            for &token in &clause.tokens {
                let own = self.matches_of(token, parts);
                let pairs = best.as_flattened_mut().iter_mut().zip(own.as_flattened());
                pairs.for_each(|(best, &own)| *best = rows::larger(*best, own));
            }
            Kernel::best().vectorised(
                #[inline(always)]
                || {
                    let [a, b, c, d] = self.weights.matches;
                    for (theme, (probe, best)) in self.probes.iter().zip(&best).enumerate() {
                        let mut score = a * best[0] + b * best[1];
                        score += c * rows::dot(&clause.by_tokens, &probe.by_tokens);
                        if !clause.by_encoder.is_empty() {
                            score += d * rows::dot(&clause.by_encoder, &probe.by_encoder);
                        }
                        scores[theme * clauses + place] = score;
                    }
                },
            );
        }
        scores
    }

    /// Applies the shared head. Each clause counts toward a theme's tone as much as it is its mention.
    fn logits(&self, text: &Text, scores: &[f32], signals: &Signals) -> Vec<Logits> {
        let count = text.clauses.len();
        let tones = Vec::from_iter(text.clauses.iter().map(|it| it.praise.map(tone)));
        let blames =
            Vec::from_iter(text.clauses.iter().map(|it| it.praise.map(|it| (-it / 2.0).exp())));
        let mean = tones.iter().map(|it| it[1]).sum::<f32>() / count as f32;
        let (whole, mut shares) = (tone(praise(signals)), Vec::new());
        let bias = self.weights.bias + self.weights.per_log_clause * (count as f32).ln();
        let of_theme = |scores: &[f32]| {
            scores.clone_into(&mut shares);
            let mention = softmax(&mut shares) + bias;
            let mut features = [0.0; TONE_FEATURES];
            features[..3].copy_from_slice(&[1.0, whole, mean]);
            for (reader, sums) in features[3..].as_chunks_mut::<5>().0.iter_mut().enumerate() {
                for (place, share) in shares.iter().enumerate() {
                    let [own, before, after] =
                        [place, place.saturating_sub(1), (place + 1).min(count - 1)]
                            .map(|it| tones[it][reader]);
                    let values = [own, before, after, own.abs(), blames[place][reader]];
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += share * value);
                }
                sums[4] = sums[4].ln();
            }
            let [blame, neither, praise] =
                self.weights.tone.each_ref().map(|it| rows::dot(it, &features));
            [mention, blame, neither, praise]
        };
        scores.chunks_exact(count).map(of_theme).collect()
    }

    fn judge(&self, text: &Text, parts: &Parts) -> Result<Vec<Verdict>> {
        let Some(mut signals) = text.signals.clone() else {
            let blank =
                Verdict { dirichlet: Dirichlet::new(vec![1.0; self.classes])?, quote: None };
            return Ok(vec![blank; self.probes.len()]);
        };
        let scores = self.scores(text, parts);
        let mut logits = self.logits(text, &scores, &signals);
        if let Some(learned) = &self.weights.learned {
            let mut features = text.features(self.weights.centre.len());
            signals.distance = centre(&mut features, &learned.mean);
            for (logits, place) in logits.iter_mut().zip(&self.places) {
                *logits =
                    place.map_or(*logits, |it| adapted(*logits, &learned.terms[it], &features));
            }
        }
        let vacuity = self.scale.vacuity_log_odds(&signals, Activation::Exp);
        let verdict = |(logits, scores): (Logits, &[f32])| {
            let dirichlet = opinion_of(logits, self.classes, vacuity)?;
            // Of the clauses that mention the theme, the quote is one that bears the label out.
            let lean = match (self.classes, dirichlet.winner()) {
                (_, 0) => return Ok(Verdict { dirichlet, quote: None }),
                (4, 1) => -1.0,
                (4, 3) => 1.0,
                _ => 0.0,
            };
            let worth = |(clause, score): &(&Clause, &f32)| {
                *score + lean * tone(clause.praise.iter().sum())
            };
            let best = text.clauses.iter().zip(scores).max_by(|a, b| worth(a).total_cmp(&worth(b)));
            Ok(Verdict { dirichlet, quote: best.map(|it| it.0.text.to_owned()) })
        };
        logits.into_iter().zip(scores.chunks_exact(text.clauses.len())).map(verdict).collect()
    }

    fn choose(&self, text: &Text, parts: &Parts) -> Result<Dirichlet> {
        /// A label whose valence is the text's is this much more like it, whatever the words.
        const AGREEMENT: f32 = 0.5;
        let Some(signals) = &text.signals else {
            return Dirichlet::new(vec![1.0; self.probes.len()]);
        };
        let (width, choice) = (self.weights.centre.len(), &self.weights.choice);
        let (features, valence) = (text.features(width), tone(praise(signals)));
        let [by_tokens, by_encoder] = [0, width].map(|it| unit(features[it..][..width].to_vec()));
        let (mut scores, mut likeness) = (self.scores(text, parts), f32::MIN);
        let logit = |(probe, scores): (&Probe, &mut [f32])| {
            let cosines =
                [rows::dot(&by_encoder, &probe.name), rows::dot(&by_tokens, &probe.by_tokens)];
            let agreement = AGREEMENT * (valence * probe.valence).max(0.0);
            likeness = likeness.max(cosines[0] + cosines[1] + agreement);
            let features =
                [cosines[0], cosines[1], softmax(scores), (valence - probe.valence).powi(2)];
            rows::dot(&choice.weights, &features)
        };
        let each = self.probes.iter().zip(scores.chunks_exact_mut(text.clauses.len()));
        let mut logits = Vec::from_iter(each.map(logit));
        softmax(&mut logits);
        with_vacuity(logits, (choice.slope * (choice.alarm - likeness)).into())
    }
}

/// Takes log-odds of praise to a number from −1 to 1.
fn tone(log_odds: f32) -> f32 {
    (log_odds / SURE_LOG_ODDS).tanh()
}

/// Subtracts the training rows' mean from a text's features, and gives the text's distance from them.
pub(super) fn centre(features: &mut [f32], mean: &[f32]) -> f64 {
    let lengths = (rows::dot(features, features) * rows::dot(mean, mean)).sqrt();
    let cosine = rows::dot(features, mean) / lengths.max(1e-9);
    features.iter_mut().zip(mean).for_each(|(feature, mean)| *feature -= mean);
    (-cosine).into()
}

pub(super) fn adapted(shared: Logits, terms: &[Term; 4], features: &[f32]) -> Logits {
    std::array::from_fn(|i| {
        terms[i].slope * shared[i] + terms[i].bias + rows::dot(&terms[i].weights, features)
    })
}

pub(super) fn opinion_of(
    logits: Logits,
    classes: usize,
    vacuity_log_odds: f64,
) -> Result<Dirichlet> {
    let [mention, mut tones @ ..] = logits;
    let (mut probabilities, mention) = (vec![logistic(-mention)], logistic(mention));
    if classes == 2 {
        probabilities.push(mention);
    } else {
        softmax(&mut tones);
        probabilities.extend(tones.map(|it| it * mention));
    }
    with_vacuity(probabilities, vacuity_log_odds)
}

fn with_vacuity(mut probabilities: Vec<f32>, log_odds: f64) -> Result<Dirichlet> {
    /// Within this bound, strengths in f32 keep the probabilities.
    const MAX_LOG_ODDS: f64 = 8.0;
    let evidence =
        probabilities.len() as f32 * (-log_odds).clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS).exp() as f32;
    probabilities.iter_mut().for_each(|it| *it = 1.0 + evidence * *it);
    Dirichlet::new(probabilities)
}
