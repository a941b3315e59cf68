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
pub type Tile = [[[i32; PANEL]; PANELS]; ROWS];

/// The weights of one panel for one step along the inputs. Each weight is its level times its gain.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WeightStep {
    pub levels: [[[i8; 4]; PANEL]; QUADS],
    /// Each output has one gain for the first two inputs of every quad, and one for the last two.
    /// They are all 1 unless the kernel has narrow sums.
    pub gains: [[i16; 2]; PANEL],
}

// SAFETY: integers only, so zero is a value.
unsafe impl bytemuck::Zeroable for WeightStep {}
// SAFETY: integers only, and both fields are whole cache lines, so there is no padding.
unsafe impl bytemuck::Pod for WeightStep {}

/// A set of vector instructions. A value of this type proves that the processor has them.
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

    /// Lists the kernels that this processor can run, the slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            (Instructions::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (
                Instructions::Avx2,
                is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            ),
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

    /// AVX2 multiplies bytes into 16-bit sums. Weights packed for it keep a whole step within
    /// those, and widening then multiplies by the gains at no extra cost.
    pub fn has_narrow_sums(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => true,
            _ => false,
        }
    }

    /// Whether its registers hold the sums of more than 16 queries of attention.
    pub fn has_many_registers(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni => true,
            _ => false,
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
    /// They were packed for this kernel, or for any if this is the portable one.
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

/// The sums cannot overflow. They wrap only because checks would keep the loops scalar.
fn multiply_portable(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
    for (p, panel) in weights.chunks_exact(tokens.len()).enumerate() {
        let mut sums = [[0; PANEL]; ROWS];
        for (tokens, weights) in tokens.iter().zip(panel) {
            for (output, gains) in weights.gains.iter().enumerate() {
                let column: [i16; STEP] = std::array::from_fn(|input| {
                    i16::from(weights.levels[input / 4][output][input % 4])
                        .wrapping_mul(gains[input % 4 / 2])
                });
                for (sums, token) in sums.iter_mut().zip(tokens) {
                    let product = |(&a, w)| i32::from(a) * i32::from(w);
                    let products = token.as_flattened().iter().zip(column).map(product);
                    sums[output] = products.fold(sums[output], i32::wrapping_add);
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

    #[target_feature(enable = "avx2")]
    #[inline(never)]
    pub fn multiply_avx2(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
        for (p, panel) in weights.chunks_exact(tokens.len()).enumerate() {
            let mut sums = [[_mm256_setzero_si256(); 2]; ROWS];
            for (tokens, weights) in tokens.iter().zip(panel) {
                let mut narrow = [[_mm256_setzero_si256(); 2]; ROWS];
                for q in 0..QUADS {
                    let halves: [__m256i; 2] = cast(weights.levels[q]);
                    for (narrow, token) in narrow.iter_mut().zip(tokens) {
                        let quad = _mm256_set1_epi32(i32::from_ne_bytes(token[q]));
                        for (narrow, half) in narrow.iter_mut().zip(halves) {
                            *narrow = _mm256_add_epi16(*narrow, _mm256_maddubs_epi16(quad, half));
                        }
                    }
                }
                let gains: [__m256i; 2] = cast(weights.gains);
                for (sums, narrow) in sums.iter_mut().zip(narrow) {
                    for half in 0..2 {
                        let wide = _mm256_madd_epi16(narrow[half], gains[half]);
                        sums[half] = _mm256_add_epi32(sums[half], wide);
                    }
                }
            }
            tile.iter_mut().zip(sums).for_each(|(row, sums)| row[p] = cast(sums));
        }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
    #[inline(never)]
    pub fn multiply_vnni(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
        let steps = tokens.len();
        let mut panels = [weights; PANELS];
        for (p, panel) in panels.iter_mut().enumerate() {
            *panel = &weights[p * steps..][..steps];
        }
        let mut sums = [[_mm512_setzero_si512(); PANELS]; ROWS];
        for (step, tokens) in tokens.iter().enumerate() {
            for q in 0..QUADS {
                for (sums, token) in sums.iter_mut().zip(tokens) {
                    let quad = _mm512_set1_epi32(i32::from_ne_bytes(token[q]));
                    for (sum, panel) in sums.iter_mut().zip(panels) {
                        // SAFETY: both types are 64 bytes of plain data.
                        let columns =
                            unsafe { transmute::<[[i8; 4]; 16], __m512i>(panel[step].levels[q]) };
                        *sum = _mm512_dpbusd_epi32(*sum, quad, columns);
                    }
                }
            }
        }
        // SAFETY: each vector holds the 16 sums of one panel, in order.
        *tile = unsafe { transmute::<[[__m512i; PANELS]; ROWS], Tile>(sums) };
    }
}
