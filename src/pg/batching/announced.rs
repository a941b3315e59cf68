//! The texts of rows that were read ahead, and their opinions once one of them is needed.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use crate::opinion::{Opinion, Origin};
use crate::pg::catalog::Version;
use crate::pg::engine;
use crate::pg::error::{Code, Result};
use crate::pg::server::local::backend_local;
use crate::pg::settings::{self, Arithmetic};

/// What one call in a query is about to be given. It is withdrawn by being dropped.
pub struct Announcement {
    texts: Vec<String>,
    places: HashMap<String, usize>,
    /// No opinions if one of the texts cannot be scored: its own call will say so.
    scored: OnceCell<((Arithmetic, Origin), Vec<Opinion>)>,
}

backend_local! {
    static ANNOUNCED: Vec<Weak<Announcement>>;
}

pub fn announce(texts: Vec<String>) -> Rc<Announcement> {
    let places = texts.iter().cloned().zip(0..).collect();
    let announcement = Rc::new(Announcement { texts, places, scored: OnceCell::new() });
    ANNOUNCED.with(|all| {
        let mut all = all.borrow_mut();
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Rc::downgrade(&announcement));
    });
    announcement
}

/// `None` unless the text was announced.
pub fn opinion(version: &Version, text: &str) -> Result<Option<Opinion>> {
    let holding: Vec<_> = ANNOUNCED.with(|all| {
        let holds = |found: Rc<Announcement>| Some((*found.places.get(text)?, found));
        all.borrow().iter().filter_map(|weak| holds(weak.upgrade()?)).collect()
    });
    if holding.is_empty() {
        return Ok(None);
    }
    let maker = (settings::arithmetic()?, version.origin.clone());
    let look_up = || {
        holding.iter().find_map(|(place, announcement)| {
            let (_, opinions) = announcement.scored.get().filter(|(by, _)| *by == maker)?;
            opinions.get(*place).cloned()
        })
    };
    if let Some(known) = look_up() {
        return Ok(Some(known));
    }
    if let Some((_, fresh)) = holding.iter().find(|(_, it)| it.scored.get().is_none()) {
        let opinions = match engine::opinions(version, &fresh.texts) {
            Err(error) if error.code != Code::ERRCODE_QUERY_CANCELED => Vec::new(),
            scored => scored?,
        };
        fresh.scored.get_or_init(|| (maker.clone(), opinions));
    }
    Ok(look_up())
}
