//! How well each method does on groups whose labels are known.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::estimate::{Estimate, Estimator};
use super::model::LabeledRow;
use super::posterior::Level;
use super::sketch::Weight;
use super::versions::Sketch;
use crate::Result;
use crate::support::watch::Watch;

const SIZES: [(&str, RangeInclusive<usize>); 4] =
    [("all", 1..=usize::MAX), ("1-29", 1..=29), ("30-99", 30..=99), ("100+", 100..=usize::MAX)];

/// How one estimator did, on average, over the groups of one range of sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub method: Estimator,
    pub sizes: &'static str,
    pub groups: usize,
    /// The absolute error.
    pub error: f64,
    /// The estimate minus the truth.
    pub bias: f64,
    /// How often the interval held the truth.
    pub coverage: f64,
    pub width: f64,
}

/// Scores every method that the model supports. `empty` is a sketch of no rows from that model.
///
/// The truth is the share among all of a group's rows, those set aside included. A group with no
/// estimate is left out. Without `label` or a positive label, every label counts equally.
pub fn evaluate(
    empty: &Sketch,
    rows: &[LabeledRow],
    label: Option<&str>,
    level: Level,
    watch: &dyn Watch,
) -> Result<Vec<Score>> {
    let classes = match (label, empty.parts()[0].positive) {
        (None, None) => (0..empty.labels().len()).collect(),
        _ => vec![empty.class_of(label)?],
    };
    let supported = |method: &Estimator| method.accept(empty).is_ok();
    let methods = Estimator::ALL.into_iter().filter(supported);
    let unscored = |method| {
        SIZES.map(|(sizes, _)| Score {
            method,
            sizes,
            groups: 0,
            error: 0.0,
            bias: 0.0,
            coverage: 0.0,
            width: 0.0,
        })
    };
    let mut scores: Vec<_> = methods.map(unscored).collect();
    let mut groups: BTreeMap<u64, Vec<&LabeledRow>> = BTreeMap::new();
    for (group, row) in rows.iter().filter_map(|row| Some((row.group?, row))) {
        groups.entry(group).or_default().push(row);
    }
    for group in groups.into_values() {
        watch.check()?;
        let mut sketch = empty.clone();
        group
            .iter()
            .try_for_each(|row| sketch.add_to(0, row.dirichlet.alpha(), row.ood, Weight::ONE))?;
        if sketch.rows() == 0 {
            continue;
        }
        let mut counts = vec![0.0; empty.labels().len()];
        group.iter().for_each(|row| counts[row.class] += 1.0);
        for by_size in &mut scores {
            let estimates = sketch.estimates(level, by_size[0].method, watch)?;
            let outcomes: Vec<_> =
                classes.iter().map(|&k| (&estimates[k], counts[k] / group.len() as f64)).collect();
            for (score, (_, sizes)) in by_size.iter_mut().zip(SIZES) {
                if sizes.contains(&group.len()) {
                    score.add(&outcomes);
                }
            }
        }
    }
    Ok(scores.into_iter().flatten().filter(|score| score.groups > 0).collect())
}

impl Score {
    /// Takes one more group into the means: the estimate and the truth for each of its labels.
    fn add(&mut self, outcomes: &[(&Estimate, f64)]) {
        self.groups += 1;
        let update = |mean: &mut f64, of: &dyn Fn(&Estimate, f64) -> f64| {
            let sum: f64 = outcomes.iter().map(|&(found, truth)| of(found, truth)).sum();
            *mean += (sum / outcomes.len() as f64 - *mean) / self.groups as f64;
        };
        let miss = |found: &Estimate, truth: f64| found.share.map_or(0.0, |share| share - truth);
        update(&mut self.error, &|found, truth| miss(found, truth).abs());
        update(&mut self.bias, &miss);
        update(&mut self.coverage, &|found, truth| {
            (found.lower..=found.upper).contains(&truth).into()
        });
        update(&mut self.width, &|found, _| found.upper - found.lower);
    }
}
