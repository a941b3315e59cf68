//! The network while it is being trained.

use candle_core::{Device, Tensor, Var};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::dropout::Dropout;
use super::fused::FusedLayers;
use super::{Options, Tuning};
use crate::Result;
use crate::engine::{Precision, Runtime, Stop};
use crate::model::{
    ADAPTER_RANK, Adapter, Affine, Batch, Config, Encoder, Head, Layer, Padding, Pooling, Trained,
};

/// Inside the layers, as in the encoders' pretraining.
const LAYER_DROPOUT: f32 = 0.1;

/// A new head must move faster than pretrained weights may.
const HEAD_PACE_IN_FULL_TUNING: f64 = 20.0;

/// What computes the encoder's layers.
#[derive(Clone, Copy, Debug)]
pub enum Trunk {
    /// One custom operation per layer, on the CPU. The precision is that of frozen weights.
    Fused(Precision),
    /// candle's own operations, on any device.
    Candle,
}

impl Trunk {
    pub fn of(runtime: &Runtime) -> Self {
        if runtime.device().is_cpu() { Self::Fused(runtime.precision()) } else { Self::Candle }
    }
}

pub struct Trainable {
    pub var: Var,
    /// A factor on the learning rate.
    pub pace: f64,
}

pub struct Student {
    /// In full tuning its embeddings are variables, and its layers are superseded.
    encoder: Encoder,
    tuning: Tuning,
    /// Each layer's trained tensors as one vector, in the order of `Tuning::shapes`.
    layers: Vec<Tensor>,
    head: Head,
    head_dropout: f32,
    trainables: Vec<Trainable>,
    fused: Option<FusedLayers>,
}

impl Tuning {
    /// Two tensors for each linear map, and in full tuning two for each norm after them.
    pub fn shapes(self, config: &Config) -> Vec<Vec<usize>> {
        let linears = config.linear_shapes().into_iter();
        match self {
            Self::Adapter => linears
                .flat_map(|(out, inputs)| [vec![ADAPTER_RANK, inputs], vec![out, ADAPTER_RANK]])
                .collect(),
            Self::Full => linears
                .flat_map(|(out, inputs)| [vec![out, inputs], vec![out]])
                .chain(vec![vec![config.hidden]; 4])
                .collect(),
        }
    }
}

impl Student {
    pub fn new(
        mut encoder: Encoder,
        classes: usize,
        options: &Options,
        trunk: Trunk,
        stop: &Stop,
    ) -> Result<Self> {
        let (config, tuning) = (encoder.config, options.tuning);
        let mut new = Initialiser {
            random: ChaCha8Rng::seed_from_u64(options.seed),
            device: encoder.embeddings.words.device().clone(),
            trainables: Vec::new(),
        };
        let layers = (encoder.layers.iter())
            .map(|layer| new.layer(layer, tuning, &config))
            .collect::<Result<_>>()?;
        if tuning == Tuning::Full {
            let embeddings = &mut encoder.embeddings;
            let norm = &mut embeddings.norm;
            let tables = [&mut embeddings.words, &mut embeddings.positions];
            let all = tables.into_iter().chain(&mut embeddings.segments);
            for tensor in all.chain([&mut norm.weight, &mut norm.bias]) {
                *tensor = new.variable(tensor, 1.0)?;
            }
        }

        let pace = match (tuning, options.pooling) {
            (Tuning::Full, Pooling::Mean) => HEAD_PACE_IN_FULL_TUNING,
            _ => 1.0,
        };
        let output = new.linear(classes, config.hidden, 0.01)?;
        let head = Head::new(options.pooling, new.affine(&output, pace)?, || {
            let untrained = new.linear(config.hidden, config.hidden, 0.035)?;
            new.affine(encoder.pooler.as_ref().unwrap_or(&untrained), pace)
        })?;

        let fused = match trunk {
            Trunk::Fused(precision) => Some(FusedLayers::new(&encoder, tuning, precision, stop)?),
            Trunk::Candle => None,
        };
        let (head_dropout, trainables) = (options.dropout as f32, new.trainables);
        Ok(Self { encoder, tuning, layers, head, head_dropout, trainables, fused })
    }

    pub fn trainables(&self) -> &[Trainable] {
        &self.trainables
    }

    pub fn config(&self) -> &Config {
        &self.encoder.config
    }

    pub fn device(&self) -> &Device {
        self.encoder.embeddings.words.device()
    }

