//! From a version and texts to opinions. Everything in `pg` that scores comes through here.

mod announcement;
mod builder;
mod loaded;
mod memo;

use std::collections::HashMap;
use std::rc::Rc;

pub use announcement::Announcement;
pub use loaded::{trim, unload};

use self::loaded::Loaded;
use super::catalog::Version;
use super::error::{Code, Error, Result};
use super::runtime::{self, Interrupts};
use super::server::local::backend_local;
use super::server::text::Prefix;
use crate::engine::Scorer;
use crate::model::{MAX_TEXT_BYTES, Reading};
use crate::opinion::Opinion;

/// An argument of type `text`, of which only as much is fetched as any model reads.
pub type TextPrefix = Prefix<MAX_TEXT_BYTES>;

backend_local! {
    static TEXTS_READ: usize;
}

/// Counts the texts that have gone through a reader for this backend's opinions.
pub fn texts_read() -> usize {
    TEXTS_READ.with(|count| *count.borrow())
}

/// Opens the version's model, for use at once with [`runtime::current`].
pub fn of(version: &Version) -> Result<Scorer> {
    let (manifest, origin) = ((*version.manifest).clone(), version.origin.clone());
    let scorer = loaded::usable(version)?.scorer.for_task(manifest, origin);
    scorer.ok_or_else(|| Error::internal("a model was given another's reader"))
}

/// The opinion of one text, for a function that is called row by row.
pub fn opinion(version: &Version, text: &str) -> Result<Opinion> {
    if let Some(opinion) = known_opinion(version, text)? {
        return Ok(opinion);
    }
    remember(version, &[text.into()])?;
    recall(version, text)?.ok_or_else(|| Error::internal("a text got no opinion"))
}

/// The opinion of a text that was read a moment ago, or that a plan node has announced. The
/// first call for an announced text reads all those that were announced with it.
pub fn known_opinion(version: &Version, text: &str) -> Result<Option<Opinion>> {
    if let Some(opinion) = recall(version, text)? {
        return Ok(Some(opinion));
    }
    let Some(announced) = Announcement::claim(text) else { return Ok(None) };
    match remember(version, announced.texts()) {
        Err(error) if error.code == Code::ERRCODE_QUERY_CANCELED => Err(error),
        // If one of the texts cannot be read, the call that needs it will say so at its own row.
        _ => recall(version, text),
    }
}

/// Gives one opinion for each text, in order.
pub fn opinions(version: &Version, texts: &[impl AsRef<str>]) -> Result<Vec<Opinion>> {
    let readings = readings(&*loaded::usable(version)?, texts)?;
    readings.iter().map(|reading| opinion_of(version, reading)).collect()
}

fn opinion_of(version: &Version, reading: &Reading) -> Result<Opinion> {
    Ok(version.manifest.opinion_of(reading, &version.origin)?)
}

fn recall(version: &Version, text: &str) -> Result<Option<Opinion>> {
    let Some(reader) = loaded::find(version)? else { return Ok(None) };
    reader.memo().get(text).map(|reading| opinion_of(version, reading)).transpose()
}

/// Reads the texts, and keeps them for the calls that follow.
fn remember(version: &Version, texts: &[Rc<str>]) -> Result<()> {
    let reader = loaded::usable(version)?;
    let readings = readings(&reader, texts)?;
    reader.memo().extend(texts.iter().cloned().zip(readings));
    Ok(())
}

/// Gives one reading for each text, in order. Equal texts are read once.
fn readings(reader: &Loaded, texts: &[impl AsRef<str>]) -> Result<Vec<Reading>> {
    let (mut new, mut places) = (Vec::new(), HashMap::new());
    let mut find = |text| {
        let place = || {
            *places.entry(text).or_insert_with(|| {
                new.push(text);
                new.len() - 1
            })
        };
        reader.memo().get(text).cloned().ok_or_else(place)
    };
    let known: Vec<Result<Reading, usize>> = texts.iter().map(|text| find(text.as_ref())).collect();
    let read = reader.scorer.readings(&new, &*runtime::current()?, &Interrupts)?;
    TEXTS_READ.with(|count| *count.borrow_mut() += read.len());
    Ok(known.into_iter().map(|known| known.unwrap_or_else(|place| read[place].clone())).collect())
}
