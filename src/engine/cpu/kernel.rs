//! The vector instructions, chosen at run time, and the one loop that is written for each.

#![allow(unsafe_code)]

/// A tile of the product is `ROWS` tokens by `PANELS * PANEL` outputs.
pub const ROWS: usize = 4;
pub const PANEL: usize = 16;
pub const PANELS: usize = 4;

/// One step along the inputs is `QUADS` groups of four.
pub const QUADS: usize = 4;
pub const STEP: usize = 4 * QUADS;

pub type TokenStep = [[[u8; 4]; QUADS]; ROWS];
pub type WeightStep = [[[i8; 4]; PANEL]; QUADS];
pub type Tile = [[[i32; PANEL]; PANELS]; ROWS];

/// Instructions that this processor has: there is no other way to get one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
}

impl Kernel {
    pub const PORTABLE: Self = Self(Instructions::Portable);

    /// Slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            (Instructions::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(target_arch = "x86_64")]
            (
                Instructions::Avx512Vnni,
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512vnni"),
            ),
        ]
        .into_iter()
        .filter_map(|(instructions, present)| present.then_some(Self(instructions)))
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni => "avx512-vnni",
        }
    }

    /// Compiles `work` once for each set of instructions. It, and whatever it calls that should be
    /// vectorised, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorised<T>(self, work: impl FnOnce() -> T) -> T {
        match self.0 {
            Instructions::Portable => work(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx2 => unsafe { x86::with_avx2(work) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx512Vnni => unsafe { x86::with_avx512(work) },
        }
    }

    /// `weights` is `PANELS` panels, one after another, each as many steps long as `tokens`.
    #[inline(always)]
    pub fn multiply(self, tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
        match self.0 {
            Instructions::Portable => multiply_portable(tokens, weights, tile),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx2 => unsafe { x86::multiply_avx2(tokens, weights, tile) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx512Vnni => unsafe { x86::multiply_vnni(tokens, weights, tile) },
        }
    }
}

fn multiply_portable(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
    for (p, panel) in weights.chunks_exact(tokens.len()).enumerate() {
        let mut sums = [[0; PANEL]; ROWS];
        for (tokens, weights) in tokens.iter().zip(panel) {
            for (sums, token) in sums.iter_mut().zip(tokens) {
                for (quad, columns) in token.iter().zip(weights) {
                    for (sum, column) in sums.iter_mut().zip(columns) {
                        let product = |(&a, &w)| i32::from(a) * i32::from(w);
                        *sum += quad.iter().zip(column).map(product).sum::<i32>();
                    }
                }
            }
        }
        tile.iter_mut().zip(sums).for_each(|(row, sums)| row[p] = sums);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use bytemuck::cast;

    use super::{PANELS, QUADS, ROWS, Tile, TokenStep, WeightStep};

    #[target_feature(enable = "avx2,fma")]
    pub fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[target_feature(enable = "avx512f,avx512bw")]
    pub fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    /// AVX2 multiplies bytes into 16-bit sums. Packing scales the weights so that a whole step
    /// fits there, which saves widening after every multiplication.
    #[target_feature(enable = "avx2")]
    #[inline(never)]
    pub fn multiply_avx2(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
        let ones = _mm256_set1_epi16(1);
        for (p, panel) in weights.chunks_exact(tokens.len()).enumerate() {
            let mut sums = [[_mm256_setzero_si256(); 2]; ROWS];
            for (tokens, weights) in tokens.iter().zip(panel) {
                let mut narrow = [[_mm256_setzero_si256(); 2]; ROWS];
                for q in 0..QUADS {
                    let halves: [__m256i; 2] = cast(weights[q]);
                    for (narrow, token) in narrow.iter_mut().zip(tokens) {
                        let quad = _mm256_set1_epi32(i32::from_ne_bytes(token[q]));
                        for (narrow, half) in narrow.iter_mut().zip(halves) {
                            *narrow = _mm256_add_epi16(*narrow, _mm256_maddubs_epi16(quad, half));
                        }
                    }
                }
                for (sum, &narrow) in sums.as_flattened_mut().iter_mut().zip(narrow.as_flattened()) {
                    *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(narrow, ones));
                }
            }
            tile.iter_mut().zip(sums).for_each(|(row, sums)| row[p] = cast(sums));
        }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
    #[inline(never)]
    pub fn multiply_vnni(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
        let steps = tokens.len();
        let panels: [&[WeightStep]; PANELS] =
            std::array::from_fn(|p| &weights[p * steps..][..steps]);
        let mut sums = [[_mm512_setzero_si512(); PANELS]; ROWS];
        for (step, tokens) in tokens.iter().enumerate() {
            for q in 0..QUADS {
                for (sums, token) in sums.iter_mut().zip(tokens) {
                    let quad = _mm512_set1_epi32(i32::from_ne_bytes(token[q]));
                    for (sum, panel) in sums.iter_mut().zip(panels) {
                        // SAFETY: both types are 64 bytes of plain data.
                        let columns =
                            unsafe { transmute::<[[i8; 4]; 16], __m512i>(panel[step][q]) };
                        *sum = _mm512_dpbusd_epi32(*sum, quad, columns);
                    }
                }
            }
        }
        // SAFETY: each vector holds the 16 sums of one panel, in order.
        *tile = unsafe { transmute::<[[__m512i; PANELS]; ROWS], Tile>(sums) };
    }
}
