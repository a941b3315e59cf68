//! The one seam between a scorer and what computes a model's states.

use std::sync::Mutex;

use candle_core::Device;
use rayon::prelude::*;

use super::cpu::{Kernel, PackedEncoder, Workspace, rows};
use super::gpu::{Budget, HalfEncoder};
use super::sections::Reader;
use super::{Precision, Runtime, Stop};
use crate::Result;
use crate::model::{Architecture, Batch, Body, Config, Encoder, Gru, MAX_TOKENS, States};
use crate::sync::lock;

const CPU_BATCH_TOKENS: usize = 128;

/// A text's tokens, and the seed of its dropout if it has any.
pub type Input<'a> = (&'a [u32], Option<u32>);

pub enum Backend {
    /// The weights of these two are in the packed sections.
    Int8(Config, Mutex<Workspace>),
    BagOfWords {
        classes: usize,
    },
    Candle(Box<Encoder>, Mutex<Budget>),
    Half(Box<HalfEncoder>, Mutex<Budget>),
    Gru(Gru),
}

impl Backend {
    /// Whether such a model is served from packed sections, which processes can share.
    pub fn is_packed(architecture: Architecture, runtime: &Runtime) -> bool {
        match architecture {
            Architecture::Transformer => {
                runtime.device().is_cpu() && runtime.precision() == Precision::Int8
            }
            Architecture::Gru => false,
            Architecture::BagOfWords => true,
        }
    }

    /// Where the weights are parsed. Half precision rounds them before it uploads them.
    pub fn first_device(architecture: Architecture, runtime: &Runtime) -> &Device {
        let is_direct = architecture.is_transformer() && runtime.precision() == Precision::F32;
        if is_direct { runtime.device() } else { &Device::Cpu }
    }

    pub fn new(body: Body, runtime: &Runtime) -> Result<Self> {
        let encoder = match body {
            Body::Transformer(encoder) => encoder,
            Body::Gru(gru) => return Ok(Self::Gru(gru)),
            Body::BagOfWords(_) => return Ok(Self::BagOfWords { classes: body.width() }),
        };
        let config = encoder.config;
        let budget = |bytes: usize| {
            // A layer's tensors, a token's share of padded attention, and its share of the pooling.
            let per_token =
                12 * config.hidden + 3 * config.intermediate + (3 * config.heads + 4) * MAX_TOKENS;
            Budget::under(runtime.gpu_bytes(), bytes * config.parameters(), bytes * per_token)
        };
        Ok(match (runtime.device().is_cpu(), runtime.precision()) {
            (true, Precision::Int8) => Self::Int8(config, Mutex::default()),
            // Alone, a text's f32 result cannot depend on its neighbours.
            (true, Precision::F32) => Self::Candle(encoder, Budget(0).into()),
            (false, Precision::F32) => Self::Candle(encoder, budget(4)?.into()),
            (false, Precision::Int8) => {
                let budget = budget(2)?.into();
                Self::Half(Box::new(HalfEncoder::new(&encoder, runtime.device())?), budget)
            }
        })
    }

    /// `packed` is at the start of the packed weights, if there are any.
    pub fn encode(&self, texts: &[Input], mut packed: Reader, stop: &Stop) -> Result<Vec<States>> {
        let batches = |tokens| -> Vec<Batch> {
            let batch = |texts: &[Input]| {
                let seeds = texts.iter().filter_map(|it| it.1);
                texts.iter().map(|it| it.0).collect::<Batch>().with_dropout(seeds)
            };
            let runs = Batch::runs(texts.iter().map(|(ids, _)| ids.len()), tokens);
            runs.into_iter().map(|run| batch(&texts[run])).collect()
        };
        let within = |budget: &Mutex<Budget>, encode: &dyn Fn(&Batch) -> Result<Vec<States>>| {
            lock(budget).spend(|tokens| {
                let states = batches(tokens).iter().map(encode).collect::<Result<Vec<_>>>()?;
                Ok(states.into_iter().flatten().collect())
            })
        };
        match self {
            Self::Int8(config, workspace) => {
                let encoder = PackedEncoder::read(*config, &mut packed);
                let workspace = &mut lock(workspace);
                encoder.states(Kernel::best(), &batches(CPU_BATCH_TOKENS), workspace, stop)
            }
            Self::Candle(encoder, budget) => {
                within(budget, &|batch| encoder.states(batch, || stop.check()))
            }
            Self::Half(encoder, budget) => within(budget, &|batch| encoder.states(batch, stop)),
            // It has no dropout inside, so all the passes over one text share their states.
            Self::Gru(gru) => {
                let passes = |same: &[Input]| {
                    stop.check()?;
                    Ok(vec![gru.states(&Batch::from_iter([same[0].0]))?.remove(0); same.len()])
                };
                let states: Vec<_> =
                    texts.par_chunk_by(|a, b| a.0 == b.0).map(passes).collect::<Result<_>>()?;
                Ok(states.into_iter().flatten().collect())
            }
            &Self::BagOfWords { classes } => {
                let words: &[f32] = packed.take();
                let sum = |(ids, _): &Input| {
                    let mut first = vec![0.0; classes];
                    ids.iter()
                        .for_each(|&id| rows::add(&mut first, &words[id as usize * classes..]));
                    States { first, ..States::default() }
                };
                Ok(texts.iter().map(sum).collect())
            }
        }
    }
}
