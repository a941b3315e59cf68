//! Corrects the likelihoods of single rows: one slope, and an offset for each class.
//!
//! This is a penalised multinomial regression. Left free, it does harm on a few hundred rows, where
//! its noise exceeds the error that it corrects.

use super::LabeledRow;
use crate::Result;
use crate::prevalence::priors::home;
use crate::prevalence::{Calibration, softmax};
use crate::support::watch::Watch;

/// The precision of the slope's normal prior, whose mean is 1.
const SLOPE_PRECISION: f64 = 16.0;

/// The prior precision of a class's log-odds against the rest, around 0.
const PRECISION: f64 = 1.0 / (home::STD_ERROR * home::STD_ERROR);

/// Even a shifted group is never quite a sample of the held-out rows.
pub(super) const MIN_STD_ERROR: f64 = 0.1;

/// Rows are thinned evenly until they have no more likelihoods than this.
const MAX_VALUES: usize = 1 << 21;
const MAX_ROUNDS: usize = 50;
const MAX_STEP: f64 = 0.3;

/// The gradient and curvature of the log posterior along one coefficient.
#[derive(Clone, Copy, Default)]
struct Direction {
    gradient: f64,
    curvature: f64,
    /// The curvature that an offset shares with the slope.
    shared: f64,
}

pub(super) fn fit(
    calibration: &mut Calibration,
    rows: &[&LabeledRow],
    watch: &dyn Watch,
) -> Result<()> {
    let stride = (rows.len() * calibration.classes()).div_ceil(MAX_VALUES).max(1);
    let logs = |row: &LabeledRow| {
        calibration.likelihoods(row.dirichlet.alpha()).map(f64::ln).collect::<Vec<_>>()
    };
    let rows: Vec<_> = rows.iter().step_by(stride).map(|row| (logs(row), row.class)).collect();
    let mut counts = vec![0.5; calibration.classes()];
    rows.iter().for_each(|&(_, class)| counts[class] += 1.0);
    let log_shares: Vec<f64> = counts.into_iter().map(f64::ln).collect();

    for _ in 0..MAX_ROUNDS {
        watch.check()?;
        let (mut slope, offsets) = directions(calibration, &rows, &log_shares);
        // Newton's step, with the offsets eliminated first.
        for offset in &offsets {
            slope.gradient -= offset.shared * offset.gradient / offset.curvature;
            slope.curvature -= offset.shared * offset.shared / offset.curvature;
        }
        let step = (slope.gradient / slope.curvature).clamp(-MAX_STEP, MAX_STEP);
        let old = calibration.slope;
        calibration.slope = (old + step).clamp((old / 2.0).max(0.05), 3.0);
        let step = calibration.slope - old;
        let mut largest = step.abs();
        for (class, offset) in calibration.classes.iter_mut().zip(offsets) {
            let own = (offset.gradient - offset.shared * step) / offset.curvature;
            class.offset += own.clamp(-MAX_STEP, MAX_STEP);
            class.log_odds_std_error = (2.0 / offset.curvature).sqrt().hypot(MIN_STD_ERROR);
            largest = largest.max(own.abs());
        }
        if largest < 1e-6 {
            break;
        }
    }
    Ok(())
}

/// Computes the gradient and the curvature for the slope and for each offset. The offsets'
/// curvatures are doubled. That is exact for two classes, whose offsets move apart together, and a
/// safe bound for more.
fn directions(
    calibration: &Calibration,
    rows: &[(Vec<f64>, usize)],
    log_shares: &[f64],
) -> (Direction, Vec<Direction>) {
    let prior = |precision: f64, excess: f64| Direction {
        gradient: -precision * excess,
        curvature: precision,
        shared: 0.0,
    };
    let mut slope = prior(SLOPE_PRECISION, calibration.slope - 1.0);
    let mut offsets: Vec<Direction> =
        calibration.classes.iter().map(|class| prior(2.0 * PRECISION, class.offset)).collect();
    let mut q = vec![0.0; offsets.len()];
    for (logs, truth) in rows {
        for (k, class) in calibration.classes.iter().enumerate() {
            q[k] = calibration.slope * logs[k] + class.offset + log_shares[k];
        }
        softmax(&mut q);
        let mean: f64 = q.iter().zip(logs).map(|(q, log)| q * log).sum();
        slope.gradient += logs[*truth] - mean;
        offsets[*truth].gradient += 1.0;
        for ((offset, q), log) in offsets.iter_mut().zip(&q).zip(logs) {
            slope.curvature += q * (log - mean).powi(2);
            offset.gradient -= q;
            offset.curvature += 2.0 * q * (1.0 - q);
            offset.shared += q * (log - mean);
        }
    }
    (slope, offsets)
}
