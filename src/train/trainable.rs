//! A network with its head, while both are being trained.

use candle_core::Tensor;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Result;
use crate::arch::{Network, Parameter, Untrained, Weights};
use crate::model::options::{Loss, Options, Tuning};
use crate::model::{Affine, Batch, Dropout, Head, Pooling};
use crate::support::watch::Stop;

/// A new head must move faster than pretrained weights may.
const HEAD_LR_MULTIPLIER_IN_FULL_TUNING: f64 = 20.0;

pub struct TrainableModel {
    network: Box<dyn Network>,
    head: Head,
    head_dropout: f32,
    parameters: Vec<Parameter>,
    is_pretrained: bool,
}

impl TrainableModel {
    pub fn new(
        untrained: Untrained,
        hidden_size: usize,
        classes: usize,
        options: &Options,
    ) -> Result<Self> {
        let Untrained { network, initialiser, is_pretrained, pooler, .. } = untrained;
        // The head and the losses are a hundred tiny operations, each of which would be a launch on a GPU.
        let mut initialiser = initialiser.on_cpu();
        let lr_multiplier = match (options.tuning, options.pooling) {
            (Tuning::Full, Pooling::Mean) if is_pretrained => HEAD_LR_MULTIPLIER_IN_FULL_TUNING,
            _ => 1.0,
        };
        // The paper's loss needs a head that starts as wide as PyTorch's. From a narrower one it learns
        // the commonest of many classes first, and then has no gradient left for the others.
        let output = match options.loss {
            Loss::Squared => {
                let bound = (hidden_size as f32).powf(-0.5);
                let weight = initialiser.uniform(&[classes, hidden_size], bound)?;
                Affine { weight, bias: initialiser.uniform(&[classes], bound)? }
            }
            Loss::Log | Loss::CrossEntropy => initialiser.linear(classes, hidden_size, 0.01)?,
        };
        let head = Head::new(options.pooling, initialiser.affine(&output, lr_multiplier)?, || {
            let random = initialiser.linear(hidden_size, hidden_size, 0.035)?;
            initialiser.affine(&pooler.unwrap_or(random), lr_multiplier)
        })?;
        let (head_dropout, parameters) = (options.dropout as f32, initialiser.parameters);
        Ok(Self { network, head, head_dropout, parameters, is_pretrained })
    }

    pub(super) fn is_pretrained(&self) -> bool {
        self.is_pretrained
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// Looks up the word embeddings of the batch's tokens.
    pub fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.network.look_up(batch)
    }

    /// Computes logits from the batch's word embeddings, which may have been perturbed. Without a
    /// `dropout_seed` nothing is dropped.
    pub fn logits(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        dropout_seed: Option<u64>,
        stop: &Stop,
    ) -> Result<Tensor> {
        let mut seeds = dropout_seed.map(ChaCha8Rng::seed_from_u64);
        let mut dropout = |rate| match &mut seeds {
            Some(seeds) => Dropout { seed: seeds.random(), rate },
            None => Dropout::NONE,
        };
        stop.check()?;
        let x = self.network.forward(embeddings, batch, &mut dropout, stop)?;
        let features =
            dropout(self.head_dropout).apply_to_tensor(self.head.features(&x, batch)?)?;
        Ok(self.head.output().linear(&features)?)
    }

    pub(super) fn finish(self) -> Result<(Weights, Head)> {
        Ok((self.network.weights()?, self.head))
    }
}
