//! Widens an interval by what validation did not show.
//!
//! A model's probabilities deserve trust only as far as held-out rows have borne them out. Where a
//! class had few of those, the belief gives way to one that assumes nothing but the model's rates of
//! true and false positives, with all their uncertainty. That is Fieller's interval for the adjusted
//! count.

use super::Calibration;
use super::belief::Belief;
use super::mixture::{Component, Mixture};
use super::summary::VersionSummary;

/// Below this weight, the rates would not move an interval's ends.
const MIN_WEIGHT: f64 = 0.005;

/// Points of a standard normal distribution, each with the mass that is nearest to it.
const NODES: [(f64, f64); 9] = [
    (-2.6, 0.0122),
    (-1.9, 0.0426),
    (-1.3, 0.1099),
    (-0.65, 0.2079),
    (0.0, 0.2548),
    (0.65, 0.2079),
    (1.3, 0.1099),
    (1.9, 0.0426),
    (2.6, 0.0122),
];

/// The posterior mean and variance of a rate.
#[derive(Clone, Copy)]
struct Rate {
    mean: f64,
    variance: f64,
}

impl Rate {
    /// `hits` of `rows`, after `pseudo_rows` rows at the rate `usual`.
    fn new(hits: u32, rows: f64, usual: f64, pseudo_rows: f64) -> Self {
        let mean = (f64::from(hits) + usual * pseudo_rows) / (rows + pseudo_rows);
        Self { mean, variance: mean * (1.0 - mean) / (rows + pseudo_rows + 1.0) }
    }
}

/// Applies the rates of `calibration` to all the rows of `parts` that are not flagged.
pub(super) fn widen(
    beliefs: &mut [Belief],
    parts: &[&VersionSummary],
    calibration: &Calibration,
    trusted_rows: f64,
) {
    let held_out = calibration.kept();
    if calibration.new_domains || held_out == 0.0 {
        return;
    }
    let (classes, recall) = (calibration.classes() as f64, mean_recall(calibration));
    let is_rare = |class: usize| classes * calibration.classes[class].prior < 0.5;
    let mut hidden = 0.0;
    for belief in &mut *beliefs {
        let known = &calibration.classes[belief.class];
        let (own, others) = (f64::from(known.kept), held_out - f64::from(known.kept));
        let distrust = |rows: f64| 1.0 / (1.0 + (rows / trusted_rows).powi(2));
        // It takes mistakes, and not only rows, to show how a model errs.
        let mistakes = own - f64::from(known.hits) + f64::from(known.false_hits);
        let weight = distrust(own.min(others).min(mistakes));
        if weight < MIN_WEIGHT {
            continue;
        }
        // Among many classes, one that is as common as the others is likely to do about as well.
        let likeness = (classes * known.prior).min(1.0) * (classes.min(5.0) - 2.0) / 3.0;
        let hit = Rate::new(known.hits, own, 0.5 + likeness * (recall - 0.5), 1.0 + 3.0 * likeness);
        let usual = (0.5 - likeness * (recall - 0.5)) / (classes - 1.0);
        let mut false_hit = Rate::new(known.false_hits, others, usual, 0.5 / usual);
        if classes > 2.0 {
            // That rate also depends on which other classes the group has.
            false_hit.variance += (false_hit.mean / 2.0).powi(2);
        }
        let wins: f64 = parts.iter().map(|part| part.tallies[belief.class].wins()).sum();
        let shares = NODES.map(|(place, _)| share_at(place, hit, false_hit, wins, belief.rows));
        let component = |i: usize| {
            let gap = shares[(i + 1).min(NODES.len() - 1)] - shares[i.saturating_sub(1)];
            Component::new(NODES[i].1, shares[i], (gap / 4.0).powi(2) + (0.5 / belief.rows).powi(2))
        };
        let by_rates = Mixture((0..NODES.len()).map(component).collect());
        belief.mixture.blend(weight, by_rates.0);
        if classes == 2.0 {
            // The estimate moves only if it is outside the middle half of what the rates allow.
            let allowed = belief.estimate.max(shares[3]).min(shares[5]);
            belief.estimate += distrust(own.min(others)) * (allowed - belief.estimate);
        } else if is_rare(belief.class) {
            hidden += weight * (shares[6] - belief.estimate).max(0.0).powi(2);
        }
    }
    // The rows of a rare class that the model misses are counted for other classes.
    let hidden = f64::min(hidden, 1.0).sqrt();
    for belief in beliefs {
        if hidden > 0.0 && !is_rare(belief.class) {
            let (lost, variance) =
                (hidden * belief.estimate, belief.mixture.mean_square_around(belief.estimate));
            belief.mixture.blend(
                0.25,
                [Component::new(1.0, belief.estimate - lost / 2.0, variance + lost * lost / 4.0)],
            );
        }
        belief.attribute_the_rest_to_the_site();
    }
}

/// The mean recall of the classes that have held-out rows, and of one more that has a half.
fn mean_recall(calibration: &Calibration) -> f64 {
    let seen = calibration.classes.iter().filter(|class| class.kept > 0);
    let recalls = seen.clone().map(|class| f64::from(class.hits) / f64::from(class.kept));
    (recalls.sum::<f64>() + 0.5) / (seen.count() + 1) as f64
}

/// Finds the share at which the class is expected to win `place` standard deviations more rows than it
/// did. Where there is none, it gives the nearer end.
fn share_at(place: f64, hit: Rate, false_hit: Rate, wins: f64, rows: f64) -> f64 {
    let is_above = |share: f64| {
        let of = |rate: Rate, share: f64| {
            (
                share * rate.mean,
                share * share * rate.variance + share * rate.mean * (1.0 - rate.mean) / rows,
            )
        };
        let (own, others) = (of(hit, share), of(false_hit, 1.0 - share));
        own.0 + others.0 - wins / rows > place * (own.1 + others.1).sqrt()
    };
    match (is_above(0.0), is_above(1.0)) {
        (false, false) => 1.0,
        (true, true) => 0.0,
        (true, false) => f64::from(place > 0.0),
        (false, true) => {
            let (mut low, mut high) = (0.0, 1.0);
            for _ in 0..18 {
                let middle = f64::midpoint(low, high);
                *(if is_above(middle) { &mut high } else { &mut low }) = middle;
            }
            low
        }
    }
}
