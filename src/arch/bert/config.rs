//! The shape of an encoder, from a Hugging Face `config.json`.

use serde::Deserialize;

use crate::kernels::AttentionShape;
use crate::model::Tokenizer;
use crate::support::error::quoted;
use crate::{Error, Result};

pub const MODEL_TYPES: [&str; 4] = ["bert", "distilbert", "roberta", "xlm-roberta"];

/// The architectures share one computation, and differ in names and in their embeddings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Bert,
    DistilBert,
    Roberta,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    pub family: Family,
    pub vocabulary: usize,
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    pub intermediate: usize,
    /// The number of rows in the table of position embeddings.
    pub positions: usize,
    /// The row of that table for a text's first token. RoBERTa counts from just past its padding
    /// id.
    pub first_position: usize,
    pub epsilon: f32,
}

#[derive(Deserialize)]
struct Kind {
    model_type: String,
}

#[derive(Deserialize)]
struct Fields {
    vocab_size: usize,
    #[serde(alias = "dim")]
    hidden_size: usize,
    #[serde(alias = "n_layers")]
    num_hidden_layers: usize,
    #[serde(alias = "n_heads")]
    num_attention_heads: usize,
    #[serde(alias = "hidden_dim")]
    intermediate_size: usize,
    #[serde(alias = "activation")]
    hidden_act: Option<String>,
    max_position_embeddings: usize,
    position_embedding_type: Option<String>,
    layer_norm_eps: Option<f32>,
    pad_token_id: Option<u16>,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let malformed = |cause| Error::malformed("config.json", cause);
        let Kind { model_type } = serde_json::from_slice(json).map_err(malformed)?;
        let family = match model_type.as_str() {
            "bert" => Family::Bert,
            "distilbert" => Family::DistilBert,
            "roberta" | "xlm-roberta" => Family::Roberta,
            other => return Err(unsupported("architecture", other)),
        };
        let fields: Fields = serde_json::from_slice(json).map_err(malformed)?;
        if let Some(other) = fields.hidden_act.filter(|name| name != "gelu") {
            return Err(unsupported("activation", &other));
        }
        if let Some(other) = fields.position_embedding_type.filter(|name| name != "absolute") {
            return Err(unsupported("position embedding", &other));
        }
        let first_position = match family {
            Family::Roberta => usize::from(fields.pad_token_id.unwrap_or(1)) + 1,
            Family::Bert | Family::DistilBert => 0,
        };
        let config = Self {
            family,
            vocabulary: fields.vocab_size,
            hidden: fields.hidden_size,
            layers: fields.num_hidden_layers,
            heads: fields.num_attention_heads,
            intermediate: fields.intermediate_size,
            positions: fields.max_position_embeddings,
            first_position,
            epsilon: fields.layer_norm_eps.unwrap_or(1e-12),
        };
        config.check().map_err(|cause| Error::malformed("config.json", cause))?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        for (name, value, least, most) in [
            ("the vocabulary size", self.vocabulary, 1, 1 << 20),
            ("the hidden size", self.hidden, 4, 2048),
            ("the number of layers", self.layers, 1, 48),
            ("the number of heads", self.heads, 1, self.hidden / 4),
            ("the intermediate size", self.intermediate, 1, 8192),
            ("the number of positions", self.positions, self.first_position + 3, 1 << 17),
        ] {
            if !(least..=most).contains(&value) {
                return Err(Error::invalid(name, format!("from {least} to {most}"), value));
            }
        }
        if !self.hidden.is_multiple_of(self.heads) {
            return Err(Error::invalid("the hidden size", "a multiple of the heads", self.hidden));
        }
        if !(self.epsilon > 0.0 && self.epsilon < 1.0) {
            return Err(Error::invalid("layer_norm_eps", "between 0 and 1", self.epsilon));
        }
        Ok(())
    }

    pub fn head_size(&self) -> usize {
        self.hidden / self.heads
    }

    pub(super) fn attention_shape(&self) -> AttentionShape {
        AttentionShape { hidden: self.hidden, heads: self.heads }
    }

    pub fn tokenizer(&self, json: &[u8], max_tokens: usize) -> Result<Tokenizer> {
        Tokenizer::of_pieces(json, self.vocabulary, self.max_tokens(), max_tokens)
    }

    pub fn max_tokens(&self) -> usize {
        self.positions - self.first_position
    }

    /// Outputs and inputs of a layer's linear maps, in the order of `Layer::linears`.
    pub fn linear_shapes(&self) -> [(usize, usize); 4] {
        let (hidden, wide) = (self.hidden, self.intermediate);
        [(3 * hidden, hidden), (hidden, hidden), (wide, hidden), (hidden, wide)]
    }

    /// Weights in the embeddings and the linear maps, which is nearly all of them.
    pub fn parameters(&self) -> usize {
        let layer: usize = self.linear_shapes().iter().map(|(out, inputs)| out * inputs).sum();
        (self.vocabulary + self.positions) * self.hidden + self.layers * layer
    }
}

fn unsupported(what: &str, name: &str) -> Error {
    Error::unsupported(
        format!("the {what} {} is not supported", quoted(name)),
        "An encoder of BERT's family must have GELU and absolute positions.",
    )
}
