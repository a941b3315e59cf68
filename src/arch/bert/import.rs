//! The tensors of a sequence classifier of BERT's family.

use super::{Config, Encoder, Family};
use crate::Result;
use crate::arch::foreign::{Classifier, output_layer};
use crate::model::{ArchitectureName, Head, Pooling, Tensors};

pub(in crate::arch) fn classifier(config: Config, tensors: Tensors) -> Result<Classifier> {
    let [dense, output] = config.family.head_names();
    let pooling =
        if config.family == Family::DistilBert { Pooling::PooledRelu } else { Pooling::Pooled };
    let output = output_layer(&tensors, output, config.hidden)?;
    Ok(Classifier {
        architecture: ArchitectureName::Transformer,
        positions: config.max_tokens(),
        head: Head::new(pooling, output, || tensors.affine(dense, &[config.hidden; 2]))?,
        backbone: Encoder::from_tensors(config, &tensors)?.to_tensors()?,
        layers: Tensors::default(),
        pooling,
    })
}
