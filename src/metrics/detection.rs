//! Ranking metrics, with out-of-distribution rows as the positive class.

use serde::Serialize;

/// Hu and Khan report precision at one outlier to five familiar rows.
const FAMILIAR_PER_OUTLIER: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct OodReport {
    pub auroc: f64,
    /// Average precision at the paper's base rate, whatever the sizes of the two samples.
    pub aupr: f64,
    /// The share of familiar rows flagged when 90% of outliers are caught.
    pub fpr90: f64,
}

impl OodReport {
    /// Computes the figures from scores that are higher on stranger text. It gives `None` when
    /// either sample is empty.
    pub fn new(familiar: &[f32], outliers: &[f32]) -> Option<Self> {
        if familiar.is_empty() || outliers.is_empty() {
            return None;
        }
        let tagged = |is_outlier| move |&score| (score, is_outlier);
        let mut rows: Vec<(f32, bool)> =
            familiar.iter().map(tagged(false)).chain(outliers.iter().map(tagged(true))).collect();
        rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));

        let (mut auroc, mut aupr, mut fpr90) = (0.0, 0.0, None);
        let (mut seen, mut caught, mut last_fpr) = (0, 0, 0.0);
        for tied in rows.chunk_by(|a, b| a.0 == b.0) {
            let hits = tied.iter().filter(|row| row.1).count();
            seen += tied.len();
            caught += hits;
            let gain = hits as f64 / outliers.len() as f64;
            let recall = caught as f64 / outliers.len() as f64;
            let fpr = (seen - caught) as f64 / familiar.len() as f64;
            auroc += gain * (1.0 - (fpr + last_fpr) / 2.0);
            aupr += gain * recall / (recall + FAMILIAR_PER_OUTLIER * fpr);
            if 10 * caught >= 9 * outliers.len() {
                fpr90.get_or_insert(fpr);
            }
            last_fpr = fpr;
        }
        Some(Self { auroc: auroc.min(1.0), aupr: aupr.min(1.0), fpr90: fpr90? })
    }
}

/// The score that a new familiar row exceeds with probability `rate`. The i-th of n sorted scores
/// is exceeded with probability 1 - i/(n + 1), which holds on small samples too.
pub fn alarm_threshold(scores: &[f64], rate: f64) -> Option<f64> {
    let mut sorted = scores.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let rank = ((1.0 - rate) * (sorted.len() + 1) as f64).round() as usize;
    sorted.get(rank.min(sorted.len()).saturating_sub(1)).copied()
}
