//! The texts that one reader has read in this statement, and that any of its tasks may ask for again.

use std::rc::Rc;

use ahash::AHashMap;

use crate::pg::server::session;

/// This many texts are enough for `vacuity(t), dissonance(t)`, `(f(t)).*` and the frames of most
/// window functions.
const RECENT_TEXTS: u64 = 128;

/// It keeps the most recent texts, and every text that a plan node still holds.
pub struct Memo<Reading> {
    /// Each text's reading, and the value of `clock` when it was last used.
    entries: AHashMap<Rc<str>, (Reading, u64)>,
    clock: u64,
    /// The size at which old entries are next removed.
    capacity: usize,
    /// The start of the statement that it belongs to.
    statement: i64,
}

impl<Reading> Memo<Reading> {
    pub fn new() -> Self {
        Self {
            entries: AHashMap::new(),
            clock: 0,
            capacity: 0,
            statement: session::statement_start(),
        }
    }

    /// Forgets what an earlier statement read.
    pub fn of_this_statement(&mut self) -> &mut Self {
        if self.statement != session::statement_start() {
            *self = Self::new();
        }
        self
    }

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
