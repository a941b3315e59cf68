//! Rounding a linear map's weights to int8, once, for one kernel.

use super::instructions::{PANEL, QUADS, STEP, WeightStep};
use super::linear::BLOCK;
use super::rows::ROUNDER;
use super::sections::SectionWriter;
use super::{Kernel, PackedLinear};

const LARGEST_GAIN: f32 = 16.0;

impl PackedLinear<'_> {
    /// `weight` has a row for each element of `bias`, and a column for each of `input_sizes`: the
    /// root mean square that is expected of that input.
    pub(crate) fn write(
        kernel: Kernel,
        weight: &[f32],
        bias: &[f32],
        input_sizes: &[f32],
        writer: &mut SectionWriter,
    ) {
        let inputs = input_sizes.len();
        let balance = balance(weight, input_sizes);
        let (steps, outputs) = (inputs.div_ceil(STEP), bias.len().next_multiple_of(BLOCK));
        let mut packed = vec![WeightStep::default(); outputs / PANEL * steps];
        let (mut scales, mut sums) = (vec![0f32; outputs], vec![0i32; outputs]);
        for (output, row) in weight.chunks_exact(inputs).enumerate() {
            let row: Vec<f32> = row.iter().zip(&balance).map(|(w, factor)| w / factor).collect();
            let panel = &mut packed[output / PANEL * steps..][..steps];
            (scales[output], sums[output]) = round(kernel, &row, panel, output % PANEL);
        }
        let mut bias = bias.to_vec();
        bias.resize(outputs, 0.0);
        writer.push(&balance);
        writer.push(&packed);
        writer.push(&scales);
        writer.push(&sums);
        writer.push(&bias);
    }
}

/// A few inputs are far larger than the rest, or have far larger weights, and would use up the
/// levels. These factors make each input about as large as its weights.
fn balance(weight: &[f32], input_sizes: &[f32]) -> Vec<f32> {
    let mut squares = vec![0.0; input_sizes.len()];
    for row in weight.chunks_exact(input_sizes.len()) {
        squares.iter_mut().zip(row).for_each(|(sum, w)| *sum += w * w);
    }
    // An input that was quiet in the sample may not be so on other text.
    let factor = |(squares, size): (&f32, &f32)| (squares.sqrt().max(1e-6) / size.max(0.05)).sqrt();
    squares.iter().zip(input_sizes).map(factor).collect()
}

/// Writes one output's weights into its panel. Returns their scale, and their sum in that scale.
fn round(kernel: Kernel, row: &[f32], panel: &mut [WeightStep], column: usize) -> (f32, i32) {
    let finest: Vec<[f32; 2]> = row.chunks(STEP).map(|step| finest_levels(kernel, step)).collect();
    let largest_gain = if kernel.has_narrow_sums() { LARGEST_GAIN } else { 1.0 };
    let scale = finest.as_flattened().iter().fold(1e-30, |a: f32, &b| a.max(b)) / largest_gain;
    let mut sum = 0;
    for ((packed, weights), finest) in panel.iter_mut().zip(row.chunks(STEP)).zip(finest) {
        let gains = finest.map(|level| (level / scale).ceil().clamp(1.0, largest_gain));
        packed.gains[column] = gains.map(|gain| gain as i16);
        for (input, weight) in weights.iter().enumerate() {
            let gain = gains[input % 4 / 2];
            let level = (weight / (scale * gain) + ROUNDER).to_bits() as i8;
            packed.levels[input / 4][column][input % 4] = level;
            sum += i32::from(level) * gain as i32;
        }
    }
    (scale, sum)
}

/// The smallest size that a level can have, for the two sets of weights that share a gain.
fn finest_levels(kernel: Kernel, step: &[f32]) -> [f32; 2] {
    if !kernel.has_narrow_sums() {
        return [step.iter().fold(0.0, |top: f32, weight| top.max(weight.abs())) / 127.0; 2];
    }
    // With activations up to 255, the levels of one sign in a 16-bit sum may add up to 128, of
    // which rounding may take half a level for each weight.
    let mut totals = [[0f32; 2]; 2];
    for (input, weight) in step.iter().enumerate() {
        totals[input % 4 / 2][usize::from(*weight < 0.0)] += weight.abs();
    }
    totals.map(|[positive, negative]| positive.max(negative) / (128 - QUADS) as f32)
}
