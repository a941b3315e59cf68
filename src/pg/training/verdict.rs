//! Whether a new version replaces the deployed one.

use serde_json::{Value, json};

use super::{Outcome, records};
use crate::metrics::Measure;
use crate::model::Manifest;
use crate::model::options::{Deploy, KEEP_VERSIONS};
use crate::opinion::{folded, is_blank};
use crate::pg::catalog::{Model, NewVersion, Version};
use crate::pg::error::Result;
use crate::pg::runtime::{self, Interrupts};
use crate::pg::scorer;
use crate::support::error::listed;
use crate::train::Trained;

/// Lists a run's measures for a notice.
pub fn figures(measures: &[Measure]) -> String {
    let figure =
        |it: &Measure| format!("{} {:.3} ({:.3} to {:.3})", it.name, it.value, it.lower, it.upper);
    Vec::from_iter(measures.iter().map(figure)).join(", ")
}

/// Gives them as `enn.versions` shows them.
pub fn metrics(measures: &[Measure]) -> Value {
    Value::from_iter(Measure::named(measures).into_iter().map(|(name, value)| {
        let value = if name.ends_with("_n") { json!(value as u64) } else { json!(value) };
        (name, value)
    }))
}

/// Finds the positive label that a new version of `model` should keep.
pub fn deployed_positive(model: &str) -> Result<Option<String>> {
    let deployed = Version::find(model, None)?.filter(|version| !version.is_built_in());
    Ok(deployed.and_then(|it| it.manifest.positive_label().cloned()))
}

/// Why a version is not to be deployed, if it is not. `strays` are the labels that its training left out,
/// and `compare` may object to its quality.
pub fn objection(
    model: &Model,
    new: &Manifest,
    strays: &[String],
    policy: Deploy,
    compare: impl FnOnce(&Version) -> Result<Option<String>>,
) -> Result<Option<String>> {
    match policy {
        Deploy::Always => Ok(None),
        Deploy::Never => Ok(Some("the option deploy is never".to_owned())),
        Deploy::IfBetter => model.with_deployed(|deployed| {
            let Some(deployed) = deployed else { return Ok(None) };
            change_of_meaning(&deployed.manifest, new, strays)
                .map_or_else(|| compare(&deployed), |it| Ok(Some(it)))
        }),
    }
}

/// Adds a version, deploys it unless it is held back, and drops those that are too old.
pub fn store(
    model: &Model,
    new: NewVersion,
    held_back: Option<String>,
    keep: usize,
) -> Result<Outcome> {
    let version = model.add(new)?;
    if held_back.is_none() {
        model.deploy(version)?;
    }
    model.prune(keep)?;
    Ok(Outcome { version, held_back })
}

/// Deploys a version that has the weights of `base`, and prunes as the model's last training did.
pub fn store_calibration(model: &Model, new: NewVersion, base: &Version) -> Result<Outcome> {
    let record = records::of(base)?;
    let keep = records::versions_to_keep(model.name())?.unwrap_or(KEEP_VERSIONS);
    let outcome = store(model, new, None, keep)?;
    records::keep(model.name(), outcome.version, &record)?;
    Ok(outcome)
}

/// What would break or silently alter the queries that use the model.
fn change_of_meaning(old: &Manifest, new: &Manifest, strays: &[String]) -> Option<String> {
    let is_real = |&(class, label): &(usize, &String)| {
        new.labels.contains(label)
            || !(strays.iter().any(|it| folded(it) == folded(label))
                || is_blank(label)
                || old.calibration.had_one_row(class))
    };
    let real = old.labels.iter().enumerate().filter(is_real).map(|(_, label)| label);
    let is_kept = |name: &&String| {
        new.themes.as_ref().is_some_and(|task| task.own.iter().any(|it| it.name == **name))
    };
    let themes = old.themes.iter().flat_map(|task| &task.own).map(|own| &own.name);
    let lost = Vec::from_iter(themes.filter(|name| !is_kept(name)));
    if !lost.is_empty() {
        Some(format!("it lacks the deployed version's themes {}", listed(&lost)))
    } else if old.themes.is_some() != new.themes.is_some() {
        Some("only one of it and the deployed version is a model of themes".to_owned())
    } else if !real.eq(new.labels.iter()) {
        Some(format!("its labels changed from {} to {}", listed(&old.labels), listed(&new.labels)))
    } else if old.positive_label() != new.positive_label()
        && (old.positive.is_some() || old.labels == new.labels)
    {
        Some("its positive label changed".to_owned())
    } else if old.basis() != new.basis() {
        Some("only one of it and the deployed version has a vacuity".to_owned())
    } else if old.has_fitted_groups() && !new.has_fitted_groups() {
        Some("it would lose the deployed version's calibration on groups".to_owned())
    } else {
        None
    }
}

/// Says why the new version cannot be trusted to be as good as the deployed one, if it cannot.
pub fn decline(deployed: &Version, trained: &Trained) -> Result<Option<String>> {
    let (scorer, runtime) = (scorer::of(deployed)?, runtime::current()?);
    Ok(trained.objection_to_replacing(&scorer, &records::of(deployed)?, &runtime, &Interrupts)?)
}
