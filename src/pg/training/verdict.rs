//! Whether a new version replaces the deployed one.

use crate::error::listed;
use crate::metrics::Report;
use crate::model::Manifest;
use crate::model::options::Deploy;
use crate::pg::catalog::{Model, NewVersion, Version};
use crate::pg::error::Result;

use super::Outcome;

/// Two trainings on the same rows differ by about this much, and the newer should then win.
const MARGIN: f64 = 0.02;

/// Why a version is not to be deployed, if it is not. `compare` may object to its quality.
pub fn objection(
    model: &Model,
    new: &Manifest,
    policy: Deploy,
    compare: impl FnOnce(&Version) -> Result<Option<String>>,
) -> Result<Option<String>> {
    match policy {
        Deploy::Always => Ok(None),
        Deploy::Never => Ok(Some("the option deploy is never".to_owned())),
        Deploy::IfBetter => model.with_deployed(|deployed| {
            let Some(deployed) = deployed else { return Ok(None) };
            change_of_meaning(&deployed.manifest, new)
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

/// What would break or silently alter the queries that use the model.
fn change_of_meaning(old: &Manifest, new: &Manifest) -> Option<String> {
    if old.labels != new.labels {
        Some(format!("its labels changed from {} to {}", listed(&old.labels), listed(&new.labels)))
    } else if old.positive != new.positive {
        Some("its positive label changed".to_owned())
    } else if old.basis() != new.basis() {
        Some("only one of it and the deployed version has a vacuity".to_owned())
    } else if old.calibration.has_groups() && !new.calibration.has_groups() {
        Some("it would lose the deployed version's calibration on groups".to_owned())
    } else {
        None
    }
}

pub fn decline(old: &Report, new: &Report) -> Option<String> {
    let auroc = old.ood.zip(new.ood).map(|(old, new)| ("auroc", old.auroc, new.auroc));
    let mut figures = [("macro_f1", old.macro_f1, new.macro_f1)].into_iter().chain(auroc);
    figures.find(|(_, old, new)| new + MARGIN < *old).map(|(name, old, new)| {
        format!("its {name} is {new:.3}, and the deployed version's is {old:.3} on the same rows")
    })
}
