//! Multinomial logistic regression with an L1 penalty, by coordinate descent.
//!
//! It minimises the summed cross-entropy plus `penalty` times the sum of |weight|. The bias is free.

use super::{Linear, Sample};
use crate::Result;
use crate::support::watch::Stop;

const MAX_SWEEPS: usize = 500;
/// Weights at zero mostly stay there, so only one sweep in this many looks at them.
const SWEEPS_PER_FULL: usize = 8;

pub struct CoordinateDescent {
    /// Each word's column lists the documents that have it, with its count in each. The column of
    /// the unknown word serves the bias.
    columns: Vec<Vec<(u32, f32)>>,
    labels: Vec<u16>,
    classes: Vec<Class>,
    /// Each document's odds, summed over the classes.
    totals: Vec<f64>,
}

#[derive(Clone)]
struct Class {
    weights: Vec<f64>,
    /// Each document's odds of this class are exp(logit), up to a factor that all its classes
    /// share.
    odds: Vec<f64>,
}

impl CoordinateDescent {
    pub fn new(sample: &Sample) -> Self {
        let (mut columns, rows) = (vec![Vec::new(); sample.words], sample.documents.len());
        for (row, document) in (0..).zip(&sample.documents) {
            for &(word, count) in document.counts.iter().chain(&[(0, 1.0)]) {
                columns[word as usize].push((row, count));
            }
        }
        let labels = sample.documents.iter().map(|document| document.class as u16).collect();
        let classes =
            vec![Class { weights: vec![0.0; sample.words], odds: vec![1.0; rows] }; sample.classes];
        Self { columns, labels, classes, totals: vec![0.0; rows] }
    }

    /// Fits under `penalty`, starting from the weights of the last fit (a warm start).
    pub fn fit(&mut self, penalty: f64, tolerance: f64, stop: &Stop) -> Result<Linear> {
        let mut is_full = true;
        for sweep in 1..=MAX_SWEEPS {
            let is_settled =
                self.sweep(penalty, is_full, stop)? < tolerance * self.labels.len() as f64;
            if is_settled && is_full {
                break;
            }
            is_full = is_settled || sweep % SWEEPS_PER_FULL == 0;
        }
        let row = |word: usize| self.classes.iter().map(move |class| class.weights[word] as f32);
        let mut weights: Vec<f32> = (0..self.columns.len()).flat_map(row).collect();
        weights[..self.classes.len()].fill(0.0);
        Ok(Linear { weights, bias: row(0).collect() })
    }

    /// Updates each weight once, and returns about how much the objective fell.
    fn sweep(&mut self, penalty: f64, is_full: bool, stop: &Stop) -> Result<f64> {
        // Scaled afresh, so that the odds cannot overflow nor their running sums drift.
        for (row, total) in self.totals.iter_mut().enumerate() {
            let sum: f64 = self.classes.iter().map(|class| class.odds[row]).sum();
            self.classes.iter_mut().for_each(|class| class.odds[row] /= sum);
            *total = 1.0;
        }
        let mut gain = 0.0;
        for (label, Class { weights, odds }) in (0..).zip(&mut self.classes) {
            for (word, (weight, column)) in weights.iter_mut().zip(&self.columns).enumerate() {
                if *weight == 0.0 && !is_full {
                    continue;
                }
                stop.check()?;
                let (mut grad, mut curvature, mut largest) = (0.0, 1e-12, 1.0_f64);
                for (row, count) in
                    column.iter().map(|&(row, count)| (row as usize, f64::from(count)))
                {
                    let p = odds[row] / self.totals[row].max(odds[row]);
                    grad += count * (p - f64::from(self.labels[row] == label));
                    curvature += count * count * p * (1.0 - p);
                    largest = largest.max(count);
                }
                let penalty = if word == 0 { 0.0 } else { penalty };
                let free = *weight - grad / curvature;
                let shrunk = (free.abs() - penalty / curvature).max(0.0).copysign(free);
                // While no logit moves by more than 1, Newton's step is sure to descend.
                let step = (shrunk - *weight).clamp(-1.0 / largest, 1.0 / largest);
                if step == 0.0 {
                    continue;
                }
                gain -= step * (grad + curvature * step / 2.0)
                    + penalty * ((*weight + step).abs() - weight.abs());
                *weight += step;
                let once = step.exp_m1();
                for &(row, count) in column {
                    let growth =
                        if count == 1.0 { once } else { (step * f64::from(count)).exp_m1() };
                    let change = odds[row as usize] * growth;
                    odds[row as usize] += change;
                    self.totals[row as usize] += change;
                }
            }
        }
        Ok(gain)
    }
}
