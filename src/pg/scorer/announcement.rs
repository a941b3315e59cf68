//! The texts of rows that a plan node has read ahead.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use crate::pg::server::local::backend_local;

/// The texts that one call in a query is about to be given. The plan node owns it, and withdraws
/// it by dropping it.
pub struct Announcement {
    /// The texts are sorted, so that they can be searched. The memo shares them, and copies none.
    texts: Vec<Rc<str>>,
    is_claimed: Cell<bool>,
}

backend_local! {
    /// A function cannot see the plan around it, so this is how it finds the node's texts.
    static ANNOUNCED: Vec<Weak<Announcement>>;
}

impl Announcement {
    pub fn new(mut texts: Vec<Rc<str>>) -> Rc<Self> {
        texts.sort_unstable();
        texts.dedup();
        let announcement = Rc::new(Self { texts, is_claimed: Cell::new(false) });
        ANNOUNCED.with(|all| {
            let mut all = all.borrow_mut();
            all.retain(|earlier| earlier.strong_count() > 0);
            all.push(Rc::downgrade(&announcement));
        });
        announcement
    }

    /// Finds an announcement that has `text`. Each is given out once, so a batch that fails is not
    /// tried again at every row.
    pub(super) fn claim(text: &str) -> Option<Rc<Self>> {
        let is_wanted = |found: &Rc<Self>| {
            !found.is_claimed.get() && found.texts.binary_search_by(|it| (**it).cmp(text)).is_ok()
        };
        let found =
            ANNOUNCED.with(|all| all.borrow().iter().filter_map(Weak::upgrade).find(is_wanted))?;
        found.is_claimed.set(true);
        Some(found)
    }

    pub(super) fn texts(&self) -> &[Rc<str>] {
        &self.texts
    }
}
