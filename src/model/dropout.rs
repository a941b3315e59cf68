//! Dropout whose mask is a hash of a seed and the element's place: it needs no storage for the
//! backward pass, and does not depend on how the work is shared out.

use candle_core::{Result, Tensor};

use crate::kernels::gpu::rows::dropout_mask;

#[derive(Clone, Copy)]
pub struct Dropout {
    pub seed: u32,
    pub rate: f32,
}

impl Dropout {
    pub(crate) const NONE: Self = Self { seed: 0, rate: 0.0 };

    /// The rate of dropout inside the layers is the one that the encoders were pretrained with.
    pub const LAYER_RATE: f32 = 0.1;

    /// The seeds of the passes that `mc_dropout` makes over a text. They follow from the text
    /// alone, so its opinion is always the same.
    pub fn passes(ids: &[u32]) -> impl Iterator<Item = u32> + use<> {
        const PASSES: u32 = 10;
        let text = crc32fast::hash(bytemuck::cast_slice(ids));
        (0..PASSES).map(move |pass| crc32fast::hash(bytemuck::cast_slice(&[text, pass])))
    }

    /// The dropout of one pass at a numbered place in the encoder.
    pub(super) fn at_site(pass: u32, site: usize) -> Self {
        Self {
            seed: crc32fast::hash(bytemuck::cast_slice(&[pass, site as u32])),
            rate: Self::LAYER_RATE,
        }
    }

    /// `x` is the part of a tensor that starts at its element `first`.
    #[inline(always)]
    pub fn apply(self, x: &mut [f32], first: usize) {
        let (dropped_below, gain) = ((self.rate * 65_536.0) as u32, 1.0 / (1.0 - self.rate));
        for (i, x) in (0..x.len()).zip(x) {
            let mut hash =
                (self.seed.wrapping_add(first.wrapping_add(i) as u32)).wrapping_mul(0x9E37_79B1);
            hash = (hash ^ (hash >> 15)).wrapping_mul(0x85EB_CA6B);
            hash = (hash ^ (hash >> 13)).wrapping_mul(0xC2B2_AE35);
            *x *= if hash >> 16 < dropped_below { 0.0 } else { gain };
        }
    }

    /// Gives each of these many rows the seed with which a GPU's kernel makes its part of the mask.
    pub(super) fn row_seeds(self, rows: usize, width: usize) -> impl Iterator<Item = u32> {
        (0..rows).map(move |row| self.seed.wrapping_add((row * width) as u32))
    }

    pub fn apply_to_tensor(self, x: Tensor) -> Result<Tensor> {
        if !x.device().is_cpu() {
            let (rows, width) = x.dims2()?;
            return dropout_mask(&x, self.row_seeds(rows, width), self.rate)? * x;
        }
        let mut mask = vec![1.0; x.elem_count()];
        self.apply(&mut mask, 0);
        Tensor::from_vec(mask, x.shape(), x.device())? * x
    }
}
