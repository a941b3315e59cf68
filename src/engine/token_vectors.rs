//! A backbone's embeddings of its tokens, centred and rounded to bytes, for matching words by look-up.

use candle_core::Tensor;

use crate::kernels::rows;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct TokenVectors<'a> {
    bytes: &'a [i8],
    /// For each token, the factor that gives its bytes a length of 1, and its squared length before.
    scales: &'a [[f32; 2]],
    width: usize,
}

impl<'a> TokenVectors<'a> {
    pub(super) fn write(embeddings: &Tensor, width: usize, to: &mut SectionWriter) -> Result<()> {
        if embeddings.dims2()?.1 != width || embeddings.elem_count() == 0 {
            return Err(Error::malformed("model", "its embeddings are not of its hidden size"));
        }
        let (mean, mut bytes, mut scales) = (embeddings.mean(0)?, Vec::new(), Vec::new());
        for token in 0..embeddings.dim(0)? {
            let centred = (embeddings.get(token)? - &mean)?.to_vec1::<f32>()?;
            let step = centred.iter().fold(1e-9f32, |most, it| most.max(it.abs())) / 127.0;
            bytes.extend(centred.iter().map(|it| (it / step).round() as i8));
            let squared_length = rows::dot(&centred, &centred).max(1e-18);
            scales.push([step / squared_length.sqrt(), squared_length]);
        }
        to.push(&bytes);
        to.push(&scales);
        Ok(())
    }

    pub(super) fn read(from: &mut SectionReader<'a>) -> Self {
        let (bytes, scales): (&[i8], &[[f32; 2]]) = (from.take(), from.take());
        Self { bytes, scales, width: bytes.len() / scales.len() }
    }

    pub fn count(&self) -> usize {
        self.scales.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Sums the tokens' directions, each weighted by its squared length. An encoder's embeddings are short
    /// for words such as "the", which then count for less.
    #[inline(always)]
    pub fn sum(&self, tokens: &[u32]) -> Vec<f32> {
        let mut sum = vec![0.0; self.width];
        for &token in tokens {
            let [scale, weight] = self.scales[token as usize];
            let bytes = &self.bytes[token as usize * self.width..][..self.width];
            let factor = scale * weight;
            sum.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum += factor * f32::from(byte));
        }
        sum
    }
}
