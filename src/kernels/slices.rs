//! Tensors as plain slices, for the custom operations.

use candle_core::{CpuStorage, Layout, Result, Storage, Tensor, bail};

/// Cuts `values` into consecutive slices of the given lengths.
pub fn cut(mut values: &mut [f32], lengths: impl Iterator<Item = usize>) -> Vec<&mut [f32]> {
    lengths.map_while(|length| values.split_off_mut(..length)).collect()
}

pub fn contiguous<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else {
        bail!("a fused operation needs a contiguous tensor")
    };
    Ok(&storage.as_slice()?[start..end])
}

pub fn with_slice<T>(tensor: &Tensor, work: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    match &*storage {
        Storage::Cpu(storage) => Ok(work(contiguous(storage, layout)?)),
        _ => bail!("a fused operation needs a tensor on the CPU"),
    }
}
