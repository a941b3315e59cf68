//! The forms in which a network scores texts, and two that any architecture can use.

use std::sync::Mutex;

use rayon::prelude::*;

use super::{AdaptiveBudget, Description, Network, TokenBudget, WeightFiles};
use crate::Result;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::{Batch, States, Tokenize};
use crate::support::sync::lock;
use crate::support::watch::Stop;

/// One pass of one text through a network.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub ids: &'a [u32],
    /// For a pair of texts, the number of tokens at the end that belong to the second. Otherwise it is 0.
    pub second_text_tokens: usize,
    /// Only a model that scores with dropout on (`mc_dropout`) has a seed.
    pub dropout_seed: Option<u32>,
}

/// A network that is ready to score.
pub trait ScoringForm: Send + Sync {
    /// Gives the states of each input, in order. `packed` is at the start of what
    /// [`Packing::pack`] wrote, if it was called.
    fn states(&self, inputs: &[Input], packed: SectionReader, stop: &Stop) -> Result<Vec<States>>;
}

/// A layout of the weights that is written to the cache once, and then mapped by every process.
pub trait Packing: Sync {
    fn pack(
        &self,
        model: &Description,
        files: WeightFiles,
        sections: &mut SectionWriter,
        stop: &Stop,
    ) -> Result<()>;

    /// Makes the form that reads those sections. It holds no weights of its own.
    fn open(&self, model: &Description) -> Result<Box<dyn ScoringForm>>;
}

/// The plain pass on one text at a time, so that a result cannot depend on its batch. Nothing is
/// dropped inside the network, and so all the passes over one text share their states.
pub(super) struct TextByText(pub Box<dyn Network>);

impl ScoringForm for TextByText {
    fn states(&self, inputs: &[Input], _: SectionReader, stop: &Stop) -> Result<Vec<States>> {
        text_by_text(inputs, stop, |text| self.0.states(text, stop))
    }
}

/// Runs `pass` on each text alone.
pub(super) fn text_by_text(
    inputs: &[Input],
    stop: &Stop,
    pass: impl Fn(&Batch) -> Result<Vec<States>> + Sync,
) -> Result<Vec<States>> {
    let of_text = |passes: &[Input]| {
        stop.check()?;
        Ok(vec![pass(&Batch::from_iter([passes[0].ids]))?.remove(0); passes.len()])
    };
    let texts = inputs.par_chunk_by(|a, b| a.ids == b.ids);
    Ok(texts.map(of_text).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// A pass that pads its texts, over one batch after another, each as large as a budget allows.
pub(super) struct InBatches<F> {
    pass: F,
    budget: Mutex<AdaptiveBudget>,
}

impl<F: Fn(&Batch, &Stop) -> Result<Vec<States>> + Send + Sync + 'static> InBatches<F> {
    pub fn boxed(budget: TokenBudget, pass: F) -> Box<dyn ScoringForm> {
        Box::new(Self { pass, budget: AdaptiveBudget::new(budget).into() })
    }
}

impl<F: Fn(&Batch, &Stop) -> Result<Vec<States>> + Send + Sync> ScoringForm for InBatches<F> {
    fn states(&self, inputs: &[Input], _: SectionReader, stop: &Stop) -> Result<Vec<States>> {
        // Texts of about one length waste little on padding.
        let mut order = Vec::from_iter(0..inputs.len());
        order.sort_by_key(|&place| inputs[place].ids.len());
        lock(&self.budget).spend(|tokens| {
            let mut states = vec![States::default(); inputs.len()];
            for run in
                Batch::padded_runs(order.iter().map(|&place| inputs[place].ids.len()), tokens)
            {
                let places = &order[run];
                let found = (self.pass)(
                    &batch(&Vec::from_iter(places.iter().map(|&it| inputs[it]))),
                    stop,
                )?;
                places.iter().zip(found).for_each(|(&place, found)| states[place] = found);
            }
            Ok(states)
        })
    }
}

fn batch(inputs: &[Input]) -> Batch {
    let seeds = inputs.iter().filter_map(|input| input.dropout_seed);
    inputs
        .iter()
        .map(|input| input.ids)
        .collect::<Batch>()
        .with_dropout(seeds)
        .with_second_texts(inputs.iter().map(|input| input.second_text_tokens))
}

/// Cuts `inputs` into batches of at most `tokens` tokens, or else of one text.
pub(super) fn batches(inputs: &[Input], tokens: usize) -> Vec<Batch> {
    let runs = Batch::runs(inputs.iter().map(|input| input.ids.len()), tokens);
    runs.into_iter().map(|run| batch(&inputs[run])).collect()
}

/// Gives some ordinary text, on which packing measures the size of each linear map's inputs. Those
/// sizes hardly depend on what the text says.
pub(super) fn calibration_sample(tokenizer: &dyn Tokenize) -> Result<Batch> {
    const TEXTS: [&str; 5] = [
        "We waited forty minutes for a table, and when the food came it was cold. Never again!",
        "What a lovely surprise: friendly people, a fair price, and everything works as promised.",
        "How many rivers cross the border, and which of them is the longest?",
        "The committee said on Tuesday that exports fell by 4.2% in the third quarter of 2019.",
        "please reset my password, i can't log in since the last update",
    ];
    TEXTS.iter().filter_map(|text| tokenizer.encode(text).transpose()).collect()
}
