//! An encoder and its head as a sequence classifier that transformers can run without custom code.

use candle_core::{DType, Device, Tensor};
use serde_json::{Value, json};

use super::{Config, Encoder, Family, Layer};
use crate::model::exchange::PortableNetwork;
use crate::model::{Affine, Head, Tensors};
use crate::{Error, Result};

/// The averaging layer's input is scaled down by the first of these, and its mean up by the second. Then
/// its residual connection is a millionth of its output, and every weight and value still fits in f16.
const RESIDUAL_GAIN: f64 = 1.0 / (1u32 << 10) as f64;
const MEAN_GAIN: f64 = (1u32 << 11) as f64;

/// Scaled by this, a standardised value passes through tanh unchanged in f32.
const LINEAR_RANGE: f64 = 1.0 / (1u32 << 14) as f64;

/// DistilBERT's layer norms have this epsilon, and its configuration cannot change it.
const DISTILBERT_EPSILON: f32 = 1e-12;

pub(super) fn export(encoder: Encoder, head: Head, labels: &[String]) -> Result<PortableNetwork> {
    let classifier = StockClassifier::new(encoder, head)?;
    let (config, padding_id) = (classifier.config(labels), Some(classifier.padding_id()));
    Ok(PortableNetwork { config, padding_id, weights: classifier.weights()? })
}

struct StockClassifier {
    encoder: Encoder,
    dense: Affine,
    output: Affine,
}

impl StockClassifier {
    /// The head decides which family the export belongs to, because only DistilBERT's classifier
    /// has a ReLU, and only the others' have a tanh.
    fn new(mut encoder: Encoder, head: Head) -> Result<Self> {
        let is_mean = matches!(head, Head::Mean { .. });
        let (dense, output) = match head {
            Head::PooledRelu { dense, output } => {
                as_distilbert(&mut encoder)?;
                return Ok(Self { encoder, dense, output });
            }
            Head::Pooled { dense, output } => (dense, output),
            Head::Mean { output } | Head::State { output } => {
                if is_mean {
                    let last = encoder
                        .layers
                        .last_mut()
                        .map_or(&mut encoder.embeddings.norm, |it| &mut it.norms[1]);
                    *last = Affine {
                        weight: (&last.weight * RESIDUAL_GAIN)?,
                        bias: (&last.bias * RESIDUAL_GAIN)?,
                    };
                    encoder.layers.push(averaging_layer(&encoder.config)?);
                    encoder.config.layers += 1;
                }
                let output = Affine { weight: (output.weight / LINEAR_RANGE)?, ..output };
                (scaling(encoder.config.hidden, LINEAR_RANGE)?, output)
            }
        };
        if encoder.config.family == Family::DistilBert {
            encoder.config.family = Family::Bert;
            encoder.embeddings.segments = Some(zeros(&[1, encoder.config.hidden])?);
        }
        Ok(Self { encoder, dense, output })
    }

    fn padding_id(&self) -> usize {
        self.encoder.config.first_position.saturating_sub(1)
    }

    fn weights(mut self) -> Result<Vec<u8>> {
        self.encoder.pooler = None;
        let family = self.encoder.config.family;
        let prefixed = |(name, tensor)| (format!("{}{name}", family.prefix()), tensor);
        let mut tensors = Tensors(self.encoder.to_tensors()?.0.into_iter().map(prefixed).collect());
        let [dense, output] = family.head_names();
        tensors.put_affine(dense, &self.dense);
        tensors.put_affine(output, &self.output);
        tensors.to_bytes()
    }

    fn config(&self, labels: &[String]) -> Value {
        let config = &self.encoder.config;
        let (kind, class) = match config.family {
            Family::Bert => ("bert", "Bert"),
            Family::DistilBert => ("distilbert", "DistilBert"),
            Family::Roberta => ("roberta", "Roberta"),
        };
        let numbered = || labels.iter().enumerate();
        let mut json = json!({
            "model_type": kind,
            "architectures": [format!("{class}ForSequenceClassification")],
            "id2label": Value::from_iter(numbered().map(|(id, label)| (id.to_string(), json!(label)))),
            "label2id": Value::from_iter(numbered().map(|(id, label)| (label.clone(), json!(id)))),
            "vocab_size": config.vocabulary,
            "max_position_embeddings": config.positions,
            "pad_token_id": self.padding_id(),
        });
        let names = match &self.encoder.embeddings.segments {
            None => ["dim", "n_layers", "n_heads", "hidden_dim"],
            Some(segments) => {
                json["type_vocab_size"] = json!(segments.dims()[0]);
                json["layer_norm_eps"] = json!(config.epsilon);
                ["hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"]
            }
        };
        for (name, size) in
            names.into_iter().zip([config.hidden, config.layers, config.heads, config.intermediate])
        {
            json[name] = json!(size);
        }
        json
    }
}

/// The first segment's embedding goes into the positions, which then start at zero.
fn as_distilbert(encoder: &mut Encoder) -> Result<()> {
    let (config, embeddings) = (&mut encoder.config, &mut encoder.embeddings);
    if config.epsilon != DISTILBERT_EPSILON {
        return Err(Error::unsupported(
            "transformers has no classifier with this backbone's layer norm and a ReLU head",
            "Train with the option pooling set to mean or pooled.",
        ));
    }
    embeddings.positions = embeddings.offsets(0..config.max_tokens(), config)?;
    embeddings.segments = None;
    *config = Config {
        family: Family::DistilBert,
        positions: config.max_tokens(),
        first_position: 0,
        ..*config
    };
    Ok(())
}

/// Gives every token the standardised mean of all tokens. Equal scores make attention a mean, the
/// first norm standardises it, and the feed-forward adds nothing.
fn averaging_layer(config: &Config) -> Result<Layer> {
    let (hidden, wide) = (config.hidden, config.intermediate);
    let nothing = |outputs, inputs| -> Result<_> {
        Ok(Affine { weight: zeros(&[outputs, inputs])?, bias: zeros(&[outputs])? })
    };
    let qkv = Affine {
        weight: Tensor::cat(
            &[zeros(&[2 * hidden, hidden])?, scaling(hidden, 1.0 / RESIDUAL_GAIN)?.weight],
            0,
        )?,
        bias: zeros(&[3 * hidden])?,
    };
    let norm = Affine { weight: (zeros(&[hidden])? + 1.0)?, bias: zeros(&[hidden])? };
    Ok(Layer {
        linears: [qkv, scaling(hidden, MEAN_GAIN)?, nothing(wide, hidden)?, nothing(hidden, wide)?],
        norms: [norm.clone(), norm],
    })
}

fn scaling(size: usize, factor: f64) -> Result<Affine> {
    let identity = Tensor::eye(size, DType::F32, &Device::Cpu)?;
    Ok(Affine { weight: (identity * factor)?, bias: zeros(&[size])? })
}

fn zeros(shape: &[usize]) -> Result<Tensor> {
    Ok(Tensor::zeros(shape, DType::F32, &Device::Cpu)?)
}
