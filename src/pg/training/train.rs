//! `train_enn`.

use pgrx::pg_sys::Oid;
use serde_json::{Value, json};

use super::verdict::objection;
use super::{Outcome, Run};
use crate::model::Backbone;
use crate::pg::catalog::{self, Model, NewVersion};
use crate::pg::error::Result;
use crate::pg::rights::{self, Outside};
use crate::pg::server::call::{Call, export};
use crate::pg::server::report;
use crate::pg::tables::{Labeled, Outliers};
use crate::pg::{engine, folders};
use crate::train::{self, Corpus, Options, Trained};

export!(enn_train);

#[expect(clippy::too_many_arguments, reason = "they are those of the SQL procedure")]
fn enn_train(
    call: &Call,
    model: String,
    labeled: Oid,
    outliers: Option<Oid>,
    text_column: String,
    label_column: String,
    group_column: Option<String>,
    backbone: Option<String>,
    options: Option<Value>,
) -> Result<()> {
    rights::require_trainer()?;
    let options = Options::parse(&options.unwrap_or_else(|| json!({})))?;
    let labeled = Labeled::open(labeled, &text_column, &label_column, group_column.as_deref())?;
    let outliers = outliers.map(|table| Outliers::open(table, &text_column)).transpose()?;
    let backbone = match backbone {
        Some(source) => Outside::permitted(&source)?,
        None => Outside::Path(catalog::installed_encoder()?),
    };
    let runtime = engine::runtime()?;

    let source = format!("trained on {}", labeled.name);
    let run = Run::start(call, &model, &source)?;
    let corpus = run.step("reading", |_| read(&labeled, outliers.as_ref()))?;
    let trained = run.step("loading", |watch| {
        let backbone = match &backbone {
            Outside::Path(folder) => Backbone::from_folder(folder)?,
            Outside::Hub(name) => Backbone::from_hub(name, watch)?,
        };
        Ok(train::train(corpus, backbone, &options, &runtime, watch)?)
    })?;
    let figures =
        trained.metrics.rows().into_iter().map(|(name, value)| format!("{name} {value:.3}"));
    report::notice(&format!("on the validation rows: {}", figures.collect::<Vec<_>>().join(", ")));
    run.finish(|model| store(model, &trained, &options, &source)).map(drop)
}

fn read(labeled: &Labeled, outliers: Option<&Outliers>) -> Result<Corpus> {
    let mut corpus = Corpus::new(&folders::scratch()?)?;
    labeled.read(|rows| {
        rows.iter().try_for_each(|row| {
            Ok(corpus.add_labeled(&row.text, &row.label, row.group.as_deref())?)
        })
    })?;
    if let Some(outliers) = outliers {
        outliers.read(|texts| texts.iter().try_for_each(|text| Ok(corpus.add_outlier(text)?)))?;
    }
    Ok(corpus)
}

fn store(model: &Model, trained: &Trained, options: &Options, source: &str) -> Result<Outcome> {
    let held_back = objection(model, trained, options.deploy)?;
    let version = model.add(NewVersion {
        manifest: &trained.checkpoint.manifest,
        files: &trained.checkpoint,
        source,
        metrics: json!(trained.metrics),
        options: json!(options),
    })?;
    if held_back.is_none() {
        model.deploy(version)?;
    }
    model.prune(options.keep_versions)?;
    Ok(Outcome { version, held_back })
}
