//! MPNet: BERT's layers, with a learned bias on attention for the distance between two tokens.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use serde::Deserialize;

use super::pretrained::{
    Design, Family, Layout, Parameters, Pass, Shape, StockClassifier, attend, require_supported,
};
use crate::Result;
use crate::model::source::parse_settings;
use crate::model::{ArchitectureName, Batch};

pub(super) static MPNET: Family = Family {
    name: ArchitectureName::Mpnet,
    model_type: "mpnet",
    prefix: "mpnet.",
    words: "embeddings.word_embeddings.weight",
    design: parse,
};

/// Positions are counted from just past the padding token's id.
const FIRST_POSITION: usize = 2;
const BUCKETS: usize = 32;

#[derive(Deserialize)]
struct Mpnet {
    #[serde(flatten)]
    shape: Shape,
    hidden_act: String,
    layer_norm_eps: f32,
    relative_attention_num_buckets: usize,
}

fn parse(json: &[u8]) -> Result<Arc<dyn Design>> {
    let mut config: Mpnet = parse_settings("config.json", json)?;
    config.shape.positions = config.shape.positions.saturating_sub(FIRST_POSITION);
    config.shape.check()?;
    require_supported("hidden_act", &*config.hidden_act, "gelu")?;
    require_supported(
        "relative_attention_num_buckets",
        config.relative_attention_num_buckets,
        BUCKETS,
    )?;
    Ok(Arc::new(config))
}

/// Each direction has 16 buckets: one for each distance below 8, and then two for each doubling.
fn bucket(query: usize, key: usize) -> u32 {
    let distance = query.abs_diff(key) as u32;
    let size =
        if distance < 8 { distance } else { (8 + (distance * distance / 64).ilog2()).min(15) };
    size + 16 * u32::from(key > query)
}

impl Design for Mpnet {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn layout(&self) -> Layout {
        let Shape { hidden, intermediate, heads, layers, positions, .. } = self.shape;
        let mut layout = Layout::default();
        layout.exact(
            "embeddings.position_embeddings",
            &[FIRST_POSITION + positions, hidden],
            false,
        );
        layout.exact("embeddings.LayerNorm", &[hidden], true);
        layout.exact("encoder.relative_attention_bias", &[BUCKETS, heads], false);
        for layer in 0..layers {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            for map in ["q", "k", "v", "o"] {
                layout.linear(name(&format!("attention.attn.{map}")), [hidden, hidden], true);
            }
            layout.exact(name("attention.LayerNorm"), &[hidden], true);
            layout.linear(name("intermediate.dense"), [intermediate, hidden], true);
            layout.linear(name("output.dense"), [hidden, intermediate], true);
            layout.exact(name("output.LayerNorm"), &[hidden], true);
        }
        layout
    }

    fn forward(&self, with: &dyn Parameters, words: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        let (shape, batch) = (&self.shape, pass.batch);
        let norm = |name: &str, x: Tensor| with.layer_norm(name, &x, self.layer_norm_eps);
        let places = batch.positions().map(|position| (FIRST_POSITION + position) as u32);
        let places = Tensor::from_iter(places, &Device::Cpu)?;
        let positions = with.weight("embeddings.position_embeddings")?.index_select(&places, 0)?;
        let mut x = norm("embeddings.LayerNorm", (words + positions)?)?;
        pass.record(&x)?;

        let longest = batch.longest();
        let buckets = (0..longest * longest).map(|i| bucket(i / longest, i % longest));
        let bias = (with.weight("encoder.relative_attention_bias")?.t()?.contiguous()?)
            .index_select(&Tensor::from_iter(buckets, &Device::Cpu)?, 1)?
            .reshape((shape.heads, longest, longest))?;
        let scores = |queries: &Tensor, keys: &Tensor| {
            let (tokens, scale) = (keys.dim(1)?, (shape.head_size() as f64).sqrt());
            (queries / scale)?.matmul(&keys.t()?)?
                + bias.narrow(1, 0, tokens)?.narrow(2, 0, tokens)?
        };
        for layer in 0..shape.layers {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            let map =
                |map: &str, x: &Tensor| with.linear(&name(&format!("attention.attn.{map}")), x);
            let context =
                attend([map("q", &x)?, map("k", &x)?, map("v", &x)?], shape.heads, batch, scores)?;
            x = norm(&name("attention.LayerNorm"), (pass.drop_out(map("o", &context)?)? + x)?)?;
            let wide = with.linear(&name("intermediate.dense"), &x)?.gelu_erf()?;
            let change = pass.drop_out(with.linear(&name("output.dense"), &wide)?)?;
            x = norm(&name("output.LayerNorm"), (change + x)?)?;
            pass.record(&x)?;
        }
        Ok(x)
    }

    fn stock_classifier(&self) -> Result<StockClassifier> {
        let mut layout = Layout::default();
        layout.exact("classifier.dense", &[self.shape.hidden; 2], true);
        Ok(StockClassifier { layout, output: "classifier.out_proj" })
    }

    fn classifier_features(
        &self,
        with: &dyn Parameters,
        last: &Tensor,
        batch: &Batch,
    ) -> Result<Tensor> {
        Ok(with.exact_linear("classifier.dense", &batch.firsts(last)?)?.tanh()?)
    }
}
