//! How well each method does on groups whose labels are known.

use std::ops::RangeInclusive;

use super::fit::groups_of;
use super::{LabeledRow, Level, Method, Sketch};
use crate::Result;
use crate::watch::Watch;

const SIZES: [(&str, RangeInclusive<usize>); 4] =
    [("all", 1..=usize::MAX), ("1-29", 1..=29), ("30-99", 30..=99), ("100+", 100..=usize::MAX)];

/// Means over the groups of one range of sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub method: Method,
    pub sizes: &'static str,
    pub groups: usize,
    /// The absolute error.
    pub error: f64,
    /// The estimate less the truth.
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
    let supported = |method: &Method| method.accept(&empty.parts()[0]).is_ok();
    let methods: Vec<Method> = Method::ALL.into_iter().filter(supported).collect();
    let mut totals = vec![[(0, [0.0; 4]); SIZES.len()]; methods.len()];
    for group in groups_of(rows) {
        watch.check()?;
        let mut sketch = empty.clone();
        group.iter().try_for_each(|row| sketch.add_to(0, row.dirichlet.alpha(), row.ood))?;
        let mut counts = vec![0.0; empty.labels().len()];
        group.iter().for_each(|row| counts[row.class] += 1.0);
        for (&method, totals) in methods.iter().zip(&mut totals).filter(|_| sketch.rows() > 0) {
            let estimates = sketch.estimates(level, method, watch)?;
            let ranges = SIZES.iter().map(|(_, range)| range.contains(&group.len()));
            for (groups, sums) in
                totals.iter_mut().zip(ranges).filter_map(|(t, is)| is.then_some(t))
            {
                *groups += 1;
                for &class in &classes {
                    let (found, truth) = (&estimates[class], counts[class] / group.len() as f64);
                    let miss = found.share.map_or(0.0, |share| share - truth);
                    let covered = (found.lower..=found.upper).contains(&truth);
                    let terms = [miss.abs(), miss, f64::from(covered), found.upper - found.lower];
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                }
            }
        }
    }
    let mut scores = Vec::new();
    for (method, totals) in methods.into_iter().zip(totals) {
        for ((sizes, _), (groups, sums)) in SIZES.into_iter().zip(totals) {
            let [error, bias, coverage, width] =
                sums.map(|sum| sum / (groups * classes.len()) as f64);
            scores.extend((groups > 0).then_some(Score {
                method,
                sizes,
                groups,
                error,
                bias,
                coverage,
                width,
            }));
        }
    }
    Ok(scores)
}
