//! The weights of Hu and Khan's two-layer GRU, under PyTorch's names.

use candle_core::Tensor;

use crate::Result;
use crate::model::{Affine, Tensors};

#[derive(Clone)]
pub struct Gru {
    pub words: Tensor,
    /// The maps of each layer's input and of its state. Each gives the reset gate, the update gate
    /// and the candidate, in that order.
    pub layers: Vec<[Affine; 2]>,
}

const WORDS: &str = "embedding.weight";

fn name(kind: &str, map: &str, layer: usize) -> String {
    format!("gru.{kind}_{map}_l{layer}")
}

impl Gru {
    pub const WORD_WIDTH: usize = 50;
    pub const WIDTH: usize = 128;
    pub const LAYERS: usize = 2;

    /// `tensor` supplies each of the layers' tensors, by name and shape.
    pub fn new(
        words: Tensor,
        mut tensor: impl FnMut(&str, &[usize]) -> Result<Tensor>,
    ) -> Result<Self> {
        let mut affine = |map, layer, inputs| -> Result<_> {
            Ok(Affine {
                weight: tensor(&name("weight", map, layer), &[3 * Self::WIDTH, inputs])?,
                bias: tensor(&name("bias", map, layer), &[3 * Self::WIDTH])?,
            })
        };
        let layer = |i| {
            let inputs = if i == 0 { Self::WORD_WIDTH } else { Self::WIDTH };
            Ok([affine("ih", i, inputs)?, affine("hh", i, Self::WIDTH)?])
        };
        Ok(Self { words, layers: (0..Self::LAYERS).map(layer).collect::<Result<_>>()? })
    }

    pub fn from_tensors(vocabulary: usize, tensors: &Tensors) -> Result<Self> {
        Self::new(tensors.get(WORDS, &[vocabulary, Self::WORD_WIDTH])?, |name, shape| {
            tensors.get(name, shape)
        })
    }

    pub fn to_tensors(&self) -> Tensors {
        let mut tensors = Tensors::default();
        tensors.put(WORDS, &self.words);
        for (layer, maps) in self.layers.iter().enumerate() {
            for (map, affine) in ["ih", "hh"].into_iter().zip(maps) {
                tensors.put(name("weight", map, layer), &affine.weight);
                tensors.put(name("bias", map, layer), &affine.bias);
            }
        }
        tensors
    }
}
