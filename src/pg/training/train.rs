//! `train_enn`.

use pgrx::pg_sys::Oid;
use serde_json::{Value, json};

use super::verdict::{decline, deployed_positive, figures, metrics, objection, store};
use super::{Outcome, Rows, Run, records, themes};
use crate::arch::{self, StartingPoint};
use crate::model::exchange::Source;
use crate::model::options::TrainingDefaults;
use crate::model::{Hypotheses, PositiveHints};
use crate::pg::catalog::{self, Model, NewVersion, Version};
use crate::pg::error::Result;
use crate::pg::rights;
use crate::pg::runtime;
use crate::pg::server::call::{Call, export};
use crate::pg::server::report;
use crate::pg::tables::{Labeled, Outliers, Themed, Unlabeled};
use crate::support::watch::Watch;
use crate::train::{self, Holdout, Options, TableFacts, Trained};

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
    let options = options.unwrap_or_else(|| json!({}));
    if options["teacher"].is_null() && Themed::is_column(labeled, &label_column)? {
        themes::refuse_outliers(outliers)?;
        let table = Themed::open(labeled, &text_column, &label_column, group_column.as_deref())?;
        let is_public = catalog::everyone_may_read([labeled])?;
        return themes::train(call, &model, &table, backbone.as_deref(), &options, is_public);
    }
    let backbone = Backbone::named(backbone.as_deref())?;
    let options = Options::parse(&options, backbone.defaults())?;
    let group = group_column.as_deref();
    let rows = match &options.teacher {
        None => Rows::Labeled(Labeled::open(labeled, &text_column, &label_column, group)?),
        Some(teacher) => Rows::Taught {
            table: Unlabeled::open(labeled, &text_column, group)?,
            teacher: Version::resolve(Some(teacher), None)?,
            hypotheses: (options.labels.as_deref())
                .map(|labels| Hypotheses::new(labels, options.hypothesis.as_deref()))
                .transpose()?,
            is_cleaned: options.clean,
        },
    };
    let is_public = catalog::everyone_may_read([labeled].into_iter().chain(outliers))?
        && if let Rows::Taught { teacher, .. } = &rows { teacher.is_public()? } else { true };
    let outliers = outliers.map(|table| Outliers::open(table, &text_column)).transpose()?;
    let runtime = runtime::current()?;

    let order = if let Rows::Labeled(table) = &rows { table.enum_order()? } else { Vec::new() };
    let hints = PositiveHints { deployed: deployed_positive(&model)?, order };
    let deployed_labels =
        Version::find(&model, None)?.map_or(Vec::new(), |it| it.manifest.labels.to_vec());

    let source = rows.source();
    let run = Run::start(call, &model, &source)?;
    let mut corpus = run.step("reading", |_| {
        let mut corpus = rows.read(outliers.as_ref())?;
        if outliers.is_none() && options.method.uses_outliers() {
            corpus.add_default_outliers()?;
        }
        Ok(corpus)
    })?;
    corpus.describe(TableFacts { label_column, group_column, hints, deployed_labels });
    let trained = run.step("loading", |watch| {
        Ok(train::train(corpus, backbone.fetch(watch)?, &options, &runtime, watch)?)
    })?;
    describe(&trained.holdout, &options);
    run.finish(|model| keep(model, &trained, &options, &source, is_public)).map(drop)
}

fn describe(holdout: &Holdout, options: &Options) {
    if let Some(first) = holdout.measures().first() {
        let figures = figures(holdout.measures());
        let kind = if holdout.is_cross_validated() { "cross-validated" } else { "validation" };
        let judge = if options.teacher.is_some() { ", against the teacher's labels" } else { "" };
        report::notice(&format!("on the {} {kind} rows{judge}: {figures}", first.rows));
    }
    if let Some(caveat) = holdout.caveat() {
        report::warning(
            &caveat,
            "Check the labels, and label more rows. enn_suggest() says which.",
        );
    }
}

/// What the argument `backbone` names. A pretrained encoder is fetched only once the run has begun.
enum Backbone {
    FromScratch(Box<dyn StartingPoint>),
    Pretrained(Source),
}

impl Backbone {
    fn named(name: Option<&str>) -> Result<Self> {
        let Some(name) = name else {
            return Ok(Self::Pretrained(Source::Path(catalog::installed_encoder())));
        };
        match arch::from_scratch(name) {
            Some(start) => Ok(Self::FromScratch(start)),
            None => rights::permitted_source(name).map(Self::Pretrained),
        }
    }

    fn defaults(&self) -> TrainingDefaults {
        match self {
            Self::FromScratch(start) => start.defaults(),
            Self::Pretrained(_) => TrainingDefaults::FINE_TUNING,
        }
    }

    fn fetch(self, watch: &dyn Watch) -> Result<Box<dyn StartingPoint>> {
        match self {
            Self::FromScratch(start) => Ok(start),
            Self::Pretrained(source) => Ok(arch::from_pretrained(&source, watch)?),
        }
    }
}

fn keep(
    model: &Model,
    trained: &Trained,
    options: &Options,
    source: &str,
    is_from_public_rows: bool,
) -> Result<Outcome> {
    let Trained { checkpoint, holdout, .. } = trained;
    let held_back =
        objection(model, &checkpoint.manifest, holdout.strays(), options.deploy, |deployed| {
            decline(deployed, trained)
        })?;
    let metrics = metrics(holdout.measures());
    let settings =
        if holdout.is_cross_validated() { options.of_a_frozen_encoder() } else { json!(options) };
    let new = NewVersion {
        manifest: &checkpoint.manifest,
        files: checkpoint,
        source,
        metrics,
        options: settings,
        is_from_public_rows,
    };
    let outcome = store(model, new, held_back, options.keep_versions)?;
    records::keep(model.name(), outcome.version, &trained.record)?;
    Ok(outcome)
}
