//! ModernBERT's `config.json`, as versions 4 and 5 of transformers write it.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::arch::pretrained::{Shape, require_supported};
use crate::model::source::parse_settings;
use crate::{Error, Result};

#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(flatten)]
    pub shape: Shape,
    pub norm_eps: f32,
    pub norm_bias: bool,
    pub attention_bias: bool,
    pub mlp_bias: bool,
    #[serde(default)]
    pub classifier_bias: bool,
    #[serde(default)]
    pub classifier_pooling: ClassifierPooling,
    pub classifier_activation: Option<String>,
    hidden_activation: String,
    /// The width of the window of a local layer.
    local_attention: usize,
    // Version 5 writes these two.
    layer_types: Option<Vec<Reach>>,
    rope_parameters: Option<BTreeMap<Reach, Rope>>,
    // Version 4 writes these three.
    global_attn_every_n_layers: Option<usize>,
    global_rope_theta: Option<f64>,
    /// A null means the same as in the global layers.
    #[serde(default = "default_local_rope_theta")]
    local_rope_theta: Option<f64>,
}

fn default_local_rope_theta() -> Option<f64> {
    Some(10_000.0)
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ClassifierPooling {
    #[default]
    Cls,
    Mean,
}

/// Whether a layer attends to the whole text, or to a window around each token.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) enum Reach {
    #[serde(rename = "full_attention")]
    Global,
    #[serde(rename = "sliding_attention")]
    Local,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: String,
    rope_theta: f64,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let config: Self = parse_settings("config.json", json)?;
        config.shape.check()?;
        require_supported("hidden_activation", &*config.hidden_activation, "gelu")?;
        for rope in config.rope_parameters.iter().flat_map(BTreeMap::values) {
            require_supported("rope_type", &*rope.rope_type, "default")?;
        }
        if !config.shape.head_size().is_multiple_of(2) {
            let cause = Error::invalid("the size of a head", "even", config.shape.head_size());
            return Err(Error::malformed("config.json", cause));
        }
        Ok(config)
    }

    pub fn reach(&self, layer: usize) -> Reach {
        let listed = self.layer_types.as_ref().and_then(|types| types.get(layer).copied());
        let is_global = layer.is_multiple_of(self.global_attn_every_n_layers.unwrap_or(3));
        listed.unwrap_or(if is_global { Reach::Global } else { Reach::Local })
    }

    /// The greatest distance over which a token attends to another.
    pub fn farthest(&self, reach: Reach) -> usize {
        if reach == Reach::Global { usize::MAX } else { self.local_attention / 2 }
    }

    /// The base of the frequencies of the rotary embeddings.
    pub fn rope_theta(&self, reach: Reach) -> f64 {
        let listed = self.rope_parameters.as_ref().and_then(|all| all.get(&reach));
        let local = self.local_rope_theta.filter(|_| reach == Reach::Local);
        listed.map(|rope| rope.rope_theta).or(local).or(self.global_rope_theta).unwrap_or(160_000.0)
    }
}
