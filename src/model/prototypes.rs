//! Prototypes that stand in for the training rows, so that a model keeps no single row.
//!
//! This is microaggregation by the maximum distance to the average vector (MDAV): the row that lies
//! farthest out forms a group with its nearest rows, and so on inward.

use crate::Result;
use crate::kernels::rows;
use crate::support::watch::Stop;

const MIN_ROWS: usize = 10;

/// Parts vectors of length 1 into groups of at least [`MIN_ROWS`] distinct ones, and gives the sum of each.
pub(super) fn prototypes(mut left: Vec<Vec<f32>>, stop: &Stop) -> Result<Vec<Vec<f32>>> {
    // Ten copies of one text would make a prototype of that text.
    left.sort_unstable_by(|a, b| a.iter().map(|x| x.to_bits()).cmp(b.iter().map(|x| x.to_bits())));
    left.dedup();
    let mut prototypes = Vec::new();
    while left.len() >= MIN_ROWS {
        stop.check()?;
        let centre = sum(&left);
        let by_likeness = left.iter().map(|row| (rows::dot(row, &centre), row));
        let Some((_, farthest)) = by_likeness.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        let farthest = farthest.clone();
        let mut ranked =
            Vec::from_iter(left.drain(..).map(|row| (rows::dot(&row, &farthest), row)));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        left.extend(ranked.into_iter().map(|(_, row)| row));
        // The last group takes the rows that are too few for one of their own.
        let others = if left.len() < 2 * MIN_ROWS { 0 } else { left.len() - MIN_ROWS };
        prototypes.push(sum(&left.split_off(others)));
    }
    Ok(prototypes)
}

fn sum(vectors: &[Vec<f32>]) -> Vec<f32> {
    let mut sum = vec![0.0; vectors[0].len()];
    vectors.iter().for_each(|vector| rows::add(&mut sum, vector));
    sum
}
