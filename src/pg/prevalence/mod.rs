//! Prevalence in SQL: the sketch type, the aggregates, and calibration on labeled groups.

mod accessors;
mod adjust;
mod audit;
mod comparisons;
mod equality;
mod labeled;
mod opinions;
mod readme;
mod remarks;
mod request;
mod sketch;
mod texts;

use super::catalog;
use super::error::Result;
use super::server::local::backend_local;
use super::server::rows::Record;
use crate::opinion::Origin;
use crate::prevalence::{Estimate, Sketch};

/// The columns of `prevalence_estimate`.
type EstimateRow = (String, Option<f64>, f64, f64, i64, i64);

fn estimate_row(estimate: Estimate) -> EstimateRow {
    let Estimate { label, share, lower, upper, rows, ood } = estimate;
    (label, share, lower, upper, rows as i64, ood as i64)
}

fn estimate_record(estimate: Option<Result<Estimate>>) -> Result<Record<EstimateRow>> {
    Ok(Record(estimate.transpose()?.map(estimate_row)))
}

backend_local! {
    /// The last empty sketch that was made. Each group of an aggregate starts from a copy of it.
    static LAST_EMPTY: Option<(Origin, Sketch)>;
}

/// A sketch of no rows, with the labels, the calibration and the priors of a version.
fn empty_sketch(origin: Origin) -> Result<Sketch> {
    let known = |last: &Option<(Origin, Sketch)>| {
        Some(last.as_ref().filter(|it| it.0 == origin)?.1.clone())
    };
    if let Some(sketch) = LAST_EMPTY.with(|last| known(&last.borrow())) {
        return Ok(sketch);
    }
    let sketch = catalog::manifest_of(&origin)?.empty_sketch(origin.clone())?;
    LAST_EMPTY.with(|last| last.replace(Some((origin, sketch.clone()))));
    Ok(sketch)
}

/// A sketch of no rows that can take an opinion with this origin and this many classes.
fn sketch_for(origin: Option<Origin>, classes: usize) -> Result<Sketch> {
    match origin {
        Some(origin) => empty_sketch(origin),
        None => Ok(Sketch::without_model(classes)?),
    }
}
