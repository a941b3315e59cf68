//! DeBERTa-v3: BERT's layers with disentangled attention. A token has no position of its own. A query also
//! meets the embedding of its distance from the key, and so does the key.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use serde::Deserialize;
use serde_json::Value;

use super::pretrained::{
    Design, Family, Layout, Parameters, Pass, Shape, StockClassifier, attend, require_supported,
};
use crate::model::source::parse_settings;
use crate::model::{ArchitectureName, Batch};
use crate::{Error, Result};

/// transformers gives version 3 the type of version 2, whose convolution it lacks.
pub(super) static DEBERTA: Family = Family {
    name: ArchitectureName::Deberta,
    model_type: "deberta-v2",
    prefix: "deberta.",
    words: "embeddings.word_embeddings.weight",
    design: parse,
};

#[derive(Deserialize)]
struct Deberta {
    #[serde(flatten)]
    shape: Shape,
    #[serde(flatten)]
    options: Options,
    hidden_act: String,
    layer_norm_eps: f32,
}

/// A field that is absent has transformers' default.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    relative_attention: bool,
    share_att_key: bool,
    position_biased_input: Option<bool>,
    /// A list, or one string with "|" between its items.
    pos_att_type: Value,
    norm_rel_ebd: String,
    position_buckets: i32,
    max_relative_positions: i32,
    type_vocab_size: usize,
    conv_kernel_size: usize,
    pooler_hidden_act: Option<String>,
}

fn parse(json: &[u8]) -> Result<Arc<dyn Design>> {
    let config: Deberta = parse_settings("config.json", json)?;
    config.shape.check()?;
    let options = &config.options;
    let terms = options.pos_att_type.to_string();
    let has_both_terms = terms.contains("c2p") && terms.contains("p2c");
    require_supported("hidden_act", &*config.hidden_act, "gelu")?;
    require_supported("relative_attention", options.relative_attention, true)?;
    require_supported("share_att_key", options.share_att_key, true)?;
    require_supported(
        "position_biased_input",
        options.position_biased_input.unwrap_or(true),
        false,
    )?;
    require_supported("pos_att_type", if has_both_terms { "p2c|c2p" } else { &terms }, "p2c|c2p")?;
    require_supported("norm_rel_ebd", &*options.norm_rel_ebd, "layer_norm")?;
    require_supported("type_vocab_size", options.type_vocab_size, 0)?;
    require_supported("conv_kernel_size", options.conv_kernel_size, 0)?;
    let most = config.farthest().min(4096);
    if !(4..=most).contains(&options.position_buckets) {
        let cause = Error::invalid(
            "position_buckets",
            format!("from 4 to {most}"),
            options.position_buckets,
        );
        return Err(Error::malformed("config.json", cause));
    }
    Ok(Arc::new(config))
}

impl Deberta {
    fn farthest(&self) -> i32 {
        let given = self.options.max_relative_positions;
        if given < 1 { self.shape.positions as i32 } else { given }
    }

    /// Finds the row of the relative embeddings for a query's position less a key's. Near distances have
    /// a row each, and the others share rows on a log scale.
    fn row(&self, distance: i32) -> usize {
        let (buckets, near) = (self.options.position_buckets, self.options.position_buckets / 2);
        let log = |distance: i32| (distance as f32 / near as f32).ln();
        let size = match distance.abs() {
            size if size <= near => size,
            size => near + (log(size) / log(self.farthest() - 1) * (near - 1) as f32).ceil() as i32,
        };
        (buckets + distance.signum() * size).clamp(0, 2 * buckets - 1) as usize
    }
}

impl Design for Deberta {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn layout(&self) -> Layout {
        let Shape { hidden, intermediate, layers, .. } = self.shape;
        let mut layout = Layout::default();
        layout.exact("embeddings.LayerNorm", &[hidden], true);
        layout.exact(
            "encoder.rel_embeddings",
            &[2 * self.options.position_buckets as usize, hidden],
            false,
        );
        layout.exact("encoder.LayerNorm", &[hidden], true);
        for layer in 0..layers {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            for map in ["self.query_proj", "self.key_proj", "self.value_proj", "output.dense"] {
                layout.linear(name(&format!("attention.{map}")), [hidden, hidden], true);
            }
            layout.exact(name("attention.output.LayerNorm"), &[hidden], true);
            layout.linear(name("intermediate.dense"), [intermediate, hidden], true);
            layout.linear(name("output.dense"), [hidden, intermediate], true);
            layout.exact(name("output.LayerNorm"), &[hidden], true);
        }
        layout
    }

