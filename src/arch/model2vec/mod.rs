//! Static embeddings in model2vec's format: a vector for each token, and no layers. A text is the mean of
//! its known tokens, so the order of its words does not count.

use std::sync::Arc;

use candle_core::{DType, Tensor};
use serde::Deserialize;

use super::pretrained::{Design, Family, Layout, Parameters, Pass, Shape, StockClassifier};
use crate::model::source::parse_settings;
use crate::model::{ArchitectureName, Batch, MAX_TOKENS, MAX_WEIGHT_BYTES, Tensors, Tokenizer};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::{Error, Result};

const WORDS: &str = "embeddings";

pub(super) static MODEL2VEC: Family = Family {
    name: ArchitectureName::Model2vec,
    model_type: "model2vec",
    prefix: "",
    words: WORDS,
    design: parse,
};

struct Static(Shape);

fn parse(json: &[u8]) -> Result<Arc<dyn Design>> {
    #[derive(Deserialize)]
    struct Config {
        hidden_dim: usize,
    }
    let Config { hidden_dim: hidden } = parse_settings("config.json", json)?;
    // Only the table says how many tokens it has, and it refuses any other when that is looked up.
    let shape = Shape {
        vocabulary: 1 << 20,
        hidden,
        layers: 0,
        heads: 1,
        intermediate: 1,
        positions: MAX_TOKENS,
    };
    shape.check().map(|()| Arc::new(Static(shape)) as _)
}

fn no_classifier() -> Error {
    Error::unsuitable(
        "the model is not a sequence classifier: it has only static embeddings",
        "To train a classifier on them, give the model to train_enn as the backbone.",
    )
}

impl Design for Static {
    fn shape(&self) -> &Shape {
        &self.0
    }

    fn layout(&self) -> Layout {
        Layout::default()
    }

    fn forward(&self, _: &dyn Parameters, words: &Tensor, _: &mut Pass) -> Result<Tensor> {
        Ok(words.clone())
    }

    fn stock_classifier(&self) -> Result<StockClassifier> {
        Err(no_classifier())
    }

    fn classifier_features(&self, _: &dyn Parameters, _: &Tensor, _: &Batch) -> Result<Tensor> {
        Err(no_classifier())
    }

    fn tokenizer(&self, json: &[u8], max_tokens: usize) -> Result<Tokenizer> {
        let Shape { vocabulary, positions, .. } = self.0;
        Ok(Tokenizer::of_pieces(json, vocabulary, positions, max_tokens)?.with_known_pieces_only())
    }

    /// A quantised vocabulary has a `mapping` from tokens to shared vectors. A token may also have a weight.
    fn prepare(&self, mut tensors: Tensors) -> Result<Tensors> {
        let mut words = tensors.any(WORDS)?;
        if let Some(mapping) = tensors.0.get("mapping") {
            let bytes = size_of::<f32>() * mapping.elem_count() * self.0.hidden;
            within_limit("the size of the embeddings in bytes", bytes, MAX_WEIGHT_BYTES)?;
            memory::require("expand the embeddings", bytes)?;
            let shared = tensors.get(WORDS, &[words.dim(0)?, self.0.hidden])?;
            words = shared.index_select(&mapping.to_dtype(DType::U32)?, 0)?;
        }
        if tensors.has("weights") {
            memory::require("weigh the embeddings", size_of::<f32>() * words.elem_count())?;
            let (rows, _) = words.dims2()?;
            words = words.broadcast_mul(&tensors.get("weights", &[rows])?.unsqueeze(1)?)?;
        }
        tensors.put(WORDS, &words);
        Ok(tensors)
    }
}
