//! The texts that one reader has read in this statement, and that any of its tasks may ask for again.

use std::collections::HashMap;
use std::rc::Rc;

use crate::model::Reading;

/// This many texts are enough for `vacuity(t), dissonance(t)`, `(f(t)).*` and the frames of most
/// window functions.
const RECENT_TEXTS: u64 = 128;

/// It keeps the most recent texts, and every text that a plan node still holds.
#[derive(Default)]
pub struct Memo {
    /// Each text's reading, and the value of `clock` when it was last used.
    entries: HashMap<Rc<str>, (Reading, u64)>,
    clock: u64,
    /// The size at which old entries are next removed.
    capacity: usize,
}

impl Memo {
    pub fn get(&mut self, text: &str) -> Option<&Reading> {
        let (reading, used) = self.entries.get_mut(text)?;
        *used = self.clock;
        Some(reading)
    }

    pub fn extend(&mut self, scored: impl Iterator<Item = (Rc<str>, Reading)>) {
        if self.entries.len() >= self.capacity {
            let oldest = self.clock.saturating_sub(RECENT_TEXTS);
            self.entries.retain(|text, (_, used)| *used >= oldest || Rc::strong_count(text) > 1);
            self.capacity = self.entries.len() + RECENT_TEXTS as usize;
        }
        for (text, reading) in scored {
            self.clock += 1;
            // An equal key would stay, and only the new one is shared with the node.
            self.entries.remove(&text);
            self.entries.insert(text, (reading, self.clock));
        }
    }
}
