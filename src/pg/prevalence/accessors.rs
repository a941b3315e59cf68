//! The functions that read a sketch. They need no model.

use super::request::level_or_default;
use super::sketch::read_sketch;
use super::{EstimateRow, estimate_record, estimate_row, remarks};
use crate::opinion::MAX_CLASSES;
use crate::pg::error::Result;
use crate::pg::labels::with_hint_on_models;
use crate::pg::runtime::Interrupts;
use crate::pg::server::array::Array;
use crate::pg::server::call::export;
use crate::pg::server::rows::{Record, Table};
use crate::pg::server::session;
use crate::pg::server::text::is_unicode;
use crate::pg::server::value::Borrowed;
use crate::prevalence::{Estimator, Posterior, Sketch, Target};
use crate::support::error::within_limit;

export!(enn_prevalence, enn_prevalence_of_any, enn_prevalences, enn_rate, enn_rate_of_any);
export!(enn_group_mean, enn_density, enn_sparkline);

/// Reads a sketch from which a share is about to be estimated.
pub fn read(stored: &Borrowed<Sketch>) -> Result<Sketch> {
    read_sketch(stored).inspect(remarks::on_sketch)
}

/// Reads the argument `label` as an array. NULL stands for the positive label, as it does for a text.
pub fn any_of(labels: Option<Array<String>>) -> Result<Target> {
    let Some(labels) = labels else { return Ok(Target::Label(None)) };
    within_limit("the number of labels", labels.cardinality(), MAX_CLASSES)?;
    let null = || crate::Error::invalid("each label in the array", "given", "NULL");
    Ok(Target::AnyOf(labels.elements().map(|it| Ok(it?.ok_or_else(null)?)).collect::<Result<_>>()?))
}

fn method_named(name: Option<String>) -> Result<Estimator> {
    Ok(name.map_or(Ok(Estimator::Auto), |name| name.parse())?)
}

fn prevalence(
    sketch: Option<Borrowed<Sketch>>,
    target: &Target,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Record<EstimateRow>> {
    let (level, method) = (level_or_default(level)?, method_named(method)?);
    estimate_record(sketch.map(|it| {
        read(&it)?.estimate(target, level, method, &Interrupts).map_err(with_hint_on_models)
    }))
}

fn enn_prevalence(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Record<EstimateRow>> {
    prevalence(sketch, &Target::Label(label), level, method)
}

fn enn_prevalence_of_any(
    sketch: Option<Borrowed<Sketch>>,
    labels: Option<Array<String>>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Record<EstimateRow>> {
    prevalence(sketch, &any_of(labels)?, level, method)
}

fn enn_prevalences(
    sketch: Option<Borrowed<Sketch>>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Table<EstimateRow>> {
    let (level, method) = (level_or_default(level)?, method_named(method)?);
    let Some(sketch) = sketch else { return Ok(Table(Vec::new())) };
    let estimates = read(&sketch)?.estimates(level, method, &Interrupts)?;
    Ok(Table(estimates.into_iter().map(estimate_row).collect()))
}

fn rate(
    sketch: Option<Borrowed<Sketch>>,
    target: &Target,
    level: Option<f64>,
) -> Result<Record<EstimateRow>> {
    let level = level_or_default(level)?;
    estimate_record(sketch.map(|sketch| Ok(read(&sketch)?.rate(target, level, &Interrupts)?)))
}

fn enn_rate(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
) -> Result<Record<EstimateRow>> {
    rate(sketch, &Target::Label(label), level)
}

fn enn_rate_of_any(
    sketch: Option<Borrowed<Sketch>>,
    labels: Option<Array<String>>,
    level: Option<f64>,
) -> Result<Record<EstimateRow>> {
    rate(sketch, &any_of(labels)?, level)
}

type MeanRow = (Option<f64>, f64, f64, i64, i64);

fn enn_group_mean(sketch: Option<Borrowed<Sketch>>, level: Option<f64>) -> Result<Record<MeanRow>> {
    let level = level_or_default(level)?;
    let Some(sketch) = sketch else { return Ok(Record(None)) };
    let (_, mean, lower, upper, rows, ood) = estimate_row(read(&sketch)?.mean(level, &Interrupts)?);
    Ok(Record(Some((mean, lower, upper, rows, ood))))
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
    Ok(Some(read(&sketch)?.posterior(label.as_deref(), Estimator::Auto, &Interrupts)?))
}
