//! ModernBERT: norms before each block, rotary position embeddings (RoPE), a gated feed-forward block, and
//! in most layers attention within a sliding window.

mod config;

use std::sync::Arc;

use candle_core::{D, Device, Tensor};

use self::config::{ClassifierPooling, Config, Reach};
use super::pretrained::{
    Design, Family, Layout, Parameters, Pass, Shape, StockClassifier, attend, require_supported,
};
use crate::Result;
use crate::model::{ArchitectureName, Batch, standardise};

pub(super) static MODERNBERT: Family = Family {
    name: ArchitectureName::Modernbert,
    model_type: "modernbert",
    prefix: "model.",
    words: "embeddings.tok_embeddings.weight",
    design: |json| Ok(Arc::new(Config::parse(json)?)),
};

/// What the layers of one reach know of positions, for texts up to some length.
struct Positions {
    cosines: Tensor,
    sines: Tensor,
    /// It is minus infinity for a key outside the query's window, and otherwise 0.
    mask: Tensor,
}

impl Positions {
    fn new(config: &Config, reach: Reach, tokens: usize) -> candle_core::Result<Self> {
        let (size, theta) = (config.shape.head_size(), config.rope_theta(reach));
        let frequency = |i: usize| theta.powf(-2.0 * (i % (size / 2)) as f64 / size as f64) as f32;
        let frequencies = Vec::from_iter((0..size).map(frequency));
        let angles = (0..tokens).flat_map(|at| frequencies.iter().map(move |it| at as f32 * it));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((tokens, size))?;
        let is_seen = |i: usize| (i / tokens).abs_diff(i % tokens) <= config.farthest(reach);
        let mask = (0..tokens * tokens).map(|i| if is_seen(i) { 0.0 } else { f32::NEG_INFINITY });
        let mask = Tensor::from_iter(mask, &Device::Cpu)?.reshape((tokens, tokens))?;
        Ok(Self { cosines: angles.cos()?, sines: angles.sin()?, mask })
    }

    fn scores(&self, queries: &Tensor, keys: &Tensor) -> candle_core::Result<Tensor> {
        let (_, tokens, size) = keys.dims3()?;
        let rotated = |x: &Tensor| {
            let halves = x.chunk(2, D::Minus1)?;
            let turned = Tensor::cat(&[&halves[1].neg()?, &halves[0]], D::Minus1)?;
            x.broadcast_mul(&self.cosines.narrow(0, 0, tokens)?)?
                + turned.broadcast_mul(&self.sines.narrow(0, 0, tokens)?)?
        };
        let scores = (rotated(queries)? / (size as f64).sqrt())?.matmul(&rotated(keys)?.t()?)?;
        scores.broadcast_add(&self.mask.narrow(0, 0, tokens)?.narrow(1, 0, tokens)?)
    }
}

impl Design for Config {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn layout(&self) -> Layout {
        let Shape { hidden, intermediate, layers, .. } = self.shape;
        let mut layout = Layout::default();
        layout.exact("embeddings.norm", &[hidden], self.norm_bias);
        layout.exact("final_norm", &[hidden], self.norm_bias);
        for layer in 0..layers {
            let name = |part: &str| format!("layers.{layer}.{part}");
            if layer > 0 {
                layout.exact(name("attn_norm"), &[hidden], self.norm_bias);
            }
            layout.linear(name("attn.Wqkv"), [3 * hidden, hidden], self.attention_bias);
            layout.linear(name("attn.Wo"), [hidden, hidden], self.attention_bias);
            layout.exact(name("mlp_norm"), &[hidden], self.norm_bias);
            layout.linear(name("mlp.Wi"), [2 * intermediate, hidden], self.mlp_bias);
            layout.linear(name("mlp.Wo"), [hidden, intermediate], self.mlp_bias);
        }
        layout
    }

    /// It was pretrained with no dropout in its layers, and has none here.
    fn forward(&self, with: &dyn Parameters, words: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        let batch = pass.batch;
        let norm = |name: &str, x: &Tensor| with.layer_norm(name, x, self.norm_eps);
        let global = Positions::new(self, Reach::Global, batch.longest())?;
        let local = Positions::new(self, Reach::Local, batch.longest())?;
        let mut x = norm("embeddings.norm", words)?;
        for layer in 0..self.shape.layers {
            // The residual stream grows from layer to layer, and the last ones would drown the summary.
            pass.record(&standardise(&x.detach(), self.norm_eps)?)?;
            let name = |part: &str| format!("layers.{layer}.{part}");
            let input = if layer == 0 { x.clone() } else { norm(&name("attn_norm"), &x)? };
            let qkv = with.linear(&name("attn.Wqkv"), &input)?.chunk(3, 1)?;
            let qkv = std::array::from_fn(|i| qkv[i].clone());
            let positions = if self.reach(layer) == Reach::Global { &global } else { &local };
            let context = attend(qkv, self.shape.heads, batch, |q, k| positions.scores(q, k))?;
            x = (x + with.linear(&name("attn.Wo"), &context)?)?;
            let wide = with.linear(&name("mlp.Wi"), &norm(&name("mlp_norm"), &x)?)?.chunk(2, 1)?;
            x = (x + with.linear(&name("mlp.Wo"), &(wide[0].gelu_erf()? * &wide[1])?)?)?;
        }
        let last = norm("final_norm", &x)?;
        pass.record(&standardise(&last.detach(), self.norm_eps)?)?;
        Ok(last)
    }

    fn stock_classifier(&self) -> Result<StockClassifier> {
        let activation = self.classifier_activation.as_deref().unwrap_or("gelu");
        require_supported("classifier_activation", activation, "gelu")?;
        let mut layout = Layout::default();
        layout.exact("head.dense", &[self.shape.hidden; 2], self.classifier_bias);
        layout.exact("head.norm", &[self.shape.hidden], self.norm_bias);
        Ok(StockClassifier { layout, output: "classifier" })
    }

    fn classifier_features(
        &self,
        with: &dyn Parameters,
        last: &Tensor,
        batch: &Batch,
    ) -> Result<Tensor> {
        let pooled = match self.classifier_pooling {
            ClassifierPooling::Cls => batch.firsts(last)?,
            ClassifierPooling::Mean => batch.means(last)?,
        };
        with.layer_norm(
            "head.norm",
            &with.exact_linear("head.dense", &pooled)?.gelu_erf()?,
            self.norm_eps,
        )
    }
}
