//! Classifying with an entailment model, as transformers' zero-shot pipeline does.

use super::{Runtime, Scorer};
use crate::model::{Activation, Hypotheses, Signals, entailment_class};
use crate::opinion::Dirichlet;
use crate::support::error::quoted;
use crate::support::watch::Watch;
use crate::{Error, Result};

impl Scorer {
    /// Reads each text once with each hypothesis. Its probabilities are the softmax, over the hypotheses,
    /// of the logits of entailment.
    pub fn zero_shot(
        &self,
        texts: &[&str],
        hypotheses: &Hypotheses,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Dirichlet>> {
        let class = entailment_class(&self.manifest().labels).ok_or_else(|| {
            Error::unsuitable(
                format!("the model {} has no label \"entailment\"", quoted(self.origin().model())),
                "Only an entailment model can teach other labels than its own.",
            )
        })?;
        let mut logits = vec![Vec::new(); texts.len()];
        for hypothesis in hypotheses.sentences() {
            let signals = self.map(texts, runtime, watch, |model, texts, stop| {
                model.signals_of_pairs(texts, hypothesis, stop)
            })?;
            for (logits, signals) in logits.iter_mut().zip(signals) {
                logits.push(signals.map_or(0.0, |it| it.logits[class]));
            }
        }
        let opinion = |logits| Signals::of_logits(logits).dirichlet(Activation::Softmax, None);
        logits.into_iter().map(opinion).collect()
    }
}
