//! These encoders from and to the files of other libraries.

use serde_json::{Map, Value, json};

use super::parameters::{Exact, STOCK};
use super::{Encoder, Family, StockClassifier};
use crate::Result;
use crate::arch::Description;
use crate::arch::foreign::{Classifier, output_layer};
use crate::model::exchange::PortableNetwork;
use crate::model::source::parse_settings;
use crate::model::{Head, ModelFile, Pooling, Tensors};

impl Family {
    /// Reads a sequence classifier of transformers.
    pub fn classifier(&self, config_json: &[u8], tensors: Tensors) -> Result<Classifier> {
        let design = (self.design)(config_json)?;
        let StockClassifier { layout, output } = design.stock_classifier()?;
        let head = Head::State { output: output_layer(&tensors, output, design.shape().hidden)? };
        let mut layers = Tensors::default();
        for (name, shape) in layout.others {
            layers.put(format!("{STOCK}{name}"), &tensors.get(&name, &shape)?);
        }
        Ok(Classifier {
            architecture: self.name,
            positions: design.shape().positions,
            backbone: Exact::read(self, &*design, tensors)?.tensors,
            layers,
            pooling: Pooling::State,
            head,
        })
    }

    /// An imported classifier goes out as it came in. No stock classifier computes a head that was trained
    /// here, so such a model is the bare encoder, with the head's tensors beside it.
    pub(super) fn portable(
        &self,
        model: &Description,
        Encoder { design, parameters, is_classifier }: Encoder<Exact>,
        head: &Head,
    ) -> Result<PortableNetwork> {
        let mut config: Map<String, Value> =
            parse_settings(ModelFile::Config.file_name(), &model.config)?;
        let labels = model.manifest.output_labels();
        let numbered = || labels.iter().enumerate();
        config.insert(
            "id2label".into(),
            numbered().map(|(id, it)| (id.to_string(), json!(it))).collect(),
        );
        config.insert(
            "label2id".into(),
            numbered().map(|(id, it)| (it.clone(), json!(id))).collect(),
        );
        // The weights are in f32 now, whatever they came in.
        config.retain(|field, _| !field.ends_with("dtype"));

        let mut tensors = parameters.tensors;
        if is_classifier {
            let StockClassifier { layout, output } = design.stock_classifier()?;
            let prefixed = |(name, tensor)| match layout.others.iter().any(|it| it.0 == name) {
                true => (name, tensor),
                false => (format!("{}{name}", self.prefix), tensor),
            };
            tensors = Tensors(tensors.0.into_iter().map(prefixed).collect());
            tensors.put_affine(output, head.output());
        } else {
            config.remove("architectures");
            tensors.0.extend(head.to_tensors().0);
        }
        let padding_id = config.get("pad_token_id").and_then(Value::as_u64).unwrap_or(0) as usize;
        Ok(PortableNetwork {
            config: config.into(),
            weights: tensors.to_bytes()?,
            padding_id: Some(padding_id),
        })
    }
}
