//! `enn_calibrate` and `enn_evaluate_prevalence`, which read labeled rows.

use std::collections::BTreeSet;

use pgrx::pg_sys::Oid;
use serde_json::json;

use super::empty_sketch;
use super::request::level_or_default;
use crate::pg::catalog::{self, NewVersion, Version};
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::{Call, export};
use crate::pg::server::report;
use crate::pg::server::rows::Table;
use crate::pg::tables::Labeled;
use crate::pg::training::{self, Run};
use crate::pg::{judged, rights};
use crate::prevalence::{self, LabeledRow, Score};
use crate::support::error::{quoted, within_limit};
use crate::support::memory;

/// The most memory that the labeled rows may take.
const MAX_BYTES: usize = 256 << 20;

/// With fewer groups, intervals are wider than the model deserves.
const AMPLE_GROUPS: usize = 20;

export!(enn_calibrate, enn_evaluate_prevalence);

fn enn_calibrate(
    call: &Call,
    model: String,
    labeled: Oid,
    group_column: Option<String>,
    text_column: String,
    label_column: String,
    from_model: Option<String>,
) -> Result<()> {
    rights::require_trainer()?;
    let from_model = from_model.unwrap_or_else(|| model.clone());
    let base = Version::resolve_owned(Some(&from_model), None)?;
    // A calibration keeps no text, so it leaves a model as open as it was.
    let is_from_public_rows =
        base.is_public()? && (from_model == model || catalog::everyone_may_read([labeled])?);
    let group = group_column.as_deref();
    let labeled = Labeled::open_maybe_scored(labeled, &text_column, &label_column, group)?;

    let (version, table) = (base.origin.version(), &labeled.name);
    let source = format!("version {version} of {} calibrated on {table}", quoted(&from_model));
    let run = Run::start(call, &model, &source)?;
    let manifest = &run.step("calibrating", |watch| {
        let rows = read(&labeled, &base, group.is_some())?;
        // Without groups the flag is refitted, and so the flagged rows count too.
        require_two_classes(rows.iter().filter(|row| group.is_none() || !row.ood), table)?;
        let groups = BTreeSet::from_iter(rows.iter().filter_map(|row| row.group)).len();
        if (1..AMPLE_GROUPS).contains(&groups) {
            report::notice(&format!(
                "intervals are widened for want of groups: {table} has {groups}, and {AMPLE_GROUPS} are ample"
            ));
        }
        Ok(base.manifest.calibrated(rows, watch)?)
    })?;
    let options = json!({"from_model": from_model, "group_column": group_column});
    run.finish(|model| {
        let new = NewVersion {
            manifest,
            files: &*base,
            source: &source,
            metrics: json!({}),
            options,
            is_from_public_rows,
        };
        training::store_calibration(model, new, &base)
    })
    .map(drop)
}

fn require_two_classes<'a>(rows: impl Iterator<Item = &'a LabeledRow>, table: &str) -> Result<()> {
    let mut classes = rows.map(|row| row.class);
    let problem = match classes.next() {
        Some(first) if classes.any(|class| class != first) => return Ok(()),
        Some(_) => format!("the rows of {table} that are in distribution have a single label"),
        None => format!("every row of {table} is out of distribution"),
    };
    Err(crate::Error::unsuitable(
        problem,
        "Label a random sample of the text that the model is for.",
    ))?
}

type ScoreRow = (&'static str, &'static str, i64, f64, f64, f64, f64);

#[expect(clippy::too_many_arguments, reason = "they are those of the SQL function")]
fn enn_evaluate_prevalence(
    model: Option<String>,
    labeled: Oid,
    group_column: String,
    text_column: String,
    label_column: String,
    label: Option<String>,
    level: Option<f64>,
    version: Option<i32>,
) -> Result<Table<ScoreRow>> {
    let level = level_or_default(level)?;
    let version = Version::resolve(model.as_deref(), version)?;
    let empty = empty_sketch(version.origin.clone())?;
    label.as_deref().map(|label| empty.class_of(Some(label))).transpose()?;
    let labeled =
        Labeled::open_maybe_scored(labeled, &text_column, &label_column, Some(&group_column))?;
    let rows = read(&labeled, &version, true)?;
    let scores = prevalence::evaluate(&empty, &rows, label.as_deref(), level, &Interrupts)?;
    let row = |Score { method, sizes, groups, error, bias, coverage, width }| {
        (method.name(), sizes, groups as i64, error, bias, coverage, width)
    };
    Ok(Table(scores.into_iter().map(row).collect()))
}

fn read(labeled: &Labeled, version: &Version, needs_groups: bool) -> Result<Vec<LabeledRow>> {
    let row_bytes = 4 * size_of::<LabeledRow>() + 8 * version.manifest.labels.len();
    let mut rows = Vec::new();
    judged::read(labeled, version, |batch| {
        within_limit(
            "the number of labeled rows",
            rows.len() + batch.len(),
            2 * MAX_BYTES / row_bytes,
        )?;
        memory::require("hold the labeled rows", (rows.len() + batch.len()) * row_bytes)?;
        rows.extend(batch);
        Ok(())
    })?;
    let (lack, needed) = match needs_groups {
        true if rows.iter().all(|row| row.group.is_none()) => ("groups", "text, label and group"),
        false if rows.is_empty() => ("rows", "text and label"),
        _ => return Ok(rows),
    };
    let hint = format!("It needs rows whose {needed} are not NULL.");
    Err(crate::Error::unsuitable(format!("{} has no labeled {lack}", labeled.name), hint))?
}
