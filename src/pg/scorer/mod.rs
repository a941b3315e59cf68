//! From a version and texts to opinions. Everything in `pg` that scores comes through here.

mod announcement;
mod builder;
mod loaded;
mod memo;

use std::collections::HashMap;
use std::rc::Rc;

pub use announcement::Announcement;
pub use loaded::{trim, unload};

use super::catalog::Version;
use super::error::{Code, Error, Result};
use super::runtime::{self, Interrupts};
use super::server::text::Prefix;
use crate::engine::Scorer;
use crate::model::MAX_TEXT_BYTES;
use crate::opinion::Opinion;

/// An argument of type `text`, of which only as much is fetched as any model reads.
pub type TextPrefix = Prefix<MAX_TEXT_BYTES>;

/// Opens the version's model, for use at once with [`runtime::current`].
pub fn of(version: &Version) -> Result<Rc<Scorer>> {
    Ok(Rc::clone(&loaded::usable(version)?.scorer))
}

/// The opinion of one text, for a function that is called row by row.
pub fn opinion(version: &Version, text: &str) -> Result<Opinion> {
    match known_opinion(version, text)? {
        Some(opinion) => Ok(opinion),
        None => remember(version, &[text.into()])?
            .pop()
            .ok_or_else(|| Error::internal("a text got no opinion")),
    }
}

/// The opinion of a text that was scored a moment ago, or that a plan node has announced. The
/// first call for an announced text scores all those that were announced with it.
pub fn known_opinion(version: &Version, text: &str) -> Result<Option<Opinion>> {
    let recall = || Ok::<_, Error>(loaded::find(version)?.and_then(|it| it.memo().get(text)));
    if let Some(opinion) = recall()? {
        return Ok(Some(opinion));
    }
    let Some(announced) = Announcement::claim(text) else { return Ok(None) };
    match remember(version, announced.texts()) {
        Err(error) if error.code == Code::ERRCODE_QUERY_CANCELED => Err(error),
        // If one of the texts cannot be scored, the call that needs it will say so at its own row.
        _ => recall(),
    }
}

/// Gives one opinion for each text, in order. Equal texts are scored once.
pub fn opinions(version: &Version, texts: &[impl AsRef<str>]) -> Result<Vec<Opinion>> {
    let model = loaded::usable(version)?;
    let (mut new, mut places) = (Vec::new(), HashMap::new());
    let mut find = |text| {
        let place = || {
            *places.entry(text).or_insert_with(|| {
                new.push(text);
                new.len() - 1
            })
        };
        model.memo().get(text).ok_or_else(place)
    };
    let known: Vec<Result<Opinion, usize>> = texts.iter().map(|text| find(text.as_ref())).collect();
    let scored = model.scorer.opinions(&new, &*runtime::current()?, &Interrupts)?;
    Ok(known.into_iter().map(|known| known.unwrap_or_else(|place| scored[place].clone())).collect())
}

/// [`opinions`], which are also kept for the calls that follow.
fn remember(version: &Version, texts: &[Rc<str>]) -> Result<Vec<Opinion>> {
    let opinions = opinions(version, texts)?;
    if let Some(model) = loaded::find(version)? {
        model.memo().extend(texts.iter().cloned().zip(opinions.iter().cloned()));
    }
    Ok(opinions)
}
