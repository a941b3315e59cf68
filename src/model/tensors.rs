//! Named tensors, to and from safetensors.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Tensor};

use super::Affine;
use crate::support::error::{quoted, within_limit};
use crate::support::memory;
use crate::{Error, Result};

/// This is a hundred times the header that the deepest encoder needs.
const MAX_HEADER_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Tensors(pub BTreeMap<String, Tensor>);

impl Tensors {
    /// Parses a safetensors file. `file` is its name in error messages.
    pub fn parse(file: &str, bytes: &[u8], device: &Device) -> Result<Self> {
        let header = bytes.first_chunk().map_or(0, |length| u64::from_le_bytes(*length) as usize);
        within_limit(
            format!("the size of the header of {file} in bytes"),
            header,
            MAX_HEADER_BYTES,
        )
        .map_err(|cause| Error::malformed(file, cause))?;
        memory::require("read the weights", bytes.len() + 64 * header)?;
        // They are parsed on the CPU, so that a failure of the device is not blamed on the file.
        let tensors = candle_core::safetensors::load_buffer(bytes, &Device::Cpu)
            .map_err(|cause| Error::malformed(file, cause))?;
        let moved = tensors.into_iter().map(|(name, tensor)| Ok((name, tensor.to_device(device)?)));
        moved.collect::<Result<_>>().map(Self)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = self.0.values().map(|it| it.elem_count() * it.dtype().size_in_bytes());
        memory::require("write the weights", 2 * bytes.sum::<usize>())?;
        // transformers wants to be told the tensors' conventions.
        let metadata = [("format".to_owned(), "pt".to_owned())].into();
        Ok(safetensors::serialize(&self.0, Some(metadata)).map_err(candle_core::Error::from)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Gives the tensor `name` as f32, whatever its shape.
    pub fn any(&self, name: &str) -> Result<Tensor> {
        let tensor = self.0.get(name).ok_or_else(|| malformed(name, "is missing"))?;
        if tensor.dtype() != DType::F32 {
            memory::require("convert the weights", 4 * tensor.elem_count())?;
        }
        Ok(tensor.to_dtype(DType::F32)?)
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.any(name)?;
        if tensor.dims() != shape {
            return Err(malformed(name, &format!("has shape {:?}, not {shape:?}", tensor.dims())));
        }
        Ok(tensor)
    }

    /// Gives the tensors `name.weight`, which must have this shape, and `name.bias`.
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
