//! Float arithmetic on one token's row, written so that the compiler vectorises it.

pub const LANES: usize = 16;

/// Adding this leaves the nearest integer in the low bits of a float of size below 2²².
pub const ROUNDER: f32 = 12_582_912.0;

/// Folds pairs of elements in `LANES` interleaved runs, and then merges the runs as a tree.
#[inline(always)]
fn fold(
    a: &[f32],
    b: &[f32],
    term: impl Fn(f32, f32) -> f32,
    start: f32,
    merge: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((a_runs, a_rest), (b_runs, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [start; LANES];
    for (a, b) in a_runs.iter().zip(b_runs) {
        for i in 0..LANES {
            lanes[i] = merge(lanes[i], term(a[i], b[i]));
        }
    }
    // Keeps the optimiser from bending the loop above to the shape of the tree below.
    let mut lanes = std::hint::black_box(lanes);
    for width in [8, 4, 2, 1] {
        for i in 0..width {
            lanes[i] = merge(lanes[i], lanes[i + width]);
        }
    }
    a_rest.iter().zip(b_rest).fold(lanes[0], |total, (&a, &b)| merge(total, term(a, b)))
}

#[inline(always)]
pub fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    fold(a, b, term, 0.0, |x, y| x + y)
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| a * b)
}

#[inline(always)]
pub fn sum(x: &[f32]) -> f32 {
    sum_pairs(x, x, |x, _| x)
}

/// Gives the larger value in one instruction, where `f32::max` takes three to allow for NaN.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
pub fn largest(x: &[f32]) -> f32 {
    fold(x, x, |x, _| x, f32::NEG_INFINITY, larger)
}

#[inline(always)]
pub fn smallest(x: &[f32]) -> f32 {
    fold(x, x, |x, _| x, f32::INFINITY, smaller)
}

#[inline(always)]
pub fn add(total: &mut [f32], x: &[f32]) {
    for (total, x) in total.iter_mut().zip(x) {
        *total += x;
    }
}

#[inline(always)]
pub fn scale(x: &mut [f32], factor: f32) {
    for x in x {
        *x *= factor;
    }
}

/// Shifts and scales `x` to mean 0 and variance 1, and returns the factor that it was scaled by.
#[inline(always)]
pub fn standardise(x: &mut [f32], epsilon: f32) -> f32 {
    let width = x.len() as f32;
    let mean = sum(x) / width;
    let variance = sum_pairs(x, x, |x, _| (x - mean) * (x - mean)) / width;
    let factor = 1.0 / (variance + epsilon).sqrt();
    for x in x {
        *x = (*x - mean) * factor;
    }
    factor
}

#[inline(always)]
pub fn scale_and_shift(x: &mut [f32], scale: &[f32], shift: &[f32]) {
    for ((x, scale), shift) in x.iter_mut().zip(scale).zip(shift) {
        *x = *x * scale + shift;
    }
}

#[inline(always)]
fn polynomial<const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    let mut value = highest_first[0];
    for coefficient in &highest_first[1..] {
        value = value.mul_add(x, *coefficient);
    }
    value
}

/// eˣ for x ≤ 0, to a relative error below 1e-5. It levels off at e⁻⁴⁰, well above the
/// subnormal numbers on which later products would be slow.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let power = larger(x, -40.0) * std::f32::consts::LOG2_E;
    let rounded = power + ROUNDER;
    // A minimax fit of 2ˣ from -1/2 to 1/2.
    const FIT: [f32; 5] = [9.570_102e-3, 5.591_786e-2, 0.240_247_44, 0.693_121_8, 0.999_999_3];
    let series = polynomial(power - (rounded - ROUNDER), FIT);
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// The normal distribution function: a minimax fit that meets 0 and 1 at ±4, and keeps GELU
/// within 2.5e-4.
#[inline(always)]
fn normal_cdf(x: f32) -> f32 {
    const FIT: [f32; 7] = [
        2.368_127_6e-8,
        -1.652_660_1e-6,
        4.923_789e-5,
        -8.292_063e-4,
        8.865_559_5e-3,
        -6.484_669_4e-2,
        0.398_172_2,
    ];
    let x = smaller(larger(x, -4.0), 4.0);
    x.mul_add(polynomial(x * x, FIT), 0.5)
}

#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    x * normal_cdf(x)
}

#[inline(always)]
pub fn gelu_derivative(x: f32) -> f32 {
    const PEAK_DENSITY: f32 = 0.398_942_3;
    normal_cdf(x) + x * PEAK_DENSITY * exp(-0.5 * x * x)
}
