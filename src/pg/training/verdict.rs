//! Whether a newly trained version replaces the deployed one.

use crate::error::listed;
use crate::metrics::Report;
use crate::model::Manifest;
use crate::pg::catalog::Model;
use crate::pg::engine::{self, Interrupts};
use crate::pg::error::Result;
use crate::train::{Deploy, Trained};

/// Two trainings on the same rows differ by about this much, and the newer should then win.
const MARGIN: f64 = 0.02;

/// Why `trained` is not to be deployed, if it is not.
pub fn objection(model: &Model, trained: &Trained, policy: Deploy) -> Result<Option<String>> {
    match policy {
        Deploy::Always => Ok(None),
        Deploy::Never => Ok(Some("the option deploy is never".to_owned())),
        Deploy::IfBetter => model.with_deployed(|deployed| {
            let Some(deployed) = deployed else { return Ok(None) };
            if let Some(change) =
                change_of_meaning(&deployed.manifest, &trained.checkpoint.manifest)
            {
                return Ok(Some(change));
            }
            let (scorer, runtime) = (engine::scorer(&deployed)?, engine::runtime()?);
            Ok(decline(
                &trained.holdout.evaluate(&scorer, &runtime, &Interrupts)?,
                &trained.metrics,
            ))
        }),
    }
}

/// What would break or silently alter the queries that use the model.
pub fn change_of_meaning(old: &Manifest, new: &Manifest) -> Option<String> {
    if old.labels != new.labels {
        Some(format!("its labels changed from {} to {}", listed(&old.labels), listed(&new.labels)))
    } else if old.positive != new.positive {
        Some("its positive label changed".to_owned())
    } else if old.calibration.has_groups() && !new.calibration.has_groups() {
        Some("it would lose the deployed version's calibration on groups".to_owned())
    } else {
        None
    }
}

fn decline(old: &Report, new: &Report) -> Option<String> {
    let auroc = old.ood.zip(new.ood).map(|(old, new)| ("auroc", old.auroc, new.auroc));
    let mut figures = [("macro_f1", old.macro_f1, new.macro_f1)].into_iter().chain(auroc);
    figures.find(|(_, old, new)| new + MARGIN < *old).map(|(name, old, new)| {
        format!("its {name} is {new:.3}, and the deployed version's is {old:.3} on the same rows")
    })
}
