//! The probability of each class in each cell, and how offsets move it. A list of probabilities has the classes
//! of the first cell, then those of the second, and so on.

use super::gaussian::{Local, features};
use crate::Result;
use crate::prevalence::math::{dot, normalise, softmax};
use crate::prevalence::sketch::{Cells, Tier};
use crate::support::watch::Watch;

/// Appends the probabilities of one row. An empty `context` is that of a usual group.
pub fn of_row(
    means: &[Local],
    log_odds: &[f64],
    is_flagged: bool,
    context: &[f64],
    all: &mut Vec<f64>,
) {
    let start = all.len();
    all.extend(means.iter().zip(log_odds).enumerate().map(|(class, (mean, &z))| {
        mean.dot(&features(z, is_flagged, context.get(class).copied().unwrap_or(0.0)))
    }));
    softmax(&mut all[start..]);
}

pub fn of_cells(means: &[Local], cells: &Cells, context: &[f64]) -> Vec<f64> {
    let mut all = Vec::with_capacity(cells.log_odds.len());
    cells.iter().for_each(|(cell, z)| of_row(means, z, cell.tier != Tier::Kept, context, &mut all));
    all
}

/// Multiplies each class's odds by its factor.
pub fn tilt(probabilities: &mut [f64], factors: &[f64]) {
    for cell in probabilities.chunks_mut(factors.len()) {
        cell.iter_mut().zip(factors).for_each(|(q, factor)| *q *= factor);
        normalise(cell);
    }
}

/// Adds to each class's `sums` the weighted q and q(1 − q) that such a tilt would give.
pub fn add_tilted(cells: &Cells, probabilities: &[f64], factors: &[f64], sums: &mut [[f64; 2]]) {
    for (cell, own) in cells.cells.iter().zip(probabilities.chunks(factors.len())) {
        let scale = 1.0 / dot(own, factors);
        for ((q, factor), sums) in own.iter().zip(factors).zip(&mut *sums) {
            let q = q * factor * scale;
            *sums = [sums[0] + cell.weight * q, sums[1] + cell.weight * q * (1.0 - q)];
        }
    }
}

/// Finds the offsets at which the classes have the `wanted` shares, by Newton's method for each class against
/// the rest. They are held near 0 by a prior that is worth `prior_rows` rows of the largest doubt.
pub fn offsets_for(
    cells: &Cells,
    probabilities: &[f64],
    wanted: &[f64],
    prior_rows: f64,
    watch: &dyn Watch,
) -> Result<Vec<f64>> {
    const MAX_ROUNDS: usize = 40;
    const MAX_OFFSET: f64 = 10.0;
    let (classes, weight) = (cells.classes, cells.weight());
    let ridge = prior_rows / 4.0 / cells.effective_rows();
    // Classes that trade rows each move toward the other, so a full step would overshoot.
    let overlap = if classes == 2 { 2.0 } else { 1.5 };
    let (mut offsets, mut factors) = (vec![0.0; classes], vec![1.0; classes]);
    for _ in 0..MAX_ROUNDS {
        watch.check()?;
        let (mut sums, mut largest) = (vec![[0.0; 2]; classes], 0.0_f64);
        add_tilted(cells, probabilities, &factors, &mut sums);
        for (k, [share, variance]) in sums.iter().map(|it| it.map(|sum| sum / weight)).enumerate() {
            let gradient = wanted[k] - share - ridge * offsets[k];
            let step = (gradient / (overlap * variance + ridge + 1e-12)).clamp(-1.0, 1.0);
            offsets[k] = (offsets[k] + step).clamp(-MAX_OFFSET, MAX_OFFSET);
            (factors[k], largest) = (offsets[k].exp(), largest.max(step.abs()));
        }
        if largest < 1e-4 {
            break;
        }
    }
    Ok(offsets)
}
