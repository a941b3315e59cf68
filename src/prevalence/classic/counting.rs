//! The estimators that only count: `cc`, `pcc` and `acc`.

use crate::prevalence::math::{normalise, proportion_variance};
use crate::prevalence::model::HeldOut;
use crate::prevalence::posterior::Posterior;
use crate::prevalence::sketch::{Summary, Tier, Totals};
use crate::prevalence::versions::Sketch;

/// Classify and count, with the sampling error of a proportion.
pub fn cc(rows: &Totals) -> Vec<Posterior> {
    let shares = rows.wins.iter().map(|wins| wins / rows.weight);
    normals(shares.map(|share| (share, proportion_variance(share, rows.effective_rows()))))
}

/// The mean probability, with the variance of a Poisson-binomial count.
pub fn pcc(rows: &Totals) -> Vec<Posterior> {
    let each = rows.expected.iter().zip(&rows.variance);
    normals(
        each.map(|(sum, variance)| {
            (sum / rows.weight, variance / rows.weight / rows.effective_rows())
        }),
    )
}

/// Adjusted count, one class against the rest, each version by its own rates.
pub fn acc(sketch: &Sketch, all: &Totals) -> Vec<Posterior> {
    let mut sums = vec![(0.0, 0.0); all.wins.len()];
    for part in sketch.parts().iter().filter(|part| part.rows.rows(Tier::Kept) > 0) {
        let (rows, held_out) =
            (Summary::totals([&part.rows], &[Tier::Kept], sums.len()), part.calibration.kept());
        let weight = rows.weight / all.weight;
        for ((sums, known), wins) in sums.iter_mut().zip(&part.calibration.held_out).zip(&rows.wins)
        {
            let (share, variance) =
                adjusted(known, held_out, wins / rows.weight, rows.effective_rows());
            *sums = (sums.0 + weight * share, sums.1 + weight * weight * variance);
        }
    }
    normals(sums.into_iter().map(|(share, variance)| (share.clamp(0.0, 1.0), variance.min(0.25))))
}

/// (cc − fpr)/(tpr − fpr), and its variance by the delta method, that of the rates included.
fn adjusted(known: &HeldOut, held_out: f64, counted: f64, rows: f64) -> (f64, f64) {
    /// A classifier no better than chance says nothing, which a huge variance expresses.
    const MIN_GAP: f64 = 0.01;
    let rate = |hits: u32, of: f64| {
        let rate = if of > 0.0 { f64::from(hits) / of } else { 0.5 };
        (rate, proportion_variance(rate, of))
    };
    let (tpr, tpr_variance) = rate(known.hits, known.kept.into());
    let (fpr, fpr_variance) = rate(known.false_hits, held_out - f64::from(known.kept));
    let gap = (tpr - fpr).max(MIN_GAP);
    let share = (counted - fpr) / gap;
    let (yes, no) = (share.clamp(0.0, 1.0), 1.0 - share.clamp(0.0, 1.0));
    let mistakes = (yes * tpr * (1.0 - tpr) + no * fpr * (1.0 - fpr)) / rows;
    (share, (mistakes + yes * yes * tpr_variance + no * no * fpr_variance) / (gap * gap))
}

/// A posterior for each class from its mean and variance, the means scaled to sum to 1.
fn normals(moments: impl Iterator<Item = (f64, f64)>) -> Vec<Posterior> {
    let (mut shares, variances): (Vec<f64>, Vec<f64>) = moments.unzip();
    if shares.iter().all(|&share| share == 0.0) {
        shares.fill(1.0);
    }
    normalise(&mut shares);
    shares
        .into_iter()
        .zip(variances)
        .map(|(share, variance)| Posterior::normal(share, variance))
        .collect()
}
