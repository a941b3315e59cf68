//! Named tensors, to and from safetensors.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Tensor};

use super::Affine;
use crate::error::quoted;
use crate::{Error, Result};

#[derive(Default)]
pub struct Tensors(pub BTreeMap<String, Tensor>);

impl Tensors {
    /// `file` is for messages.
    pub fn parse(file: &str, bytes: &[u8], device: &Device) -> Result<Self> {
        let tensors = candle_core::safetensors::load_buffer(bytes, device)
            .map_err(|cause| Error::malformed(file, cause))?;
        Ok(Self(tensors.into_iter().collect()))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // transformers wants to be told the tensors' conventions.
        let metadata = [("format".to_owned(), "pt".to_owned())].into();
        Ok(safetensors::serialize(&self.0, Some(metadata)).map_err(candle_core::Error::from)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The tensor `name`, as f32, of whatever shape.
    pub fn any(&self, name: &str) -> Result<Tensor> {
        let tensor = self.0.get(name).ok_or_else(|| malformed(name, "is missing"))?;
        Ok(tensor.to_dtype(DType::F32)?)
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.any(name)?;
        if tensor.dims() != shape {
            return Err(malformed(name, &format!("has shape {:?}, not {shape:?}", tensor.dims())));
        }
        Ok(tensor)
    }

    /// `name.weight` of the given shape, and `name.bias`.
    pub fn affine(&self, name: &str, shape: &[usize]) -> Result<Affine> {
        Ok(Affine {
            weight: self.get(&format!("{name}.weight"), shape)?,
            bias: self.get(&format!("{name}.bias"), &shape[..1])?,
        })
    }

    pub fn put(&mut self, name: impl Into<String>, tensor: &Tensor) {
        self.0.insert(name.into(), tensor.clone());
    }

    pub fn put_affine(&mut self, name: &str, affine: &Affine) {
        self.put(format!("{name}.weight"), &affine.weight);
        self.put(format!("{name}.bias"), &affine.bias);
    }
}

fn malformed(name: &str, problem: &str) -> Error {
    Error::malformed("model", format!("the tensor {} {problem}", quoted(name)))
}
