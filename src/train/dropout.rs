//! Dropout whose mask is a hash of a seed and the element's place: it needs no storage for the
//! backward pass, and does not depend on how the work is shared out.

use candle_core::{Result, Tensor};

#[derive(Clone, Copy)]
pub(super) struct Dropout {
    pub seed: u32,
    pub rate: f32,
}

impl Dropout {
    /// `x` is the part of a tensor that starts at its element `first`.
    #[inline(always)]
    pub fn apply(self, x: &mut [f32], first: usize) {
        let (dropped_below, gain) = ((self.rate * 65_536.0) as u32, 1.0 / (1.0 - self.rate));
        for (i, x) in x.iter_mut().enumerate() {
            let mut hash = (self.seed.wrapping_add((first + i) as u32)).wrapping_mul(0x9E37_79B1);
            hash = (hash ^ (hash >> 15)).wrapping_mul(0x85EB_CA6B);
            hash = (hash ^ (hash >> 13)).wrapping_mul(0xC2B2_AE35);
            *x *= if hash >> 16 < dropped_below { 0.0 } else { gain };
        }
    }

    pub fn apply_to_tensor(self, x: Tensor) -> Result<Tensor> {
        let mut mask = vec![1.0; x.elem_count()];
        self.apply(&mut mask, 0);
        Tensor::from_vec(mask, x.shape(), x.device())? * x
    }
}
