//! Whether a new version replaces the deployed one.

use crate::metrics::Report;
use crate::model::Manifest;
use crate::model::options::Deploy;
use crate::opinion::is_blank;
use crate::pg::catalog::{self, Model, NewVersion, Version};
use crate::pg::error::Result;
use crate::pg::runtime::{self, Interrupts};
use crate::pg::scorer;
use crate::support::error::listed;
use crate::train::Trained;

use super::Outcome;

/// Two trainings on the same rows differ by about this much, and the newer should then win.
const MARGIN: f64 = 0.02;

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

/// What would break or silently alter the queries that use the model.
fn change_of_meaning(old: &Manifest, new: &Manifest, strays: &[String]) -> Option<String> {
    let is_real = |&(class, label): &(usize, &String)| {
        new.labels.contains(label)
            || !(strays.contains(label) || is_blank(label) || old.calibration.had_one_row(class))
    };
    let real = old.labels.iter().enumerate().filter(is_real).map(|(_, label)| label);
    if !real.eq(new.labels.iter()) {
        Some(format!("its labels changed from {} to {}", listed(&old.labels), listed(&new.labels)))
    } else if old.positive_label() != new.positive_label()
        && (old.positive.is_some() || old.labels == new.labels)
    {
        Some("its positive label changed".to_owned())
    } else if old.basis() != new.basis() {
        Some("only one of it and the deployed version has a vacuity".to_owned())
    } else if old.calibration.has_groups() && !new.calibration.has_groups() {
        Some("it would lose the deployed version's calibration on groups".to_owned())
    } else {
        None
    }
}

/// Says how the new version is worse than the deployed one, if it is.
pub fn decline(deployed: &Version, trained: &Trained) -> Result<Option<String>> {
    let Trained { checkpoint, metrics: new, holdout } = trained;
    let (scorer, runtime) = (scorer::of(deployed)?, runtime::current()?);
    if !holdout.is_cross_validated() && deployed.manifest.trained_rows.is_none() {
        return Ok(worse(&holdout.evaluate(&scorer, &runtime, &Interrupts)?, new, MARGIN));
    }
    if let Some(([old, new], rows)) =
        holdout.compare(&scorer, &checkpoint.manifest, &runtime, &Interrupts)?
    {
        return Ok(worse(&old, &new, MARGIN + (rows as f64).sqrt().recip()));
    }
    // The deployed version was trained on nearly all these rows, so only its own figure is a fair one.
    let recorded = catalog::execute(
        "SELECT (metrics ->> 'macro_f1')::float8 FROM enn.version_entry WHERE (model, version) = ($1, $2)",
        &[&deployed.origin.model(), &deployed.origin.version()],
        |row| row.optional::<f64>(0),
    )?;
    let Some(old) = recorded.into_iter().flatten().next() else { return Ok(None) };
    Ok(match holdout.measures().iter().find(|it| it.name == "macro_f1") {
        None => Some("nothing could validate it, as the deployed version was".to_owned()),
        Some(new) => (new.upper + MARGIN < old).then(|| {
            format!("its macro_f1 is {:.3}, and the deployed version's was {old:.3}", new.value)
        }),
    })
}

fn worse(old: &Report, new: &Report, margin: f64) -> Option<String> {
    let auroc = old.ood.zip(new.ood).map(|(old, new)| ("auroc", old.auroc, new.auroc));
    let mut figures = [("macro_f1", old.macro_f1, new.macro_f1)].into_iter().chain(auroc);
    figures.find(|(_, old, new)| new + margin < *old).map(|(name, old, new)| {
        format!("its {name} is {new:.3}, and the deployed version's is {old:.3} on the same rows")
    })
}
