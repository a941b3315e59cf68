//! The functions that read a sketch. They need no model and no catalog.

use super::request::level_or_default;
use super::sketch::read_sketch;
use super::{EstimateRow, estimate_record, estimate_row};
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::rows::{Record, Table};
use crate::pg::server::session;
use crate::pg::server::text::is_unicode;
use crate::pg::server::value::Borrowed;
use crate::prevalence::{Estimator, Posterior, Sketch};

export!(enn_prevalence, enn_prevalences, enn_prob_greater, enn_density, enn_sparkline);

fn enn_prevalence(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Record<EstimateRow>> {
    let (level, method) = (level_or_default(level)?, method_or_default(method)?);
    estimate_record(sketch.map(|sketch| {
        Ok(read_sketch(&sketch)?.estimate(label.as_deref(), level, method, &Interrupts)?)
    }))
}

fn enn_prevalences(
    sketch: Option<Borrowed<Sketch>>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Table<EstimateRow>> {
    let (level, method) = (level_or_default(level)?, method_or_default(method)?);
    let Some(sketch) = sketch else { return Ok(Table(Vec::new())) };
    let estimates = read_sketch(&sketch)?.estimates(level, method, &Interrupts)?;
    Ok(Table(estimates.into_iter().map(estimate_row).collect()))
}

fn enn_prob_greater(
    a: Option<Borrowed<Sketch>>,
    b: Option<Borrowed<Sketch>>,
    label: Option<String>,
) -> Result<Option<f64>> {
    let Some((a, b)) = a.zip(b) else { return Ok(None) };
    Ok(Some(read_sketch(&a)?.probability_greater(
        &read_sketch(&b)?,
        label.as_deref(),
        &Interrupts,
    )?))
}

fn enn_density(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
) -> Result<Table<(f64, f64)>> {
    let posterior = posterior(sketch, label)?;
    let points = posterior.iter().flat_map(Posterior::density);
    Ok(Table(points.inspect(|_| session::check_for_interrupts()).collect()))
}

fn enn_sparkline(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
) -> Result<Option<String>> {
    const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const ASCII: [char; 8] = ['_', '.', ':', '-', '=', '+', '*', '#'];
    let bars = if is_unicode() { BLOCKS } else { ASCII };
    Ok(posterior(sketch, label)?.map(|posterior| posterior.sparkline(&bars)))
}

fn posterior(sketch: Option<Borrowed<Sketch>>, label: Option<String>) -> Result<Option<Posterior>> {
    let Some(sketch) = sketch else { return Ok(None) };
    Ok(Some(read_sketch(&sketch)?.posterior(label.as_deref(), Estimator::Auto, &Interrupts)?))
}

fn method_or_default(method: Option<String>) -> Result<Estimator> {
    Ok(method.map_or(Ok(Estimator::Auto), |name| name.parse())?)
}
