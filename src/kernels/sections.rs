//! A run of arrays that is used where it lies, in a mapped file or in memory.
//!
//! Each array follows its length in bytes, and each length and array starts on a cache line.

use bytemuck::Pod;
use candle_core::Tensor;
use memmap2::{Mmap, MmapMut};

use crate::{Error, Result};

pub const LINE: usize = 64;

#[derive(Default)]
pub struct SectionWriter(Vec<u8>);

impl SectionWriter {
    pub fn push<T: Pod>(&mut self, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        for piece in [&(bytes.len() as u64).to_ne_bytes(), bytes] {
            self.0.extend_from_slice(piece);
            self.0.resize(self.0.len().next_multiple_of(LINE), 0);
        }
    }

    pub fn push_tensor(&mut self, tensor: &Tensor) -> Result<()> {
        self.push(&values(tensor)?);
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Copies the sections into memory that is aligned as a mapped file is.
    pub fn finish(self) -> Result<Mmap> {
        let copy = || {
            let mut memory = MmapMut::map_anon(self.0.len())?;
            memory.copy_from_slice(&self.0);
            memory.make_read_only()
        };
        copy().map_err(|cause| Error::Tensor(cause.into()))
    }
}

pub fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

/// Reads what a `SectionWriter` wrote, in the same order. A file has passed its checksum by now.
pub struct SectionReader<'a>(pub &'a [u8]);

impl<'a> SectionReader<'a> {
    pub fn take<T: Pod>(&mut self) -> &'a [T] {
        let (length, rest) = self.0.split_at(LINE);
        let length = bytemuck::pod_read_unaligned::<u64>(&length[..8]) as usize;
        self.0 = &rest[length.next_multiple_of(LINE)..];
        bytemuck::cast_slice(&rest[..length])
    }
}
