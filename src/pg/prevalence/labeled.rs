//! `enn_calibrate` and `enn_evaluate_prevalence`, which read labeled groups.

use pgrx::pg_sys::Oid;
use serde_json::json;

use super::empty_sketch;
use super::request::level_or_default;
use crate::error::{quoted, within_limit};
use crate::memory;
use crate::model::Manifest;
use crate::opinion::{Fingerprint, Opinion};
use crate::pg::catalog::{self, NewVersion, Version};
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::{Call, export};
use crate::pg::server::report;
use crate::pg::server::rows::Table;
use crate::pg::tables::Labeled;
use crate::pg::training::{Outcome, Run};
use crate::pg::{rights, scorer};
use crate::prevalence::{self, Calibration, LabeledRow, Score};

/// The most memory that the labeled rows may take.
const MAX_BYTES: usize = 256 << 20;

/// With fewer groups, intervals are wider than the model deserves.
const AMPLE_GROUPS: usize = 20;

export!(enn_calibrate, enn_evaluate_prevalence);

fn enn_calibrate(
    call: &Call,
    model: String,
    labeled: Oid,
    group_column: String,
    text_column: String,
    label_column: String,
    from_model: Option<String>,
) -> Result<()> {
    rights::require_trainer()?;
    let from_model = from_model.unwrap_or_else(|| model.clone());
    let base = Version::resolve_owned(Some(&from_model), None)?;
    let labeled =
        Labeled::open_maybe_scored(labeled, &text_column, &label_column, Some(&group_column))?;

    let (version, table) = (base.origin.version(), &labeled.name);
    let source = format!("version {version} of {} calibrated on {table}", quoted(&from_model));
    let run = Run::start(call, &model, &source)?;
    let calibration = run.step("calibrating", |watch| {
        let rows = read(&labeled, &base)?;
        require_two_classes(&rows, table)?;
        Ok(Calibration::fit_watched(&base.manifest.calibration.train_prior(), &rows, watch)?)
    })?;
    if calibration.groups() < AMPLE_GROUPS {
        report::notice(&format!(
            "intervals are widened for want of groups: {table} has {}, and {AMPLE_GROUPS} are ample",
            calibration.groups()
        ));
    }
    let options = json!({"from_model": from_model, "group_column": group_column});
    let manifest = &Manifest { calibration, ..(*base.manifest).clone() };
    run.finish(|model| {
        let new =
            NewVersion { manifest, files: &*base, source: &source, metrics: json!({}), options };
        let version = model.add(new)?;
        model.deploy(version)?;
        Ok(Outcome { version, held_back: None })
    })
    .map(drop)
}

fn require_two_classes(rows: &[LabeledRow], table: &str) -> Result<()> {
    let mut classes = rows.iter().filter(|row| !row.ood).map(|row| row.class);
    let problem = match classes.next() {
        Some(first) if classes.any(|class| class != first) => return Ok(()),
        Some(_) => format!("the rows of {table} that are in distribution have a single label"),
        None => format!("every row of {table} is out of distribution"),
    };
    Err(crate::Error::unsuitable(problem, "Label whole groups of the text that the model is for."))?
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
    let rows = read(&labeled, &version)?;
    let scores = prevalence::evaluate(&empty, &rows, label.as_deref(), level, &Interrupts)?;
    let row = |Score { method, sizes, groups, error, bias, coverage, width }| {
        (method.name(), sizes, groups as i64, error, bias, coverage, width)
    };
    Ok(Table(scores.into_iter().map(row).collect()))
}

/// Rows of texts are scored by `version`.
fn read(labeled: &Labeled, version: &Version) -> Result<Vec<LabeledRow>> {
    let (labels, table) = (&version.manifest.labels, &labeled.name);
    let owner = format!("model {}", quoted(version.origin.model()));
    let row_bytes = 2 * size_of::<LabeledRow>() + 4 * labels.len();
    let max_rows = MAX_BYTES / row_bytes;
    let mut rows = Vec::new();
    labeled.read(|batch| {
        within_limit("the number of labeled rows", rows.len() + batch.len(), max_rows)?;
        memory::require("hold the labeled rows", (rows.len() + batch.len()) * row_bytes)?;
        let texts: Vec<&str> = batch.iter().map(|row| row.text.as_str()).collect();
        let opinions = if labeled.is_scored {
            texts.iter().map(|text| stored(text, version)).collect::<Result<_>>()?
        } else {
            scorer::opinions(version, &texts)?
        };
        for (row, opinion) in batch.iter().zip(opinions) {
            let hash = |name: &String| u64::from_le_bytes(Fingerprint::of(name.as_bytes()).0);
            rows.push(LabeledRow {
                dirichlet: opinion.dirichlet().clone(),
                ood: opinion.is_ood(),
                class: labels.class_of(&row.label, &owner)?,
                group: row.group.as_ref().map(hash),
            });
        }
        Ok(())
    })?;
    if rows.iter().all(|row| row.group.is_none()) {
        let hint = "It needs rows whose text, label and group are not NULL.";
        Err(crate::Error::unsuitable(format!("{table} has no labeled groups"), hint))?;
    }
    Ok(rows)
}

/// A stored opinion will do if `version` would make the same: if its maker differs at most in
/// calibration.
fn stored(text: &str, version: &Version) -> Result<Opinion> {
    let opinion: Opinion = text.parse()?;
    let maker = opinion.origin().map(catalog::manifest_of).transpose()?;
    let calibration = || version.manifest.calibration.clone();
    let alike = |maker: &Manifest| {
        Manifest { calibration: calibration(), ..maker.clone() } == *version.manifest
    };
    if maker.as_deref().is_some_and(alike) {
        return Ok(opinion);
    }
    let (number, model) = (version.origin.version(), quoted(version.origin.model()));
    Err(crate::Error::unsuitable(
        format!(
            "opinion {} was not made with the weights of version {number} of model {model}",
            quoted(text)
        ),
        "Score the rows again, or name their text column.",
    ))?
}
