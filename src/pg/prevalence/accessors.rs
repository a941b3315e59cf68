//! The functions that read a sketch. They need no model and no catalog.

use super::request::level_or_default;
use super::sketch::read_sketch;
use super::{EstimateRow, estimate_record, estimate_row, remarks};
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::rows::{Record, Table};
use crate::pg::server::session;
use crate::pg::server::text::is_unicode;
use crate::pg::server::value::Borrowed;
use crate::prevalence::{Comparison, Estimator, Posterior, Sketch};
use crate::support::error::{listed, quoted};

export!(enn_prevalence, enn_prevalences, enn_prob_greater, enn_density, enn_sparkline);
export!(enn_rate, enn_compare);

/// The argument `method`. PPI++ is not an [`Estimator`], since it needs an audit beside the sketch.
#[derive(Clone, Copy)]
enum Method {
    Estimator(Estimator),
    Ppi,
}

impl Method {
    fn named(name: Option<String>) -> Result<Self> {
        const PPI: &str = "ppi";
        let name = name.as_deref().unwrap_or(Estimator::Auto.name());
        let unknown = |_| {
            let names = listed(&[&Estimator::ALL.map(Estimator::name)[..], &[PPI]].concat());
            crate::Error::invalid("method", format!("one of {names}"), quoted(name))
        };
        Ok(if name == PPI { Self::Ppi } else { Self::Estimator(name.parse().map_err(unknown)?) })
    }
}

/// Reads a sketch from which a share is about to be estimated.
fn read(stored: &Borrowed<Sketch>) -> Result<Sketch> {
    read_sketch(stored).inspect(remarks::on_flags)
}

fn enn_prevalence(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Record<EstimateRow>> {
    let (level, method, label) =
        (level_or_default(level)?, Method::named(method)?, label.as_deref());
    estimate_record(sketch.map(|sketch| {
        let sketch = read(&sketch)?;
        Ok(match method {
            Method::Estimator(method) => sketch.estimate(label, level, method, &Interrupts)?,
            Method::Ppi => sketch.prediction_powered(level)?.swap_remove(sketch.class_of(label)?),
        })
    }))
}

fn enn_prevalences(
    sketch: Option<Borrowed<Sketch>>,
    level: Option<f64>,
    method: Option<String>,
) -> Result<Table<EstimateRow>> {
    let (level, method) = (level_or_default(level)?, Method::named(method)?);
    let Some(sketch) = sketch else { return Ok(Table(Vec::new())) };
    let estimates = match method {
        Method::Estimator(method) => read(&sketch)?.estimates(level, method, &Interrupts)?,
        Method::Ppi => read(&sketch)?.prediction_powered(level)?,
    };
    Ok(Table(estimates.into_iter().map(estimate_row).collect()))
}

fn enn_rate(
    sketch: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
) -> Result<Record<EstimateRow>> {
    let level = level_or_default(level)?;
    estimate_record(
        sketch.map(|sketch| Ok(read(&sketch)?.rate(label.as_deref(), level, &Interrupts)?)),
    )
}

/// The difference is NULL if either side has only flagged rows.
type ComparisonRow = (Option<f64>, f64, f64, f64);

fn enn_compare(
    a: Option<Borrowed<Sketch>>,
    b: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
    same_group: Option<bool>,
) -> Result<Record<ComparisonRow>> {
    let (level, same_group) = (level_or_default(level)?, same_group.unwrap_or(false));
    let Some((a, b)) = a.zip(b) else { return Ok(Record(None)) };
    let found = read(&a)?.compare(&read(&b)?, label.as_deref(), level, same_group, &Interrupts)?;
    let row = |Comparison { difference, lower, upper, prob_greater }| {
        (Some(difference), lower, upper, prob_greater)
    };
    Ok(Record(Some(found.map_or((None, -1.0, 1.0, 0.5), row))))
}

fn enn_prob_greater(
    a: Option<Borrowed<Sketch>>,
    b: Option<Borrowed<Sketch>>,
    label: Option<String>,
) -> Result<Option<f64>> {
    let Some((a, b)) = a.zip(b) else { return Ok(None) };
    Ok(Some(read(&a)?.probability_greater(&read(&b)?, label.as_deref(), &Interrupts)?))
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
