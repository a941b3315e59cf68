//! Seeded k-means on directions.

use rand::distr::weighted::WeightedIndex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::vectors::unit;
use crate::kernels::{Matrix, rows};
use crate::support::watch::Stop;
use crate::{Error, Result};

const RESTARTS: u64 = 8;
const ROUNDS: usize = 20;

pub struct Clusters {
    pub count: usize,
    /// For each point: its cluster, its cosine with that centre, and its cosine with the next nearest.
    pub members: Vec<(usize, f32, f32)>,
}

impl Clusters {
    fn closeness(&self) -> f32 {
        self.members.iter().map(|it| it.1).sum()
    }

    /// The silhouette by distances to centres, summed over the points.
    fn silhouette(&self) -> f32 {
        self.members.iter().map(|(_, own, next)| (own - next) / (1.0 - next).max(1e-6)).sum()
    }
}

/// Clusters points of length 1, which lie end to end, into the one of `counts` that suits them best.
pub fn best_clusters(
    points: &[f32],
    width: usize,
    counts: &[usize],
    stop: &Stop,
) -> Result<Clusters> {
    /// A few points always lie near a centre of their own, so each topic must have this many on average.
    const MIN_POINTS: usize = 8;
    let best_of = |count: usize| {
        let runs =
            (0..RESTARTS).into_par_iter().map(|seed| k_means(points, width, count, seed, stop));
        let runs = runs.collect::<Result<Vec<_>>>()?.into_iter();
        runs.max_by(|a, b| a.closeness().total_cmp(&b.closeness())).ok_or(Error::Cancelled)
    };
    let mut best = best_of(counts[0])?;
    for &count in counts[1..].iter().filter(|&&count| count * MIN_POINTS * width <= points.len()) {
        best = std::cmp::max_by(best_of(count)?, best, |a, b| {
            a.silhouette().total_cmp(&b.silhouette())
        });
    }
    Ok(best)
}

/// Spherical k-means, from the centres that k-means++ draws.
fn k_means(points: &[f32], width: usize, count: usize, seed: u64, stop: &Stop) -> Result<Clusters> {
    let (random, each) = (&mut ChaCha8Rng::seed_from_u64(seed), || points.chunks_exact(width));
    let (mut centres, mut gaps) = (Vec::new(), vec![2f32; each().len()]);
    while centres.len() < count * width {
        stop.check()?;
        let Ok(by_gap) = WeightedIndex::new(gaps.iter().map(|gap| gap.max(0.0).powi(2))) else {
            break;
        };
        let centre = &points[random.sample(by_gap) * width..][..width];
        gaps.iter_mut()
            .zip(each())
            .for_each(|(gap, it)| *gap = gap.min(1.0 - rows::dot(it, centre)));
        centres.extend(centre);
    }
    let count = centres.len() / width;
    let (mut cosines, mut members) = (vec![0.0; each().len() * count], Vec::new());
    for _ in 0..ROUNDS {
        stop.check()?;
        Matrix::new(points, width).times(Matrix::new(&centres, width).t()).write(&mut cosines);
        let nearest_two = |(best, own, next): (usize, f32, f32),
                           (cluster, &cosine): (usize, &f32)| {
            if cosine > own { (cluster, cosine, own) } else { (best, own, next.max(cosine)) }
        };
        members = cosines
            .chunks_exact(count)
            .map(|it| it.iter().enumerate().fold((0, -1.0, -1.0), nearest_two))
            .collect();
        let mut sums = vec![vec![0.0; width]; count];
        each().zip(&members).for_each(|(point, it)| rows::add(&mut sums[it.0], point));
        centres = sums.into_iter().flat_map(unit).collect();
    }
    Ok(Clusters { count, members })
}
