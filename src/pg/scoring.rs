//! The SQL functions that run a model.

use super::catalog::Version;
use super::error::Result;
use super::opinion::{enn_dissonance, enn_vacuity};
use super::runtime::{self, Interrupts};
use super::scorer::{self, TextPrefix};
use super::server::array::{Array, NewArray};
use super::server::call::export;
use super::server::rows::Table;
use crate::opinion::Opinion;
use crate::support::error::within_limit;
use crate::support::memory;

/// The largest result of `enn_opinions`. It holds over five million opinions of the built-in model.
const MAX_ARRAY_BYTES: usize = 256 << 20;

export!(enn_opinion, enn_opinions, enn_text_vacuity, enn_text_dissonance);
export!(enn_explain, enn_info, enn_unload);

fn score(body: TextPrefix, model: Option<&str>, version: Option<i32>) -> Result<Opinion> {
    scorer::opinion(&*Version::resolve(model, version)?, &body.0)
}

fn enn_opinion(
    body: Option<TextPrefix>,
    model: Option<String>,
    version: Option<i32>,
) -> Result<Option<Opinion>> {
    body.map(|body| score(body, model.as_deref(), version)).transpose()
}

fn enn_opinions(
    bodies: Option<Array<TextPrefix>>,
    model: Option<String>,
    version: Option<i32>,
) -> Result<Option<NewArray<Opinion>>> {
    let Some(bodies) = bodies else { return Ok(None) };
    let version = Version::resolve(model.as_deref(), version)?;
    scorer::require_labels(&version)?;
    let result_bytes = bodies.cardinality() * element_bytes(&version);
    let what = format!("the size in bytes of an array of {} opinions", bodies.cardinality());
    within_limit(what, result_bytes, MAX_ARRAY_BYTES)?;
    memory::require("hold the opinions", result_bytes)?;

    let (mut elements, mut result) = (bodies.elements(), bodies.same_shape());
    let batch_rows = runtime::current()?.texts_at_once();
    loop {
        let batch: Vec<_> = elements.by_ref().take(batch_rows).collect::<Result<_>>()?;
        if batch.is_empty() {
            return Ok(Some(result));
        }
        let texts: Vec<&TextPrefix> = batch.iter().flatten().collect();
        let mut opinions = scorer::opinions(&version, &texts)?.into_iter();
        batch.iter().for_each(|body| result.push(body.as_ref().and_then(|_| opinions.next())));
    }
}

/// The most that one of the version's opinions takes in an array, with its header and padding.
fn element_bytes(version: &Version) -> usize {
    let labels = &version.manifest.labels;
    let longest_label = labels.iter().map(String::len).max().unwrap_or(0);
    (4 + Opinion::stored_bytes(&version.origin, labels.len(), longest_label)).next_multiple_of(4)
}

fn enn_text_vacuity(body: TextPrefix) -> Result<Option<f64>> {
    enn_vacuity(score(body, None, None)?)
}

fn enn_text_dissonance(body: TextPrefix) -> Result<Option<f64>> {
    enn_dissonance(score(body, None, None)?)
}

fn enn_explain(
    body: Option<TextPrefix>,
    model: Option<String>,
    label: Option<String>,
) -> Result<Table<(i32, String, String, f64)>> {
    let Some(body) = body else { return Ok(Table(Vec::new())) };
    let scorer = scorer::of(&*Version::resolve(model.as_deref(), None)?)?;
    let class = label.map(|it| scorer.manifest().labels.class_of(&it, "the model")).transpose()?;
    let words = scorer.explain(&body.0, class, &*runtime::current()?, &Interrupts)?.into_iter();
    Ok(Table(words.map(|it| (it.position as i32, it.word, it.label, it.evidence)).collect()))
}

fn enn_info() -> Result<Table<(&'static str, String)>> {
    let mut rows = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    rows.extend(runtime::current()?.describe(&Interrupts)?);
    rows.push(("texts_read", scorer::texts_read().to_string()));
    Ok(Table(rows))
}

fn enn_unload() -> Result<()> {
    scorer::unload();
    Ok(())
}
