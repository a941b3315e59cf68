//! A pretrained encoder while it is being tuned.

use candle_core::{DType, Device, Tensor};

use super::encoder::through_layers;
use super::fused::FusedLayers;
use super::fused_gpu::GpuPass;
use super::{Config, Embeddings, Encoder, LORA_RANK, Layer, LoraAdapter, adapter_tensors};
use crate::Result;
use crate::arch::{Hardware, Initialiser, Network, Precision, Untrained, Weights};
use crate::model::options::{Loss, Options, Tuning};
use crate::model::{Affine, Batch, Dropout};
use crate::support::watch::Stop;

/// How the encoder's layers are computed during training.
#[derive(Clone, Copy, Debug)]
pub enum TrainingForm {
    /// Each layer is one custom operation. On the CPU the precision applies to the frozen weights, and
    /// on a GPU to all the products.
    Fused(Precision),
    /// candle's own operations, on any device, with the linear maps' products in this type.
    Candle(DType),
}

impl TrainingForm {
    /// Gives a form that suits an encoder of any shape.
    pub(super) fn of(hardware: &Hardware) -> Self {
        match hardware.precision {
            precision if hardware.device.is_cpu() => Self::Fused(precision),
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
                .flat_map(|(out, inputs)| [vec![LORA_RANK, inputs], vec![out, LORA_RANK]])
                .collect(),
            Self::Full => linears
                .flat_map(|(out, inputs)| [vec![out, inputs], vec![out]])
                .chain(vec![vec![config.hidden]; 4])
                .collect(),
        }
    }

    /// Cuts a layer's trained vector into its tensors, two by two.
    pub(super) fn pairs(
        self,
        config: &Config,
        vector: &Tensor,
    ) -> candle_core::Result<Vec<[Tensor; 2]>> {
        let mut start = 0;
        let mut take = |shape: &[usize]| {
            let length = shape.iter().product();
            start += length;
            vector.narrow(0, start - length, length)?.reshape(shape)
        };
        self.shapes(config).chunks(2).map(|two| Ok([take(&two[0])?, take(&two[1])?])).collect()
    }
}

struct TunedEncoder {
    /// In full tuning, this encoder's embeddings are variables, and `layers` takes the place of its
    /// layers.
    encoder: Encoder,
    tuning: Tuning,
    /// Each layer's trained tensors as one vector, in the order of `Tuning::shapes`.
    layers: Vec<Tensor>,
    computation: Computation,
    /// The paper's recipe has BERT's own dropout on the embeddings, which also falls on its samples.
    drops_embeddings: bool,
}

enum Computation {
    Fused(FusedLayers),
    FusedOnGpu(Precision),
    Candle(DType),
}

impl Encoder {
    /// Readies the encoder to be tuned as `options` say.
    pub fn into_untrained(
        self,
        options: &Options,
        form: TrainingForm,
        stop: &Stop,
    ) -> Result<Untrained> {
        let mut initialiser = Initialiser::new(options.seed, self.embeddings.words.device())?;
        let pooler = self.pooler.clone();
        let network = TunedEncoder::new(self, options, form, &mut initialiser, stop)?;
        let is_padded = matches!(form, TrainingForm::Candle(_));
        Ok(Untrained {
            is_pretrained: true,
            is_padded,
            pooler,
            ..Untrained::new(network, initialiser)
        })
    }
}

impl TunedEncoder {
    fn new(
        mut encoder: Encoder,
        options: &Options,
        form: TrainingForm,
        new: &mut Initialiser,
        stop: &Stop,
    ) -> Result<Self> {
        let (config, tuning) = (encoder.config, options.tuning);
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
        let computation = match form {
            TrainingForm::Fused(precision) if encoder.embeddings.words.device().is_cuda() => {
                Computation::FusedOnGpu(precision)
            }
            TrainingForm::Fused(precision) => {
                Computation::Fused(FusedLayers::new(&encoder, tuning, precision, stop)?)
            }
            TrainingForm::Candle(products) => Computation::Candle(products),
        };
        let drops_embeddings = options.loss == Loss::Squared;
        Ok(Self { encoder, tuning, layers, computation, drops_embeddings })
    }

    /// Joins the trained tensors of layer `i` two by two with `pair`.
    fn pairs<T>(&self, i: usize, pair: fn(Tensor, Tensor) -> T) -> Result<Vec<T>> {
        let pairs = self.tuning.pairs(&self.encoder.config, &self.layers[i])?;
        Ok(pairs.into_iter().map(|[first, second]| pair(first, second)).collect())
    }

    fn adapters(&self, i: usize) -> Result<Vec<LoraAdapter>> {
        self.pairs(i, |down, up| LoraAdapter { down, up })
    }

    /// Builds layer `i` with its weights as they are now.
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
}

impl Network for TunedEncoder {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.encoder.look_up(batch)
    }

    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        dropout: &mut dyn FnMut(f32) -> Dropout,
        stop: &Stop,
    ) -> Result<Tensor> {
        let config = &self.encoder.config;
        let place = match (&self.computation, self.tuning) {
            (Computation::FusedOnGpu(_), Tuning::Adapter) => Embeddings::place_on_gpu,
            _ => Embeddings::place,
        };
        let mut x = place(&self.encoder.embeddings, embeddings, batch, config)?;
        if self.drops_embeddings {
            x = dropout(Dropout::LAYER_RATE).apply_to_tensor(x)?;
        }
        match &self.computation {
            Computation::Fused(fused) => {
                for (i, trained) in self.layers.iter().enumerate() {
                    let dropouts = [Dropout::LAYER_RATE; 2].map(&mut *dropout);
                    x = fused.forward(i, &x, trained, batch, dropouts, stop)?;
                }
                Ok(x)
            }
            &Computation::FusedOnGpu(precision) => {
                let pass = GpuPass::new(*config, self.tuning, precision, batch, &x)?;
                for (frozen, trained) in self.encoder.layers.iter().zip(&self.layers) {
                    stop.check()?;
                    x = pass.layer(
                        &x,
                        frozen,
                        trained,
                        [Dropout::LAYER_RATE; 2].map(&mut *dropout),
                    )?;
                }
                Ok(x)
            }
            &Computation::Candle(products) => {
                let layers = (0..config.layers).map(|i| stop.check().and_then(|()| self.layer(i)));
                through_layers(x, layers, (config, products), batch, dropout)
            }
        }
    }

    fn weights(&self) -> Result<Weights> {
        // A view of a tensor on a GPU is fetched with all of its storage, so each vector is fetched
        // before it is cut up.
        let layers = self.layers.iter().map(|vector| vector.to_device(&Device::Cpu));
        let layers = layers.collect::<candle_core::Result<_>>()?;
        let (encoder, computation) = (self.encoder.clone(), Computation::Candle(DType::F32));
        Self { encoder, layers, computation, ..*self }.weights_as_they_lie()
    }
}

impl TunedEncoder {
    fn weights_as_they_lie(&self) -> Result<Weights> {
        let numbers = 0..self.layers.len();
        if self.tuning == Tuning::Adapter {
            let adapters: Vec<_> = numbers.map(|i| self.adapters(i)).collect::<Result<_>>()?;
            return Ok(Weights { backbone: None, trained: adapter_tensors(&adapters) });
        }
        let layers = numbers.map(|i| self.layer(i)).collect::<Result<_>>()?;
        Encoder { layers, ..self.encoder.clone() }.weights()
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
                pieces.push(new.uniform(&[LORA_RANK * inputs], (inputs as f32).powf(-0.5))?);
                pieces.push(new.uniform(&[outputs * LORA_RANK], 0.0)?);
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
