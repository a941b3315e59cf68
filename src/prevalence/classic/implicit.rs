//! The implicit likelihood of Keith and O'Connor 2018, for two classes, under a flat prior.
//!
//! ℓ(θ) = Σ log[θ·p/π + (1 − θ)(1 − p)/(1 − π)] is concave. Their package evaluates it at steps of
//! 0.001. Here the points span only where the mass is, so that a large group is resolved too.

use crate::prevalence::posterior::{Posterior, Table};
use crate::prevalence::sketch::{Shape, Stratum};
use crate::{Error, Result};

const POINTS: usize = 97;

/// The table ends where the log likelihood has fallen this far, to a millionth of the peak's
/// density.
const LOG_LIKELIHOOD_RANGE: f64 = 14.0;

/// The likelihoods of the negative and the positive class, from any classifier's probability.
pub fn likelihoods(probability: f64, train_prior: f64) -> Result<[f32; 2]> {
    const CLIP: f64 = 1e-15;
    /// A sum of 32-bit floats can be this far past 0 or 1.
    const ROUNDING: f64 = 1e-6;
    if !(-ROUNDING..=1.0 + ROUNDING).contains(&probability) {
        return Err(Error::invalid("a probability", "from 0 to 1", probability));
    }
    if !(train_prior > 0.0 && train_prior < 1.0) {
        return Err(Error::invalid("train_prior", "above 0 and below 1", train_prior));
    }
    let p = probability.clamp(CLIP, 1.0 - CLIP);
    let scaled = [(1.0 - p) * train_prior, p * (1.0 - train_prior)];
    Ok(scaled.map(|own| (own / (scaled[0] + scaled[1])).max(CLIP) as f32))
}

/// Rows that are taken to be alike, and the likelihoods of the two classes for each, which sum to 1.
struct Cell {
    rows: f64,
    first: f64,
    second: f64,
}

/// The posteriors of the two shares, with the mode as the estimate. Each stratum comes with the number of rows
/// that a unit of its weights counts for.
pub fn posteriors<'a>(strata: impl Iterator<Item = (f64, &'a Stratum)>) -> Vec<Posterior> {
    let mut cells = Vec::new();
    for (unit, stratum) in strata {
        if let Shape::Histogram(histogram) = &stratum.shape {
            let each = histogram.cells();
            cells.extend(each.map(|(mass, [first, second])| Cell {
                rows: mass.scaled(unit)[0],
                first,
                second,
            }));
        }
    }
    let cells = &cells;
    let mode = mode(cells);
    let (slope, curvature) = derivatives(cells, mode);
    let peak = log_likelihood(cells, mode);
    let end = |limit: f64| {
        let mut reach =
            (2.0 * LOG_LIKELIHOOD_RANGE / curvature).sqrt().min(LOG_LIKELIHOOD_RANGE / slope.abs());
        while reach < (limit - mode).abs() {
            let share = mode + reach.copysign(limit - mode);
            if peak - log_likelihood(cells, share) >= 0.9 * LOG_LIKELIHOOD_RANGE {
                return share;
            }
            reach *= 1.4;
        }
        limit
    };
    let (start, end) = (end(0.0), end(1.0));
    let shares: [f64; POINTS] =
        std::array::from_fn(|i| start + (end - start) * i as f64 / (POINTS - 1) as f64);
    let density = log_likelihoods(cells, &shares).map(|log| (log - peak).exp());
    let table = Table::new(start, end, density.into());
    vec![Posterior::tabulated(1.0 - mode, table.mirrored()), Posterior::tabulated(mode, table)]
}

fn mode(cells: &[Cell]) -> f64 {
    if derivatives(cells, 0.0).0 < 0.0 {
        return 0.0;
    }
    if derivatives(cells, 1.0).0 > 0.0 {
        return 1.0;
    }
    let (mut low, mut share, mut high) = (0.0, 0.5, 1.0);
    for _ in 0..100 {
        let (slope, curvature) = derivatives(cells, share);
        // Within a millionth of a standard deviation; also true where ℓ is flat.
        if slope * slope <= 1e-12 * curvature {
            break;
        }
        *(if slope > 0.0 { &mut low } else { &mut high }) = share;
        let next = share + slope / curvature;
        share = if low < next && next < high { next } else { (low + high) / 2.0 };
    }
    share
}

fn likelihood(cell: &Cell, share: f64) -> f64 {
    share * cell.second + (1.0 - share) * cell.first
}

/// Gives the first derivative of the log likelihood, and the negative of its second.
fn derivatives(cells: &[Cell], share: f64) -> (f64, f64) {
    cells.iter().fold((0.0, 0.0), |(slope, curvature), cell| {
        let score = (cell.second - cell.first) / likelihood(cell, share);
        (slope + cell.rows * score, curvature + cell.rows * score * score)
    })
}

fn log_likelihood(cells: &[Cell], share: f64) -> f64 {
    log_likelihoods(cells, &[share])[0]
}

/// Most cells of a small group hold a row or two, and multiplying those costs far less than taking
/// their logarithms.
fn log_likelihoods<const N: usize>(cells: &[Cell], shares: &[f64; N]) -> [f64; N] {
    /// Each factor is at least 2⁻³¹, so a product of this many does not underflow.
    const FACTORS: f64 = 32.0;
    let (mut logs, mut products, mut factors) = ([0.0; N], [1.0_f64; N], 0.0);
    for cell in cells {
        if cell.rows > FACTORS / 2.0 || cell.rows.fract() != 0.0 {
            (0..N).for_each(|i| logs[i] += cell.rows * likelihood(cell, shares[i]).ln());
            continue;
        }
        if factors + cell.rows > FACTORS {
            (0..N).for_each(|i| logs[i] += products[i].ln());
            (products, factors) = ([1.0; N], 0.0);
        }
        for _ in 0..cell.rows as usize {
            (0..N).for_each(|i| products[i] *= likelihood(cell, shares[i]));
        }
        factors += cell.rows;
    }
    std::array::from_fn(|i| logs[i] + products[i].ln())
}
