//! The estimators that only count: `cc`, `pcc` and `acc`.

use super::mixture::Mixture;
use super::summary::{Tally, VersionSummary};
use super::{Posterior, Sketch, normalise};

/// Classify and count, with the sampling error of a proportion.
pub(super) fn cc(sketch: &Sketch) -> Vec<Posterior> {
    let rows = sketch.rows() as f64;
    normals(sketch, |class| {
        let wins = total(sketch, class, Tally::wins);
        (wins / rows, proportion_variance(wins, rows))
    })
}

/// The mean probability, with the variance of a Poisson-binomial count.
pub(super) fn pcc(sketch: &Sketch) -> Vec<Posterior> {
    let rows = sketch.rows() as f64;
    normals(sketch, |class| {
        let [mean, variance] =
            [Tally::expected, Tally::variance].map(|of| total(sketch, class, of));
        (mean / rows, variance / (rows * rows))
    })
}

/// Adjusted count, one class against the rest, each version by its own rates.
pub(super) fn acc(sketch: &Sketch) -> Vec<Posterior> {
    let rows = sketch.rows() as f64;
    let parts =
        sketch.parts().iter().map(|part| (part, part.rows() as f64, part.calibration.kept()));
    let parts: Vec<_> = parts.filter(|&(_, rows, _)| rows > 0.0).collect();
    normals(sketch, |class| {
        let (mut count, mut variance) = (0.0, 0.0);
        for &(part, rows, held_out) in &parts {
            let (share, own_variance) = adjusted(part, class, rows, held_out);
            count += rows * share;
            variance += rows * rows * own_variance;
        }
        ((count / rows).clamp(0.0, 1.0), (variance / (rows * rows)).min(0.25))
    })
}

/// (cc − fpr)/(tpr − fpr), and its variance by the delta method, that of the rates included.
fn adjusted(part: &VersionSummary, class: usize, rows: f64, held_out: f64) -> (f64, f64) {
    /// A classifier no better than chance says nothing, which a huge variance expresses.
    const MIN_GAP: f64 = 0.01;
    let known = &part.calibration.classes[class];
    let (own, others) = (f64::from(known.kept), held_out - f64::from(known.kept));
    let rate = |hits: u32, of: f64| {
        let rate = if of > 0.0 { f64::from(hits) / of } else { 0.5 };
        (rate, proportion_variance(hits.into(), of))
    };
    let (tpr, tpr_variance) = rate(known.hits, own);
    let (fpr, fpr_variance) = rate(known.false_hits, others);
    let gap = (tpr - fpr).max(MIN_GAP);
    let share = (part.tallies[class].wins() / rows - fpr) / gap;
    let (yes, no) = (share.clamp(0.0, 1.0), 1.0 - share.clamp(0.0, 1.0));
    let mistakes = (yes * tpr * (1.0 - tpr) + no * fpr * (1.0 - fpr)) / rows;
    (share, (mistakes + yes * yes * tpr_variance + no * no * fpr_variance) / (gap * gap))
}

/// Gives the variance of a proportion. Two successes and two failures are added (Agresti and
/// Coull), so that it is never 0.
pub(super) fn proportion_variance(hits: f64, rows: f64) -> f64 {
    let rate = (hits + 2.0) / (rows + 4.0);
    rate * (1.0 - rate) / (rows + 4.0)
}

fn total(sketch: &Sketch, class: usize, of: fn(&Tally) -> f64) -> f64 {
    sketch.parts().iter().map(|part| of(&part.tallies[class])).sum()
}

/// A posterior for each class from its mean and variance, the means scaled to sum to 1.
fn normals(sketch: &Sketch, moments: impl Fn(usize) -> (f64, f64)) -> Vec<Posterior> {
    let (mut shares, variances): (Vec<f64>, Vec<f64>) =
        (0..sketch.labels().len()).map(moments).unzip();
    if shares.iter().all(|&share| share == 0.0) {
        shares.fill(1.0);
    }
    normalise(&mut shares);
    let normal = |(share, variance)| Posterior::mixed(share, Mixture::normal(share, variance));
    shares.into_iter().zip(variances).map(normal).collect()
}
