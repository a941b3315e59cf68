//! `enn_themes`, `enn_classify` and `enn_topics`.

use pgrx::pg_sys::Oid;

use super::catalog::{DEFAULT_THEMES, Version};
use super::error::{Code, Error, Result};
use super::runtime::{self, Interrupts};
use super::scorer::themes::{Asked, Names, task_of};
use super::scorer::{self, TextPrefix};
use super::server::array::Array;
use super::server::call::export;
use super::server::rows::Table;
use super::tables::Unlabeled;
use crate::opinion::{MAX_NAMES, Opinion};
use crate::support::error::within_limit;
use crate::support::os::ReleaseMemory;
use crate::themes::{Topic, TopicSample, Weights};

export!(enn_themes, enn_classify, enn_topics);

fn typed(names: &Array<String>, what: &str) -> Result<Vec<String>> {
    within_limit(format_args!("the number of {what}"), names.cardinality(), MAX_NAMES)?;
    let null = || {
        Error::new(Code::ERRCODE_NULL_VALUE_NOT_ALLOWED, format!("{what} must not contain NULL"))
    };
    names.elements().map(|name| name?.ok_or_else(null)).collect()
}

fn enn_themes(
    body: Option<TextPrefix>,
    themes: Option<Array<String>>,
    model: Option<String>,
) -> Result<Table<(String, Opinion, Option<String>)>> {
    let names = themes.map_or(Ok(Names::Own), |it| typed(&it, "themes").map(Names::Themes))?;
    let version = Version::resolve(model.as_deref().or(Some(DEFAULT_THEMES)), None)?;
    let asked = Asked::of(&version, names)?;
    let answers = body.map_or(Ok(Vec::new()), |body| asked.answers(&version, &body.0))?;
    let rows = asked.themes.iter().zip(answers);
    Ok(Table(rows.map(|(theme, (opinion, quote))| (theme.name.clone(), opinion, quote)).collect()))
}

fn enn_classify(
    body: Option<TextPrefix>,
    labels: Array<String>,
    model: Option<String>,
) -> Result<Option<Opinion>> {
    let version = Version::resolve(model.as_deref().or(Some(DEFAULT_THEMES)), None)?;
    let asked = Asked::of(&version, Names::Labels(typed(&labels, "labels")?))?;
    let Some(body) = body else { return Ok(None) };
    Ok(asked.answers(&version, &body.0)?.pop().map(|it| it.0))
}

type TopicRow = (String, Vec<String>, f64, Vec<String>);

fn enn_topics(
    source: Oid,
    text_column: String,
    n: Option<i32>,
    model: Option<String>,
) -> Result<Table<TopicRow>> {
    let (_release, mut sample) = (ReleaseMemory, TopicSample::new(n)?);
    let version = Version::resolve(model.as_deref().or(Some(DEFAULT_THEMES)), None)?;
    task_of(&version)?;
    Unlabeled::open(source, &text_column, None)?.read(|rows| {
        rows.iter().for_each(|(_, text)| sample.add(text));
        Ok(())
    })?;
    let (scorer, weights) =
        (scorer::of_any_kind(&version)?, Weights::read(&version.manifest, &*version)?);
    let topics = sample.topics(&scorer, &weights, &*runtime::current()?, &Interrupts)?.into_iter();
    Ok(Table(
        topics
            .map(|Topic { name, keywords, share, examples }| (name, keywords, share, examples))
            .collect(),
    ))
}
