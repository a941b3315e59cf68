//! The int8 product on AVX2, and on AVX-512 VNNI.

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
