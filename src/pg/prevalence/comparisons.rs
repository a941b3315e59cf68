//! The functions that compare two sketches, and the q-values of many comparisons.

use super::accessors::{any_of, read};
use super::request::level_or_default;
use super::sketch::read_sketch;
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::array::Array;
use crate::pg::server::call::{Call, export};
use crate::pg::server::rows::{Record, Table};
use crate::pg::server::value::Borrowed;
use crate::pg::server::window;
use crate::prevalence::{Change, Comparison, Sketch, Target, q_values};

export!(enn_compare, enn_compare_any, enn_prob_greater, enn_drift, enn_q_value);

/// The difference is NULL if either side has only flagged rows.
type ComparisonRow = (Option<f64>, f64, f64, f64);

fn compare(
    sketches: Option<(Borrowed<Sketch>, Borrowed<Sketch>)>,
    target: &Target,
    level: Option<f64>,
    same_group: Option<bool>,
) -> Result<Record<ComparisonRow>> {
    let (level, same_group) = (level_or_default(level)?, same_group.unwrap_or(false));
    let Some((a, b)) = sketches else { return Ok(Record(None)) };
    let Comparison { difference, lower, upper, prob_greater } =
        read(&a)?.compare(&read(&b)?, target, level, same_group, &Interrupts)?;
    Ok(Record(Some((difference, lower, upper, prob_greater))))
}

fn enn_compare(
    a: Option<Borrowed<Sketch>>,
    b: Option<Borrowed<Sketch>>,
    label: Option<String>,
    level: Option<f64>,
    same_group: Option<bool>,
) -> Result<Record<ComparisonRow>> {
    compare(a.zip(b), &Target::Label(label), level, same_group)
}

fn enn_compare_any(
    a: Option<Borrowed<Sketch>>,
    b: Option<Borrowed<Sketch>>,
    labels: Option<Array<String>>,
    level: Option<f64>,
    same_group: Option<bool>,
) -> Result<Record<ComparisonRow>> {
    compare(a.zip(b), &any_of(labels)?, level, same_group)
}

fn enn_prob_greater(
    a: Option<Borrowed<Sketch>>,
    b: Option<Borrowed<Sketch>>,
    label: Option<String>,
) -> Result<Option<f64>> {
    let Some((a, b)) = a.zip(b) else { return Ok(None) };
    Ok(Some(read(&a)?.probability_greater(&read(&b)?, label.as_deref(), &Interrupts)?))
}

type DriftRow = (String, Option<f64>, Option<f64>, Option<f64>, f64, f64);

/// Flagged rows are what it reports, so it makes no remark on them.
fn enn_drift(
    before: Option<Borrowed<Sketch>>,
    after: Option<Borrowed<Sketch>>,
    level: Option<f64>,
) -> Result<Table<DriftRow>> {
    let level = level_or_default(level)?;
    let Some((before, after)) = before.zip(after) else { return Ok(Table(Vec::new())) };
    let changes = read_sketch(&before)?.drift(&read_sketch(&after)?, level, &Interrupts)?;
    let row = |Change { measure, before, after, comparison: found }| {
        (measure, before, after, found.difference, found.lower, found.upper)
    };
    Ok(Table(changes.into_iter().map(row).collect()))
}

/// A window function is not passed its argument, but asks for it.
fn enn_q_value(call: &Call, _prob_greater: Option<f64>) -> Result<Option<f64>> {
    window::over_partition(call, |probabilities| Ok(q_values(probabilities)?))
}