    /// `shift` is added to the word embeddings. Without a `dropout_seed` nothing is dropped.
    pub fn logits(
        &self,
        batch: &Batch,
        shift: Option<&Tensor>,
        dropout_seed: Option<u64>,
        stop: &Stop,
    ) -> Result<Tensor> {
        let mut seeds = dropout_seed.map(ChaCha8Rng::seed_from_u64);
        let mut dropout = |rate| match &mut seeds {
            Some(seeds) => Dropout { seed: seeds.random(), rate },
            None => Dropout { seed: 0, rate: 0.0 },
        };
        let Encoder { config, embeddings, .. } = &self.encoder;
        let mut words = embeddings.look_up(batch)?;
        if let Some(shift) = shift {
            words = (words + shift)?;
        }
        let mut x = embeddings.place(&words, batch, config)?;
        if let Some(fused) = &self.fused {
            for (i, trained) in self.layers.iter().enumerate() {
                let dropouts = [dropout(LAYER_DROPOUT), dropout(LAYER_DROPOUT)];
                x = fused.forward(i, &x, trained, batch, dropouts, stop)?;
            }
        } else {
            let padding = Padding::new(batch, self.device())?;
            for i in 0..config.layers {
                stop.check()?;
                let drop = |x| dropout(LAYER_DROPOUT).apply_to_tensor(x);
                x = self.layer(i)?.forward(&x, &padding, config, drop)?.0;
            }
        }
        let features =
            dropout(self.head_dropout).apply_to_tensor(self.head.features(&x, batch)?)?;
        Ok(self.head.output().linear(&features)?)
    }

    /// The trained tensors of layer `i`, two by two.
    fn pairs<T>(&self, i: usize, pair: fn(Tensor, Tensor) -> T) -> Result<Vec<T>> {
        let mut start = 0;
        let mut take = |shape: &[usize]| {
            let length = shape.iter().product();
            start += length;
            self.layers[i].narrow(0, start - length, length)?.reshape(shape)
        };
        let shapes = self.tuning.shapes(self.config());
        shapes.chunks(2).map(|two| Ok(pair(take(&two[0])?, take(&two[1])?))).collect()
    }

    fn adapters(&self, i: usize) -> Result<Vec<Adapter>> {
        self.pairs(i, |down, up| Adapter { down, up })
    }

    /// Layer `i` as it now stands.
    fn layer(&self, i: usize) -> Result<Layer> {
        if self.tuning == Tuning::Adapter {
            return self.encoder.layers[i].adapted(&self.adapters(i)?);
        }
        let maps = self.pairs(i, |weight, bias| Affine { weight, bias })?;
        Ok(Layer {
            linears: std::array::from_fn(|i| maps[i].clone()),
            norms: std::array::from_fn(|i| maps[4 + i].clone()),
        })
    }

    /// `trained.safetensors`, and after full tuning a new `model.safetensors`.
    pub(super) fn into_files(mut self) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let layers = 0..self.layers.len();
        let (adapters, tuned) = match self.tuning {
            Tuning::Adapter => (layers.map(|i| self.adapters(i)).collect::<Result<_>>()?, None),
            Tuning::Full => {
                self.encoder.layers = layers.map(|i| self.layer(i)).collect::<Result<_>>()?;
                (Vec::new(), Some(self.encoder.to_tensors()?.to_bytes()?))
            }
        };
        Ok((Trained { head: self.head, adapters }.to_bytes()?, tuned))
    }
}

/// Makes variables, and keeps the list of them. candle's own CPU generator cannot be seeded.
struct Initialiser {
    random: ChaCha8Rng,
    device: Device,
    trainables: Vec<Trainable>,
}

impl Initialiser {
    fn variable(&mut self, start: &Tensor, pace: f64) -> Result<Tensor> {
        let var = Var::from_tensor(start)?;
        let tensor = var.as_tensor().clone();
        self.trainables.push(Trainable { var, pace });
        Ok(tensor)
    }

    fn affine(&mut self, start: &Affine, pace: f64) -> Result<Affine> {
        Ok(Affine {
            weight: self.variable(&start.weight, pace)?,
            bias: self.variable(&start.bias, pace)?,
        })
    }

    fn uniform(&mut self, shape: &[usize], bound: f32) -> Result<Tensor> {
        let values = (0..shape.iter().product()).map(|_| self.random.random_range(-bound..=bound));
        Ok(Tensor::from_iter(values, &self.device)?.reshape(shape)?)
    }

    fn linear(&mut self, outputs: usize, inputs: usize, bound: f32) -> Result<Affine> {
        let weight = self.uniform(&[outputs, inputs], bound)?;
        Ok(Affine { weight, bias: self.uniform(&[outputs], 0.0)? })
    }

    fn layer(&mut self, layer: &Layer, tuning: Tuning, config: &Config) -> Result<Tensor> {
        let mut pieces = Vec::new();
        match tuning {
            // `up` starts at zero, so training starts from the backbone as it is.
            Tuning::Adapter => {
                for (outputs, inputs) in config.linear_shapes() {
                    pieces
                        .push(self.uniform(&[ADAPTER_RANK * inputs], (inputs as f32).powf(-0.5))?);
                    pieces.push(self.uniform(&[outputs * ADAPTER_RANK], 0.0)?);
                }
            }
            Tuning::Full => {
                for Affine { weight, bias } in layer.linears.iter().chain(&layer.norms) {
                    pieces.extend([weight.flatten_all()?, bias.clone()]);
                }
            }
        }
        self.variable(&Tensor::cat(&pieces, 0)?, 1.0)
    }
}
