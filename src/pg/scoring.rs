//! The SQL functions that run a model.

use super::batching;
use super::catalog::{self, Version};
use super::engine::{self, Interrupts};
use super::error::{Code, Error, Result};
use super::opinion::{enn_dissonance, enn_vacuity};
use super::server::array::Array;
use super::server::call::{Call, export};
use super::server::rows::Table;
use super::server::text::Prefix;
use super::server::trigger::{NewRow, RowTrigger};
use crate::error::{listed, quoted};
use crate::model::MAX_TEXT_BYTES;
use crate::opinion::{Labels, Opinion};

/// As much of a `text` as any model reads.
pub type Body = Prefix<MAX_TEXT_BYTES>;

export!(enn_opinion, enn_opinions, enn_text_vacuity, enn_text_dissonance, enn_probability);
export!(enn_explain, enn_score, enn_info, enn_unload);

fn score(body: Body, model: Option<&str>, version: Option<i32>) -> Result<Opinion> {
    let version = Version::resolve(model, version)?;
    if let Some(opinion) = batching::opinion(&version, &body.0)? {
        return Ok(opinion);
    }
    let mut opinions = engine::opinions(&version, &[body])?;
    opinions.pop().ok_or_else(|| Error::internal("a text got no opinion"))
}

fn enn_opinion(
    body: Option<Body>,
    model: Option<String>,
    version: Option<i32>,
) -> Result<Option<Opinion>> {
    body.map(|body| score(body, model.as_deref(), version)).transpose()
}

fn enn_opinions(
    bodies: Option<Array<Body>>,
    model: Option<String>,
    version: Option<i32>,
) -> Result<Option<Array<Opinion>>> {
    let Some(bodies) = bodies else { return Ok(None) };
    let version = Version::resolve(model.as_deref(), version)?;
    let opinions =
        engine::opinions(&version, &bodies.items().iter().flatten().collect::<Vec<_>>())?;
    Ok(Some(bodies.refill(opinions)))
}

fn enn_text_vacuity(body: Body) -> Result<Option<f64>> {
    enn_vacuity(score(body, None, None)?)
}

fn enn_text_dissonance(body: Body) -> Result<Option<f64>> {
    enn_dissonance(score(body, None, None)?)
}

fn enn_probability(opinion: Option<Opinion>, label: Option<String>) -> Result<Option<f64>> {
    let Some(opinion) = opinion else { return Ok(None) };
    let probabilities = opinion.dirichlet().probabilities();
    let class = match opinion.origin() {
        Some(origin) => {
            let manifest = catalog::manifest_of(origin)?;
            let owner = format!("model {}", quoted(origin.model()));
            if manifest.labels.len() != probabilities.len() {
                let cause = format!("{owner} has {} labels", manifest.labels.len());
                Err(crate::Error::malformed("opinion", cause))?;
            }
            class_of(label, &manifest.labels, manifest.positive, &owner)?
        }
        None => {
            let positive = (probabilities.len() == 2).then_some(1);
            class_of(label, &Labels::numbered(probabilities.len())?, positive, "the opinion")?
        }
    };
    Ok(Some(probabilities[class]))
}

fn class_of(
    label: Option<String>,
    labels: &Labels,
    positive: Option<usize>,
    owner: &str,
) -> Result<usize> {
    match label {
        Some(label) => Ok(labels.class_of(&label, owner)?),
        None => positive.ok_or_else(|| {
            Error::new(
                Code::ERRCODE_INVALID_PARAMETER_VALUE,
                format!("{owner} has no default label"),
            )
            .with_hint(format!("Name one of {}.", listed(labels)))
        }),
    }
}

fn enn_explain(
    body: Option<Body>,
    model: Option<String>,
) -> Result<Table<(i32, String, String, f64)>> {
    let Some(body) = body else { return Ok(Table(Vec::new())) };
    let scorer = engine::scorer(&*Version::resolve(model.as_deref(), None)?)?;
    let words = scorer.explain(&body.0, &*engine::runtime()?, &Interrupts)?.into_iter();
    Ok(Table(words.map(|it| (it.position as i32, it.word, it.label, it.evidence)).collect()))
}

/// An update that leaves the text alone keeps the opinion that it finds or sets, unless it is NULL.
fn enn_score(call: &Call) -> Result<NewRow> {
    let misuse = |problem| Error::new(Code::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, problem);
    let trigger = RowTrigger::of(call)
        .ok_or_else(|| misuse("enn_score must be fired BEFORE INSERT OR UPDATE, FOR EACH ROW"))?;
    let arguments = trigger.arguments();
    let [text, opinion, model @ ..] = &arguments[..] else { return Err(misuse(USAGE)) };
    if model.len() > 1 {
        return Err(misuse(USAGE));
    }
    let (text, opinion) = (trigger.text_column(text)?, trigger.opinion_column(opinion)?);
    let body: Option<Body> = trigger.text(&text)?;
    if body.is_some() && trigger.has_opinion(&opinion) && body == trigger.old_text(&text)? {
        return Ok(trigger.unchanged());
    }
    Ok(trigger.with_opinion(&opinion, enn_opinion(body, model.first().cloned(), None)?))
}

const USAGE: &str = "enn_score takes the arguments (text_column, opinion_column [, model])";

fn enn_info() -> Result<Table<(&'static str, String)>> {
    let mut rows = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    rows.extend(engine::runtime()?.describe());
    Ok(Table(rows))
}

fn enn_unload() -> Result<()> {
    engine::unload();
    Ok(())
}
