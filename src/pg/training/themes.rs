//! `train_enn` on a column of themes or of tags.

use pgrx::pg_sys::Oid;
use serde_json::{Value, json};

use super::verdict::{figures, metrics, objection, store};
use super::{Run, records};
use crate::model::options::Keys;
use crate::pg::catalog::{DEFAULT_THEMES, NewVersion, Version};
use crate::pg::error::Result;
use crate::pg::runtime::{self, Interrupts};
use crate::pg::scorer;
use crate::pg::server::call::Call;
use crate::pg::server::report;
use crate::pg::tables::Themed;
use crate::support::error::quoted;
use crate::support::os::ReleaseMemory;
use crate::themes::{self, Examples};

pub fn refuse_outliers(outliers: Option<Oid>) -> Result<()> {
    if outliers.is_some() {
        let hint = "Leave the argument out. A text that mentions no theme is a labeled row like any other.";
        Err(crate::Error::unsupported("a model of themes takes no table of outliers", hint))?;
    }
    Ok(())
}

pub fn train(
    call: &Call,
    model: &str,
    table: &Themed,
    backbone: Option<&str>,
    options: &Value,
    is_from_public_rows: bool,
) -> Result<()> {
    let mut keys = Keys::of(options)?;
    let (deploy, keep_versions) = (keys.deploy()?, keys.keep_versions()?);
    keys.refuse_unknown()?;
    let backbone = backbone.unwrap_or(DEFAULT_THEMES);
    if !Version::find(backbone, None)?
        .is_some_and(|it| it.is_built_in() && it.manifest.themes.is_some())
    {
        Err(crate::Error::invalid(
            "the backbone of a model of themes",
            "a built-in model of themes",
            quoted(backbone),
        ))?;
    }
    let (base, source) =
        (Version::resolve(Some(backbone), None)?, format!("trained on {}", table.name));

    let (_release, run) = (ReleaseMemory, Run::start(call, model, &source)?);
    let examples = run.step("reading", |_| {
        let mut examples = Examples::default();
        table.read(|rows| {
            Ok(rows
                .iter()
                .try_for_each(|it| examples.add(&it.text, &it.mentions, it.group.as_deref()))?)
        })?;
        Ok(examples)
    })?;
    let trained = run.step("training", |watch| {
        Ok(themes::train(
            examples,
            &scorer::of_any_kind(&base)?,
            &*base,
            &*runtime::current()?,
            watch,
        )?)
    })?;
    if !trained.measures.is_empty() {
        report::notice(&format!("on the cross-validated rows: {}", figures(&trained.measures)));
    }
    run.finish(|model| {
        let held_back = objection(model, &trained.manifest, &[], deploy, |deployed| {
            let (old, record) = (scorer::of_any_kind(deployed)?, records::of(deployed)?);
            Ok(trained.objection_to_replacing((&old, deployed, &record), &*runtime::current()?, &Interrupts)?)
        })?;
        let new = NewVersion {
            manifest: &trained.manifest,
            files: &trained,
            source: &source,
            metrics: metrics(&trained.measures),
            options: json!({"backbone": backbone, "deploy": deploy, "keep_versions": keep_versions}),
            is_from_public_rows,
        };
        let outcome = store(model, new, held_back, keep_versions)?;
        records::keep(model.name(), outcome.version, &trained.record)?;
        Ok(outcome)
    })
    .map(drop)
}
