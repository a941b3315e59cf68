//! `enn_export` and `enn_import`.

use serde_json::{Value, json};

use super::catalog::{NewVersion, Version};
use super::error::Result;
use super::runtime::{self, Interrupts};
use super::server::call::{Call, export};
use super::training::{self, Run};
use super::{folders, rights};
use crate::arch::Import;
use crate::engine::{Runtime, Scorer};
use crate::model::exchange::{Export, ImportOptions};
use crate::model::options::{Deploy, Keys};
use crate::model::{Checkpoint, MAX_TOKENS, PositiveHints};
use crate::opinion::{Fingerprint, Origin};
use crate::support::watch::Watch;
use crate::themes::{Matcher, Theme, Themes};

/// Hu and Khan's code trains this encoder.
const PAPER_BACKBONE: &str = "google-bert/bert-base-uncased";

export!(enn_export, enn_import);

fn enn_export(model: Option<String>, folder: String, version: Option<i32>) -> Result<i32> {
    let folder = rights::writable_folder(&folder)?;
    let version = Version::resolve_owned(model.as_deref(), version)?;
    folders::remove_leftovers_at_exit();
    let _release = crate::support::os::ReleaseMemory;
    let checkpoint = Checkpoint::load((*version.manifest).clone(), &*version)?;
    runtime::current()?
        .run(&Interrupts, |_| Export::of(checkpoint))?
        .write(&folder, &Interrupts)?;
    Ok(version.origin.version())
}

struct Options {
    model: ImportOptions,
    backbone: Option<String>,
    deploy: Deploy,
    keep_versions: usize,
}

impl Options {
    fn parse(json: &Value) -> crate::Result<Self> {
        let mut keys = Keys::of(json)?;
        let options = Self {
            model: ImportOptions {
                labels: keys.get("labels", "an array of strings")?,
                positive_label: keys.label("positive_label")?,
                activation: keys.get("activation", "softmax, exp or softplus")?,
                max_tokens: keys.whole("max_tokens", 3..=MAX_TOKENS)?,
                ood_threshold: keys.number("ood_threshold", 0.0..=0.9999)?,
                train_prior: keys.get("train_prior", "an array of shares")?,
            },
            backbone: keys.get("backbone", "a folder or a hub name")?,
            deploy: keys.deploy()?,
            keep_versions: keys.keep_versions()?,
        };
        keys.refuse_unknown().map(|()| options)
    }
}

fn enn_import(call: &Call, model: String, source: String, options: Option<Value>) -> Result<i32> {
    rights::require_trainer()?;
    let given = options.unwrap_or_else(|| json!({}));
    let options = Options::parse(&given)?;
    let files = rights::permitted_source(&source)?;
    let backbone = options.backbone.as_deref().or(files.is_single_file().then_some(PAPER_BACKBONE));
    let backbone = backbone.map(rights::permitted_source).transpose()?;
    let runtime = runtime::current()?;
    let hints = PositiveHints { deployed: training::deployed_positive(&model)?, order: Vec::new() };

    let _release = crate::support::os::ReleaseMemory;
    let source = format!("imported from {source}");
    let run = Run::start(call, &model, &source)?;
    let checkpoint = run.step("loading", |watch| {
        let import = Import::read(&files, backbone.as_ref(), watch)?;
        let needs_positive =
            matches!(import, Import::Foreign(_)) && options.model.positive_label.is_none();
        let mut checkpoint =
            runtime.run(watch, |stop| import.convert(&options.model, &|| stop.check()))?;
        if needs_positive {
            let notice;
            (checkpoint.manifest.positive, notice) = hints.choose(&checkpoint.manifest.labels);
            notice.inspect(|notice| watch.notice(notice));
        }
        try_out(&checkpoint, &model, &runtime, watch)?;
        Ok(checkpoint)
    })?;
    run.finish(|model| {
        let manifest = &checkpoint.manifest;
        // There are no validation rows on which it could be found worse.
        let held_back = training::objection(model, manifest, &[], options.deploy, |_| Ok(None))?;
        let new = NewVersion {
            manifest,
            files: &checkpoint,
            source: &source,
            metrics: json!({}),
            options: given,
            is_from_public_rows: false,
        };
        training::store(model, new, held_back, options.keep_versions)
    })
}

/// A model that cannot give an opinion is never stored.
fn try_out(
    checkpoint: &Checkpoint,
    name: &str,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> crate::Result<()> {
    let origin = Origin::new(name.to_owned(), 1, Fingerprint([0; 8]))?;
    let scorer =
        Scorer::open(checkpoint.manifest.clone(), origin, checkpoint, None, runtime, watch)?;
    let (texts, manifest) = (["A first text to score."], &checkpoint.manifest);
    let Some(task) = &manifest.themes else {
        return scorer.opinions(&texts, runtime, watch).map(drop);
    };
    let themes = Themes::own(task)
        .map_or_else(|| Themes::new(vec![Theme::parse("price")?], "themes"), Ok)?;
    let matcher = Matcher::new((manifest, checkpoint), &themes, None, &scorer, runtime, watch)?;
    matcher.verdicts(&texts, &scorer, runtime, watch).map(drop)
}
