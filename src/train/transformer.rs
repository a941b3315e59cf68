//! A pretrained encoder while it is being tuned.

use candle_core::{DType, Tensor};

use super::Tuning;
use super::fused::FusedLayers;
use super::initialiser::Initialiser;
use crate::Result;
use crate::engine::{Precision, Runtime, Stop};
use crate::model::{
    ADAPTER_RANK, Adapter, Affine, Batch, Body, Config, Dropout, Encoder, Layer, Padding,
};

/// What computes the encoder's layers.
#[derive(Clone, Copy, Debug)]
pub enum Trunk {
    /// One custom operation per layer, on the CPU. The precision is that of frozen weights.
    Fused(Precision),
    /// candle's own operations, on any device, with the linear maps' products in this type.
    Candle(DType),
}

impl Trunk {
    pub fn of(runtime: &Runtime) -> Self {
        match runtime.precision() {
            precision if runtime.device().is_cpu() => Self::Fused(precision),
            // bf16 has the range of f32, so small gradients need no scaling.
            Precision::Int8 => Self::Candle(DType::BF16),
            Precision::F32 => Self::Candle(DType::F32),
        }
    }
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

pub(super) struct Transformer {
    /// In full tuning its embeddings are variables, and its layers are superseded.
    pub encoder: Encoder,
    tuning: Tuning,
    /// Each layer's trained tensors as one vector, in the order of `Tuning::shapes`.
    layers: Vec<Tensor>,
    computation: Computation,
}

enum Computation {
    Fused(FusedLayers),
    Candle(DType),
}

impl Transformer {
    pub fn new(
        mut encoder: Encoder,
        tuning: Tuning,
        trunk: Trunk,
        new: &mut Initialiser,
        stop: &Stop,
    ) -> Result<Self> {
        let config = encoder.config;
        let layers = encoder
            .layers
            .iter()
            .map(|layer| start_layer(new, layer, tuning, &config))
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
        let computation = match trunk {
            Trunk::Fused(precision) => {
                Computation::Fused(FusedLayers::new(&encoder, tuning, precision, stop)?)
            }
            Trunk::Candle(products) => Computation::Candle(products),
        };
        Ok(Self { encoder, tuning, layers, computation })
    }

    /// From the word embeddings to the last layer's tokens. `dropout` gives each site its own.
    pub fn forward(
        &self,
        words: &Tensor,
        batch: &Batch,
        mut dropout: impl FnMut() -> Dropout,
        stop: &Stop,
    ) -> Result<Tensor> {
        let Encoder { config, embeddings, .. } = &self.encoder;
        let mut x = embeddings.place(words, batch, config)?;
        match &self.computation {
            Computation::Fused(fused) => {
                for (i, trained) in self.layers.iter().enumerate() {
                    x = fused.forward(i, &x, trained, batch, [dropout(), dropout()], stop)?;
                }
            }
            &Computation::Candle(products) => {
                let padding = Padding::new(batch, x.device())?;
                for i in 0..config.layers {
                    stop.check()?;
                    let drop = |x| dropout().apply_to_tensor(x);
                    x = self.layer(i)?.forward(&x, &padding, config, products, drop)?.0;
                }
            }
        }
        Ok(x)
    }

    /// The trained tensors of layer `i`, two by two.
    fn pairs<T>(&self, i: usize, pair: fn(Tensor, Tensor) -> T) -> Result<Vec<T>> {
        let mut start = 0;
        let mut take = |shape: &[usize]| {
            let length = shape.iter().product();
            start += length;
            self.layers[i].narrow(0, start - length, length)?.reshape(shape)
        };
        let shapes = self.tuning.shapes(&self.encoder.config);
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

    /// The adapters, or else the tuned encoder.
    pub fn finish(mut self) -> Result<(Vec<Vec<Adapter>>, Option<Body>)> {
        let layers = 0..self.layers.len();
        if self.tuning == Tuning::Adapter {
            return Ok((layers.map(|i| self.adapters(i)).collect::<Result<_>>()?, None));
        }
        self.encoder.layers = layers.map(|i| self.layer(i)).collect::<Result<_>>()?;
        Ok((Vec::new(), Some(Body::Transformer(Box::new(self.encoder)))))
    }
}

fn start_layer(
    new: &mut Initialiser,
    layer: &Layer,
    tuning: Tuning,
    config: &Config,
) -> Result<Tensor> {
    let mut pieces = Vec::new();
    match tuning {
        // `up` starts at zero, so training starts from the backbone as it is.
        Tuning::Adapter => {
            for (outputs, inputs) in config.linear_shapes() {
                pieces.push(new.uniform(&[ADAPTER_RANK * inputs], (inputs as f32).powf(-0.5))?);
                pieces.push(new.uniform(&[outputs * ADAPTER_RANK], 0.0)?);
            }
        }
        Tuning::Full => {
            for Affine { weight, bias } in layer.linears.iter().chain(&layer.norms) {
                pieces.extend([weight.flatten_all()?, bias.clone()]);
            }
        }
    }
    new.variable(&Tensor::cat(&pieces, 0)?, 1.0)
}
