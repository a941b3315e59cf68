//! `train_enn`.

use pgrx::pg_sys::Oid;
use serde_json::{Value, json};

use super::verdict::{decline, objection, store};
use super::{Outcome, Run};
use crate::arch::{self, StartingPoint};
use crate::model::exchange::Source;
use crate::model::options::TrainingDefaults;
use crate::pg::catalog::{self, Model, NewVersion};
use crate::pg::error::{Code, Error, Result};
use crate::pg::runtime::{self, Interrupts};
use crate::pg::server::call::{Call, export};
use crate::pg::server::{report, session};
use crate::pg::tables::{Labeled, Outliers};
use crate::pg::{folders, rights, scorer};
use crate::train::{self, Corpus, Options, Trained};
use crate::watch::Watch;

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
    let backbone = Backbone::named(backbone.as_deref())?;
    let options = Options::parse(&options.unwrap_or_else(|| json!({})), backbone.defaults())?;
    let labeled = Labeled::open(labeled, &text_column, &label_column, group_column.as_deref())?;
    let outliers = outliers.map(|table| Outliers::open(table, &text_column)).transpose()?;
    let runtime = runtime::current()?;

    let source = format!("trained on {}", labeled.name);
    let run = Run::start(call, &model, &source)?;
    let corpus = run.step("reading", |_| read_corpus(&labeled, outliers.as_ref()))?;
    let trained = run.step("loading", |watch| {
        Ok(train::train(corpus, backbone.fetch(watch)?, &options, &runtime, watch)?)
    })?;
    let figures =
        trained.metrics.rows().into_iter().map(|(name, value)| format!("{name} {value:.3}"));
    report::notice(&format!("on the validation rows: {}", figures.collect::<Vec<_>>().join(", ")));
    run.finish(|model| keep(model, &trained, &options, &source)).map(drop)
}

/// What the argument `backbone` names. A pretrained encoder is fetched only once the run has begun.
enum Backbone {
    FromScratch(Box<dyn StartingPoint>),
    Pretrained(Source),
}

impl Backbone {
    fn named(name: Option<&str>) -> Result<Self> {
        let Some(name) = name else {
            return Ok(Self::Pretrained(Source::Path(catalog::installed_encoder()?)));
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
            Self::Pretrained(source) => Ok(Box::new(source.backbone(watch)?)),
        }
    }
}

pub fn read_corpus(labeled: &Labeled, outliers: Option<&Outliers>) -> Result<Corpus> {
    let mut corpus = Corpus::new(&folders::scratch()?)?;
    labeled.read(|rows| {
        rows.iter().try_for_each(|row| {
            corpus.add_labeled(&row.text, &row.label, row.group.as_deref())?;
            check_temp_file_limit(&corpus)
        })
    })?;
    if let Some(outliers) = outliers {
        outliers.read(|texts| {
            texts.iter().try_for_each(|text| {
                corpus.add_outlier(text)?;
                check_temp_file_limit(&corpus)
            })
        })?;
    }
    Ok(corpus)
}

/// The pool's threads read the corpus's file, so it cannot be one of those that the server counts.
fn check_temp_file_limit(corpus: &Corpus) -> Result<()> {
    let Some(limit) = session::temp_file_limit().filter(|&it| corpus.spooled_bytes() > it) else {
        return Ok(());
    };
    let message = format!("temporary file size exceeds temp_file_limit ({}kB)", limit / 1024);
    Err(Error::new(Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, message)
        .with_hint("The start of each text is copied to a temporary file. Use fewer rows."))
}

fn keep(model: &Model, trained: &Trained, options: &Options, source: &str) -> Result<Outcome> {
    let Trained { checkpoint, metrics, holdout } = trained;
    let held_back = objection(model, &checkpoint.manifest, options.deploy, |deployed| {
        let (scorer, runtime) = (scorer::of(deployed)?, runtime::current()?);
        Ok(decline(&holdout.evaluate(&scorer, &runtime, &Interrupts)?, metrics))
    })?;
    let (metrics, settings) = (json!(metrics), json!(options));
    let new = NewVersion {
        manifest: &checkpoint.manifest,
        files: checkpoint,
        source,
        metrics,
        options: settings,
    };
    store(model, new, held_back, options.keep_versions)
}
