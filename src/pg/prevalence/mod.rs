//! Prevalence in SQL: the sketch type, the aggregates, and calibration on labeled groups.

mod accessors;
mod labeled;
mod opinions;
mod readme;
mod request;
mod sketch;
mod texts;

use super::catalog;
use super::error::Result;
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

/// A sketch of no rows, with the labels and calibration of a version.
fn empty_sketch(origin: Origin) -> Result<Sketch> {
    let manifest = catalog::manifest_of(&origin)?;
    let (labels, calibration) = (manifest.labels.clone(), manifest.calibration.clone());
    Ok(Sketch::new(origin, labels, manifest.positive, calibration)?)
}
