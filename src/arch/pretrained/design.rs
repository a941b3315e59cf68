//! What one kind of encoder must say of itself.

use std::fmt::Debug;

use candle_core::Tensor;
use serde::Deserialize;

use super::Parameters;
use crate::model::{Batch, Dropout, States, Tensors, Tokenizer};
use crate::support::watch::Stop;
use crate::{Error, Result};

/// One encoder's configuration, and the computation that follows from it.
pub(in crate::arch) trait Design: Send + Sync {
    fn shape(&self) -> &Shape;

    /// Lists its tensors, but for the word embeddings.
    fn layout(&self) -> Layout;

    /// Takes the tokens' word embeddings to the last layer's output.
    fn forward(&self, with: &dyn Parameters, words: &Tensor, pass: &mut Pass) -> Result<Tensor>;

    /// Describes transformers' sequence classifier on this encoder.
    fn stock_classifier(&self) -> Result<StockClassifier>;

    /// Computes the input of that classifier's output layer, with a row for each text.
    fn classifier_features(
        &self,
        with: &dyn Parameters,
        last: &Tensor,
        batch: &Batch,
    ) -> Result<Tensor>;

    fn tokenizer(&self, json: &[u8], max_tokens: usize) -> Result<Tokenizer> {
        let Shape { vocabulary, positions, .. } = *self.shape();
        Tokenizer::of_pieces(json, vocabulary, positions, max_tokens)
    }

    /// Brings a checkpoint's tensors into the form that the layout describes.
    fn prepare(&self, tensors: Tensors) -> Result<Tensors> {
        Ok(tensors)
    }
}

/// The sizes that every `config.json` of transformers has.
#[derive(Clone, Copy, Deserialize)]
pub(in crate::arch) struct Shape {
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    #[serde(rename = "hidden_size")]
    pub hidden: usize,
    #[serde(rename = "num_hidden_layers")]
    pub layers: usize,
    #[serde(rename = "num_attention_heads")]
    pub heads: usize,
    #[serde(rename = "intermediate_size")]
    pub intermediate: usize,
    /// The most tokens that a text may have.
    #[serde(rename = "max_position_embeddings")]
    pub positions: usize,
}

impl Shape {
    pub fn check(&self) -> Result<()> {
        let malformed = |error| Err(Error::malformed("config.json", error));
        for (name, value, least, most) in [
            ("the vocabulary size", self.vocabulary, 1, 1 << 20),
            ("the hidden size", self.hidden, 4, 2048),
            ("the number of layers", self.layers, 0, 48),
            ("the number of heads", self.heads, 1, (self.hidden / 4).min(64)),
            ("the intermediate size", self.intermediate, 1, 8192),
            ("the number of positions", self.positions, 3, 1 << 17),
        ] {
            if !(least..=most).contains(&value) {
                return malformed(Error::invalid(name, format!("from {least} to {most}"), value));
            }
        }
        if !self.hidden.is_multiple_of(self.heads) {
            let expected = "a multiple of the heads";
            return malformed(Error::invalid("the hidden size", expected, self.hidden));
        }
        Ok(())
    }

    pub fn head_size(&self) -> usize {
        self.hidden / self.heads
    }
}

/// Refuses a field of `config.json` that asks for another computation than the one that is implemented.
pub(in crate::arch) fn require_supported<T: PartialEq + Debug>(
    field: &str,
    value: T,
    supported: T,
) -> Result<()> {
    if value == supported {
        return Ok(());
    }
    Err(Error::unsupported(
        format!("config.json has {field} {:.200}, which is not supported", format!("{value:?}")),
        format!("With this model_type it must be {supported:?}."),
    ))
}

/// The names and the shapes of tensors.
#[derive(Default)]
pub(in crate::arch) struct Layout {
    /// The maps that take adapters, and that are packed in int8, with their outputs and inputs.
    pub(super) linears: Vec<(String, [usize; 2])>,
    /// Every other tensor, which includes the biases of those maps.
    pub(super) others: Vec<(String, Vec<usize>)>,
}

impl Layout {
    pub fn linear(&mut self, name: String, shape: [usize; 2], has_bias: bool) {
        self.others.extend(has_bias.then(|| (format!("{name}.bias"), vec![shape[0]])));
        self.linears.push((name, shape));
    }

    /// Adds a layer norm, a table, or a map that is always computed exactly.
    pub fn exact(&mut self, name: impl AsRef<str>, shape: &[usize], has_bias: bool) {
        let name = name.as_ref();
        self.others.extend(has_bias.then(|| (format!("{name}.bias"), vec![shape[0]])));
        self.others.push((format!("{name}.weight"), shape.to_vec()));
    }
}

pub(in crate::arch) struct StockClassifier {
    /// The tensors that [`Design::classifier_features`] reads.
    pub layout: Layout,
    /// The name of the output layer.
    pub output: &'static str,
}

/// One batch on its way through the layers.
pub(in crate::arch) struct Pass<'a> {
    pub batch: &'a Batch,
    dropout: &'a mut dyn FnMut(f32) -> Dropout,
    stop: &'a Stop,
    /// The sum of the outputs that were recorded, and their number.
    total: Option<(Tensor, usize)>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        batch: &'a Batch,
        dropout: &'a mut dyn FnMut(f32) -> Dropout,
        stop: &'a Stop,
    ) -> Self {
        Self { batch, dropout, stop, total: None }
    }

    pub fn drop_out(&mut self, x: Tensor) -> Result<Tensor> {
        let dropout = (self.dropout)(Dropout::LAYER_RATE);
        Ok(if dropout.rate == 0.0 { x } else { dropout.apply_to_tensor(x)? })
    }

    /// Adds a layer's output to the summary that the density reads. A cancelled pass ends here.
    pub fn record(&mut self, x: &Tensor) -> Result<()> {
        self.total = Some(match self.total.take() {
            Some((total, terms)) => ((total + x.detach())?, terms + 1),
            None => (x.detach(), 1),
        });
        self.stop.check()
    }

    pub(super) fn states(&self, last: &Tensor) -> Result<Vec<States>> {
        let (total, terms) = self.total.as_ref().map_or((last, 1), |(sum, terms)| (sum, *terms));
        Ok(self.batch.states(last, total, terms)?)
    }
}
