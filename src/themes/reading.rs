//! All that is found in a text before any theme is asked about. It is the costly part, and is done once.

use rayon::prelude::*;

use super::spans;
use super::vectors::{add_scaled, unit};
use crate::Result;
use crate::engine::Parts;
use crate::kernels::Kernel;
use crate::model::Signals;

/// The encoder is given the clauses of about this many bytes at once, which bounds their vectors' memory.
const BYTES_AT_ONCE: usize = 32 << 10;

/// Log-odds of this size are as good as certain.
pub const SURE_LOG_ODDS: f32 = 3.0;

pub struct Clause<'a> {
    pub text: &'a str,
    pub tokens: Vec<u32>,
    /// The direction of the sum of its tokens' vectors.
    pub by_tokens: Vec<f32>,
    /// The direction of the encoder's vector from the centre. It is empty if the encoder was not asked.
    pub by_encoder: Vec<f32>,
    /// The log-odds of praise, by the first reader and by the encoder. Each is 0 without that reader.
    pub praise: [f32; 2],
}

/// A blank text has no clauses, and no signals.
pub struct Text<'a> {
    pub clauses: Vec<Clause<'a>>,
    /// The stars of the whole text: the first reader's, or else the mean of the encoder's for its clauses.
    pub signals: Option<Signals>,
}

/// The log-odds of four or five stars against fewer.
pub fn praise(stars: &Signals) -> f32 {
    let top = stars.logits.iter().copied().fold(f32::MIN, f32::max);
    let odds = |logits: &[f32]| logits.iter().map(|logit| (logit - top).exp()).sum::<f32>();
    (odds(&stars.logits[3..]) / odds(&stars.logits[..3])).ln().clamp(-8.0, 8.0)
}

pub fn centred(vector: Vec<f32>, centre: &[f32]) -> Vec<f32> {
    let mut vector = unit(vector);
    add_scaled(&mut vector, -1.0, centre);
    unit(vector)
}

/// Reads each text, and keeps what `finish` makes of it. Clauses are encoded if there is a `centre`.
pub fn read<T: Send>(
    parts: &Parts,
    mut texts: &[&str],
    centre: Option<&[f32]>,
    finish: impl Fn(&Text) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results = Vec::with_capacity(texts.len());
    while !texts.is_empty() {
        let mut bytes = 0;
        let fits = |text: &&&str| {
            bytes += text.len();
            centre.is_none() || bytes <= BYTES_AT_ONCE
        };
        let now;
        (now, texts) = texts.split_at(texts.iter().take_while(fits).count().max(1));
        let clauses = Vec::from_par_iter(now.par_iter().map(|text| spans::clauses(text)));
        let encoded =
            if centre.is_some() { parts.by_network(&clauses.concat())? } else { Vec::new() };
        let mut encoded = encoded.into_iter();
        let encoded = Vec::from_iter(
            clauses.iter().map(|it| Vec::from_iter(encoded.by_ref().take(it.len()))),
        );
        let finished =
            now.par_iter().zip(clauses).zip(encoded).map(|((text, clauses), encoded)| {
                parts.stop.check()?;
                finish(&Text::new(parts, text, clauses, encoded, centre.unwrap_or_default())?)
            });
        results.extend(finished.collect::<Result<Vec<_>>>()?);
    }
    Ok(results)
}

impl<'a> Text<'a> {
    fn new(
        parts: &Parts,
        whole: &str,
        texts: Vec<&'a str>,
        encoded: Vec<Option<(Vec<f32>, Signals)>>,
        centre: &[f32],
    ) -> Result<Self> {
        let (share, mut mean) = ((texts.len() as f32).recip(), None);
        let (mut clauses, mut encoded) = (Vec::with_capacity(texts.len()), encoded.into_iter());
        for text in texts {
            let tokens = parts.tokens(text)?;
            let by_tokens = Kernel::best().vectorised(
                #[inline(always)]
                || unit(parts.token_vectors.sum(&tokens)),
            );
            let (vector, stars) = encoded.next().flatten().unzip();
            if let Some(stars) = &stars {
                add_scaled(mean.get_or_insert(vec![0.0; stars.logits.len()]), share, &stars.logits);
            }
            let praise =
                [parts.by_first_reader(text), stars].map(|it| it.as_ref().map_or(0.0, praise));
            let by_encoder = vector.map_or(Vec::new(), |it| centred(it, centre));
            clauses.push(Clause { text, tokens, by_tokens, by_encoder, praise });
        }
        let signals = parts.by_first_reader(whole).or(mean.map(Signals::of_logits));
        Ok(Self { signals: signals.filter(|_| !clauses.is_empty()), clauses })
    }

    /// The sums of its clauses' two vectors, end to end. They are divided by the root of the number of
    /// clauses, so that a mention in one of them is not lost among the others.
    pub fn features(&self, width: usize) -> Vec<f32> {
        let (mut features, factor) =
            (vec![0.0; 2 * width], (self.clauses.len() as f32).sqrt().recip());
        for clause in &self.clauses {
            add_scaled(&mut features[..width], factor, &clause.by_tokens);
            add_scaled(&mut features[width..], factor, &clause.by_encoder);
        }
        features
    }
}