    fn forward(&self, with: &dyn Parameters, words: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        let (shape, batch) = (&self.shape, pass.batch);
        let norm = |name: &str, x: &Tensor| with.layer_norm(name, x, self.layer_norm_eps);
        let mut x = norm("embeddings.LayerNorm", words)?;
        pass.record(&x)?;

        // Only the rows of the distances that occur in the batch are projected.
        let reach = batch.longest() - 1;
        let rows =
            Vec::from_iter((-(reach as i32)..=reach as i32).map(|distance| self.row(distance)));
        let (first, count) = (rows[0], rows[2 * reach] - rows[0] + 1);
        let distances = with.weight("encoder.rel_embeddings")?.narrow(0, first, count)?;
        let distances = norm("encoder.LayerNorm", &distances)?;
        let row = |query: usize, key: usize| rows[reach + query - key] - first;

        for layer in 0..shape.layers {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            let map = |map: &str, x: &Tensor| with.linear(&name(&format!("attention.{map}")), x);
            let qkv = [
                map("self.query_proj", &x)?,
                map("self.key_proj", &x)?,
                map("self.value_proj", &x)?,
            ];
            let by_head = |name| -> Result<_> {
                let projected = map(name, &distances)?.reshape((count, shape.heads, ()))?;
                Ok(projected.permute((1, 2, 0))?.contiguous()?)
            };
            let (as_queries, as_keys) = (by_head("self.query_proj")?, by_head("self.key_proj")?);
            let scores = |queries: &Tensor, keys: &Tensor| {
                let tokens = keys.dim(1)?;
                // `products` has each token against each distance, and `place` finds a pair's in it.
                let of_pairs = |products: Tensor, place: &dyn Fn(usize, usize) -> usize| {
                    let places = (0..tokens * tokens).map(|i| place(i / tokens, i % tokens) as u32);
                    (products.flatten_from(1)?)
                        .index_select(&Tensor::from_iter(places, &Device::Cpu)?, 1)?
                        .reshape((shape.heads, tokens, tokens))
                };
                let of_query = of_pairs(queries.matmul(&as_keys)?, &|q, k| q * count + row(q, k))?;
                let of_key = of_pairs(keys.matmul(&as_queries)?, &|q, k| k * count + row(q, k))?;
                ((queries.matmul(&keys.t()?)? + of_query)? + of_key)?
                    / (3.0 * shape.head_size() as f64).sqrt()
            };
            let change =
                pass.drop_out(map("output.dense", &attend(qkv, shape.heads, batch, scores)?)?)?;
            x = norm(&name("attention.output.LayerNorm"), &(change + x)?)?;
            let wide = with.linear(&name("intermediate.dense"), &x)?.gelu_erf()?;
            let change = pass.drop_out(with.linear(&name("output.dense"), &wide)?)?;
            x = norm(&name("output.LayerNorm"), &(change + x)?)?;
            pass.record(&x)?;
        }
        Ok(x)
    }

    fn stock_classifier(&self) -> Result<StockClassifier> {
        let activation = self.options.pooler_hidden_act.as_deref().unwrap_or("gelu");
        require_supported("pooler_hidden_act", activation, "gelu")?;
        let mut layout = Layout::default();
        layout.exact("pooler.dense", &[self.shape.hidden; 2], true);
        Ok(StockClassifier { layout, output: "classifier" })
    }

    fn classifier_features(
        &self,
        with: &dyn Parameters,
        last: &Tensor,
        batch: &Batch,
    ) -> Result<Tensor> {
        Ok(with.exact_linear("pooler.dense", &batch.firsts(last)?)?.gelu_erf()?)
    }
}
