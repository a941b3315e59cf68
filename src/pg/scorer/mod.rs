//! From a version and texts to opinions. Everything in `pg` that scores comes through here.
//!
//! Between a row and its opinion, a text can be held in three places:
//!
//! - An *announcement* has the texts that a plan node has read ahead, until its next batch. A function cannot see
//!   the plan around it, so it finds announcements through a list of weak references, which holds no text.
//! - The *memo* maps texts to logits, since `vacuity(t), dissonance(t)` and `(f(t)).*` ask for one text several
//!   times. It keeps the announced texts, whose strings it shares, and about the last 128 others.
//! - The *queue* of an aggregate is shared by its groups. An aggregate returns nothing for a row, so it can put
//!   scoring off, and needs no reading ahead.
//!
//! A call looks in the memo. Failing that, it scores the whole announcement that has its text, or else the text alone.
//! If a batch fails, each call scores its own text, so an error comes at the row where it would without batches.

mod announcement;
mod builder;
mod loaded;
mod memo;
pub mod themes;

use std::rc::Rc;

use ahash::AHashMap;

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
use crate::support::error::quoted;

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
    require_labels(version)?;
    of_any_kind(version)
}

pub fn require_labels(version: &Version) -> Result<()> {
    if version.manifest.themes.is_none() {
        return Ok(());
    }
    let message = format!(
        "model {} is a model of themes, which gives a text an opinion for each",
        quoted(version.origin.model())
    );
    Err(Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, message)
        .with_hint("Call enn_themes() or enn_classify() with it. To keep its opinions, use a column of type opinion[]."))
}

pub fn of_any_kind(version: &Version) -> Result<Scorer> {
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
    require_labels(version)?;
    if let Some(opinion) = recall(version, text)? {
        return Ok(Some(opinion));
    }
    read_announced(text, |texts| remember(version, texts))?;
    recall(version, text)
}

/// Gives `remember` the texts that were announced with this one, if any were.
fn read_announced(text: &str, remember: impl FnOnce(&[Rc<str>]) -> Result<()>) -> Result<()> {
    match Announcement::claim(text).map(|announced| remember(announced.texts())) {
        Some(Err(error)) if error.code == Code::ERRCODE_QUERY_CANCELED => Err(error),
        // If one of the texts cannot be read, the call that needs it will say so at its own row.
        _ => Ok(()),
    }
}

/// Gives one opinion for each text, in order.
pub fn opinions(version: &Version, texts: &[impl AsRef<str>]) -> Result<Vec<Opinion>> {
    require_labels(version)?;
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
    let (mut new, mut places) = (Vec::new(), AHashMap::new());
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
