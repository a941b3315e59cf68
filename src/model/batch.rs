//! Texts' tokens, end to end, with no padding.

use std::ops::Range;

use candle_core::Tensor;

use super::Dropout;
use crate::kernels::gpu::rows::dropout_mask;

#[derive(Clone, Debug, Default)]
pub struct Batch {
    ids: Vec<u32>,
    spans: Vec<Range<usize>>,
    /// The seed of each text's dropout. It is empty when nothing is dropped.
    seeds: Vec<u32>,
    /// Whether each token belongs to the second text of a pair. It is empty when there are no pairs.
    is_second: Vec<bool>,
}

impl Batch {
    pub fn with_dropout(self, seeds: impl Iterator<Item = u32>) -> Self {
        Self { seeds: seeds.collect(), ..self }
    }

    /// Takes that many tokens at the end of each text to be the second text of a pair.
    pub(crate) fn with_second_texts(mut self, tokens: impl Iterator<Item = usize>) -> Self {
        for (text, tokens) in self.spans.iter().zip(tokens).filter(|(_, tokens)| *tokens > 0) {
            self.is_second.resize(self.ids.len(), false);
            self.is_second[text.end - tokens..text.end].fill(true);
        }
        self
    }

    /// Says of each token whether it belongs to the second text of a pair, if there is any pair.
    pub(crate) fn second_texts(&self) -> Option<&[bool]> {
        Some(&self.is_second[..]).filter(|tokens| !tokens.is_empty())
    }

    /// The number of tokens in the longest text.
    pub(crate) fn longest(&self) -> usize {
        self.spans.iter().map(|span| span.len()).max().unwrap_or(0)
    }

    /// Applies the dropout of a site to `x`, which has a row for each of `tokens`.
    pub fn drop_out(&self, site: usize, tokens: &Range<usize>, x: &mut [f32]) {
        let width = x.len() / tokens.len();
        for (text, &seed) in self.spans.iter().zip(&self.seeds) {
            let (start, end) = (tokens.start.max(text.start), tokens.end.min(text.end));
            if start < end {
                let rows = &mut x[(start - tokens.start) * width..(end - tokens.start) * width];
                Dropout::at_site(seed, site).apply(rows, (start - text.start) * width);
            }
        }
    }

    /// Applies [`Self::drop_out`] to a tensor that has a row for every token.
    pub fn dropped(&self, site: usize, x: Tensor) -> candle_core::Result<Tensor> {
        if self.seeds.is_empty() {
            return Ok(x);
        }
        if !x.device().is_cpu() {
            let (texts, width) = (self.spans.iter().zip(&self.seeds), x.dim(1)?);
            let seeds = texts.flat_map(|(text, &seed)| {
                Dropout::at_site(seed, site).row_seeds(text.len(), width)
            });
            return dropout_mask(&x, seeds, Dropout::LAYER_RATE)? * x;
        }
        let mut mask = vec![1.0; x.elem_count()];
        self.drop_out(site, &(0..self.ids.len()), &mut mask);
        Tensor::from_vec(mask, x.shape(), x.device())?.to_dtype(x.dtype())? * x
    }

    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// Gives the range of tokens that each text occupies.
    pub fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }

    /// Gives each token's position in its own text.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().flat_map(|span| 0..span.len())
    }

    /// Cuts texts of the given lengths into runs of at most `budget` tokens, or of one text.
    pub fn runs(lengths: impl IntoIterator<Item = usize>, budget: usize) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let mut tokens = 0;
        for (text, length) in lengths.into_iter().enumerate() {
            tokens += length;
            match runs.last_mut() {
                Some(run) if tokens <= budget => run.end += 1,
                _ => {
                    runs.push(text..text + 1);
                    tokens = length;
                }
            }
        }
        runs
    }

    /// Does what [`Self::runs`] does, for a pass that pads each text to the longest of its run.
    pub fn padded_runs(
        lengths: impl IntoIterator<Item = usize>,
        budget: usize,
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let mut longest = 0;
        for (text, length) in lengths.into_iter().enumerate() {
            longest = length.max(longest);
            match runs.last_mut() {
                Some(run) if (run.len() + 1) * longest <= budget => run.end += 1,
                _ => {
                    runs.push(text..text + 1);
                    longest = length;
                }
            }
        }
        runs
    }

    /// Cuts texts of the given lengths into at most `count` runs of about as many tokens each.
    pub fn even_runs(
        lengths: impl Iterator<Item = usize> + Clone,
        count: usize,
    ) -> Vec<Range<usize>> {
        let total: usize = lengths.clone().sum();
        let mut runs: Vec<Range<usize>> = Vec::new();
        let (mut before, mut current) = (0, None);
        for (text, length) in lengths.enumerate() {
            // A text belongs to the run in which its middle falls.
            let run = Some((before + length / 2) * count / total);
            match runs.last_mut() {
                Some(last) if run == current => last.end += 1,
                _ => runs.push(text..text + 1),
            }
            (before, current) = (before + length, run);
        }
        runs
    }
}

impl<T: AsRef<[u32]>> FromIterator<T> for Batch {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Self {
        let mut batch = Self::default();
        for text in texts {
            let start = batch.ids.len();
            batch.ids.extend(text.as_ref());
            batch.spans.push(start..batch.ids.len());
        }
        batch
    }
}
