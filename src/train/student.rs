//! The network while it is being trained.

use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::initialiser::Initialiser;
use super::transformer::Transformer;
use super::{Options, Trainable, Trunk, Tuning};
use crate::Result;
use crate::engine::Stop;
use crate::model::{Affine, Batch, Body, Dropout, Encoder, Gru, Head, Pooling, Trained};

/// A new head must move faster than pretrained weights may.
const HEAD_PACE_IN_FULL_TUNING: f64 = 20.0;

/// A tenth of PyTorch's deviation, under whose noise a few hundred steps teach a rare word nothing.
const GRU_WORD_BOUND: f32 = 0.173;

pub struct Student {
    body: Trainee,
    head: Head,
    head_dropout: f32,
    trainables: Vec<Trainable>,
}

enum Trainee {
    Transformer(Box<Transformer>),
    Gru(Gru),
}

impl Student {
    pub fn new(
        encoder: Encoder,
        classes: usize,
        options: &Options,
        trunk: Trunk,
        stop: &Stop,
    ) -> Result<Self> {
        let mut new = Initialiser::new(options.seed, encoder.embeddings.words.device())?;
        let (width, pooler) = (encoder.config.hidden, encoder.pooler.clone());
        let body = Transformer::new(encoder, options.tuning, trunk, &mut new, stop)?;
        let pace = match (options.tuning, options.pooling) {
            (Tuning::Full, Pooling::Mean) => HEAD_PACE_IN_FULL_TUNING,
            _ => 1.0,
        };
        let head = start_head(&mut new, [classes, width], options.pooling, pooler, pace)?;
        let body = Trainee::Transformer(Box::new(body));
        Ok(Self { body, head, head_dropout: options.dropout as f32, trainables: new.trainables })
    }

    /// From random weights, with PyTorch's variances in the layers.
    pub fn gru(vocabulary: usize, classes: usize, options: &Options) -> Result<Self> {
        let mut new = Initialiser::new(options.seed, &Device::Cpu)?;
        let mut random = |shape: &[usize], bound| {
            let start = new.uniform(shape, bound)?;
            new.variable(&start, 1.0)
        };
        let words = random(&[vocabulary, Gru::WORD_WIDTH], GRU_WORD_BOUND)?;
        let body = Trainee::Gru(Gru::new(words, |_, shape| {
            random(shape, (Gru::WIDTH as f32).powf(-0.5))
        })?);
        let head = start_head(&mut new, [classes, Gru::WIDTH], options.pooling, None, 1.0)?;
        Ok(Self { body, head, head_dropout: options.dropout as f32, trainables: new.trainables })
    }

    pub(super) fn is_pretrained(&self) -> bool {
        matches!(self.body, Trainee::Transformer(_))
    }

    pub fn trainables(&self) -> &[Trainable] {
        &self.trainables
    }

    /// The word embeddings of the batch's tokens.
    pub fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        Ok(match &self.body {
            Trainee::Transformer(transformer) => transformer.encoder.embeddings.look_up(batch)?,
            Trainee::Gru(gru) => gru.look_up(batch)?,
        })
    }

    /// From the batch's word embeddings, which may have been moved. Without a `dropout_seed`
    /// nothing is dropped.
    pub fn logits(
        &self,
        words: &Tensor,
        batch: &Batch,
        dropout_seed: Option<u64>,
        stop: &Stop,
    ) -> Result<Tensor> {
        let mut seeds = dropout_seed.map(ChaCha8Rng::seed_from_u64);
        let mut dropout = |rate| match &mut seeds {
            Some(seeds) => Dropout { seed: seeds.random(), rate },
            None => Dropout { seed: 0, rate: 0.0 },
        };
        stop.check()?;
        let x = match &self.body {
            Trainee::Transformer(transformer) => {
                transformer.forward(words, batch, || dropout(Dropout::LAYER_RATE), stop)?
            }
            Trainee::Gru(gru) => gru.forward(words, batch)?.0,
        };
        let features =
            dropout(self.head_dropout).apply_to_tensor(self.head.features(&x, batch)?)?;
        Ok(self.head.output().linear(&features)?)
    }

    /// With the body, unless it is the backbone unchanged.
    pub(super) fn finish(self) -> Result<(Trained, Option<Body>)> {
        let (adapters, body) = match self.body {
            Trainee::Transformer(transformer) => transformer.finish()?,
            Trainee::Gru(gru) => (Vec::new(), Some(Body::Gru(gru))),
        };
        Ok((Trained { head: self.head, adapters }, body))
    }
}

fn start_head(
    new: &mut Initialiser,
    [classes, width]: [usize; 2],
    pooling: Pooling,
    pooler: Option<Affine>,
    pace: f64,
) -> Result<Head> {
    let output = new.linear(classes, width, 0.01)?;
    Head::new(pooling, new.affine(&output, pace)?, || {
        let untrained = new.linear(width, width, 0.035)?;
        new.affine(&pooler.unwrap_or(untrained), pace)
    })
}
