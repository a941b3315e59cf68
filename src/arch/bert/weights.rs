//! An encoder's weights, and their names in Hugging Face checkpoints.

use candle_core::Tensor;

use super::{Config, Family};
use crate::Result;
use crate::model::{Affine, Tensors};
use crate::support::memory;

#[derive(Clone)]
pub struct Embeddings {
    pub words: Tensor,
    pub positions: Tensor,
    /// The segment embeddings, of which a single text uses only the first. DistilBERT has none.
    pub segments: Option<Tensor>,
    pub norm: Affine,
}

#[derive(Clone)]
pub struct Layer {
    /// The four linear maps are the query, key and value together, the output of attention, and the
    /// feed-forward block's projections up and down.
    pub linears: [Affine; 4],
    /// The first norm follows attention, and the second follows the feed-forward block.
    pub norms: [Affine; 2],
}

#[derive(Clone)]
pub struct Encoder {
    pub config: Config,
    pub embeddings: Embeddings,
    pub layers: Vec<Layer>,
    /// BERT's pretrained map of the first token, from which a pooled head starts.
    pub pooler: Option<Affine>,
}

pub(super) const WORDS: &str = "embeddings.word_embeddings.weight";
const POSITIONS: &str = "embeddings.position_embeddings.weight";
const SEGMENTS: &str = "embeddings.token_type_embeddings.weight";
const EMBEDDING_NORM: &str = "embeddings.LayerNorm";
const POOLER: &str = "pooler.dense";

impl Family {
    /// What a checkpoint with a task head puts before the encoder's names.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Bert => "bert.",
            Self::DistilBert => "distilbert.",
            Self::Roberta => "roberta.",
        }
    }

    /// The names of the dense layer and the output layer of the family's sequence classifier.
    pub(super) fn head_names(self) -> [&'static str; 2] {
        match self {
            Self::Bert => ["bert.pooler.dense", "classifier"],
            Self::DistilBert => ["pre_classifier", "classifier"],
            Self::Roberta => ["classifier.dense", "classifier.out_proj"],
        }
    }

    /// Query, key, value, attention output, up, down, and the two norms.
    fn layer_names(self, layer: usize) -> [String; 8] {
        match self {
            Self::Bert | Self::Roberta => [
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
                "attention.output.dense",
                "intermediate.dense",
                "output.dense",
                "attention.output.LayerNorm",
                "output.LayerNorm",
            ]
            .map(|name| format!("encoder.layer.{layer}.{name}")),
            Self::DistilBert => [
                "attention.q_lin",
                "attention.k_lin",
                "attention.v_lin",
                "attention.out_lin",
                "ffn.lin1",
                "ffn.lin2",
                "sa_layer_norm",
                "output_layer_norm",
            ]
            .map(|name| format!("transformer.layer.{layer}.{name}")),
        }
    }

    /// Takes the family's prefix off a tensor's name, and updates the names that older checkpoints
    /// took from TensorFlow.
    fn plain_name(self, name: &str) -> String {
        (name.strip_prefix(self.prefix()).unwrap_or(name))
            .replace("LayerNorm.gamma", "LayerNorm.weight")
            .replace("LayerNorm.beta", "LayerNorm.bias")
    }
}

impl Encoder {
    pub fn from_tensors(config: Config, tensors: &Tensors) -> Result<Self> {
        // Joining the maps of attention, merging adapters and packing each copy part of the weights.
        memory::require("prepare the encoder", 4 * config.parameters())?;
        let rename =
            |(name, tensor): (&String, &Tensor)| (config.family.plain_name(name), tensor.clone());
        let tensors = Tensors(tensors.0.iter().map(rename).collect());
        let hidden = config.hidden;
        let segments = || {
            let rows = tensors.any(SEGMENTS)?.dim(0)?;
            tensors.get(SEGMENTS, &[rows.max(1), hidden])
        };
        let embeddings = Embeddings {
            words: tensors.get(WORDS, &[config.vocabulary, hidden])?,
            positions: tensors.get(POSITIONS, &[config.positions, hidden])?,
            segments: (config.family != Family::DistilBert).then(segments).transpose()?,
            norm: tensors.affine(EMBEDDING_NORM, &[hidden])?,
        };
        let layers =
            (0..config.layers).map(|i| read_layer(&config, i, &tensors)).collect::<Result<_>>()?;
        let pooler = (tensors.has(&format!("{POOLER}.weight")))
            .then(|| tensors.affine(POOLER, &[hidden, hidden]))
            .transpose()?;
        Ok(Self { config, embeddings, layers, pooler })
    }

    /// Gives the tensors the names that transformers uses for an encoder with no head.
    pub fn to_tensors(&self) -> Result<Tensors> {
        let mut tensors = Tensors::default();
        tensors.put(WORDS, &self.embeddings.words);
        tensors.put(POSITIONS, &self.embeddings.positions);
        if let Some(segments) = &self.embeddings.segments {
            tensors.put(SEGMENTS, segments);
        }
        tensors.put_affine(EMBEDDING_NORM, &self.embeddings.norm);
        if let Some(pooler) = &self.pooler {
            tensors.put_affine(POOLER, pooler);
        }
        for (i, layer) in self.layers.iter().enumerate() {
            let [qkv, rest @ ..] = &layer.linears;
            let thirds = qkv.weight.chunk(3, 0)?.into_iter().zip(qkv.bias.chunk(3, 0)?);
            let maps = (thirds.map(|(weight, bias)| Affine { weight, bias }))
                .chain(rest.iter().chain(&layer.norms).cloned());
            for (name, affine) in self.config.family.layer_names(i).iter().zip(maps) {
                tensors.put_affine(name, &affine);
            }
        }
        Ok(tensors)
    }
}

fn read_layer(config: &Config, layer: usize, tensors: &Tensors) -> Result<Layer> {
    let (hidden, wide) = (config.hidden, config.intermediate);
    let [query, key, value, output, up, down, first_norm, second_norm] =
        config.family.layer_names(layer);
    let square = |name: String| tensors.affine(&name, &[hidden, hidden]);
    let (query, key, value) = (square(query)?, square(key)?, square(value)?);
    let qkv = Affine {
        weight: Tensor::cat(&[query.weight, key.weight, value.weight], 0)?,
        bias: Tensor::cat(&[query.bias, key.bias, value.bias], 0)?,
    };
    let up = tensors.affine(&up, &[wide, hidden])?;
    let down = tensors.affine(&down, &[hidden, wide])?;
    Ok(Layer {
        linears: [qkv, square(output)?, up, down],
        norms: [tensors.affine(&first_norm, &[hidden])?, tensors.affine(&second_norm, &[hidden])?],
    })
}
