//! The rows that a worker leaves alone for a while, so that it goes on to the others and never spins.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use pgrx::pg_sys::Oid;

use crate::pg::jobs::target::Place;

const LEAST_PAUSE: Duration = Duration::from_secs(1);

/// A pause is this many times as long as the work that was wasted before it.
pub const PAUSE_RATIO: u32 = 10;

#[derive(Default)]
pub struct SetAside {
    rows: HashSet<(Oid, Place)>,
    since: Option<Instant>,
    wasted: Duration,
}

impl SetAside {
    pub fn add(&mut self, part: Oid, places: &[Place], time_per_row: Duration) {
        if !places.is_empty() {
            self.rows.extend(places.iter().map(|&place| (part, place)));
            self.since.get_or_insert_with(Instant::now);
            self.wasted += time_per_row * places.len() as u32;
        }
    }

    /// Counts work that must be done again when the rows are released.
    pub fn waste(&mut self, time: Duration) {
        self.wasted += self.since.map_or(Duration::ZERO, |_| time);
    }

    pub fn has(&self, part: Oid, place: Place) -> bool {
        self.rows.contains(&(part, place))
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether there are rows whose pause, with `more` added, has not ended.
    pub fn is_paused(&self, more: Duration) -> bool {
        let pause = LEAST_PAUSE.max(self.wasted * PAUSE_RATIO) + more;
        self.since.is_some_and(|since| since.elapsed() < pause)
    }

    /// Lets the rows go once that time has passed, and says whether it did.
    pub fn release(&mut self, more: Duration) -> bool {
        let is_due = !self.is_empty() && !self.is_paused(more);
        if is_due {
            *self = Self::default();
        }
        is_due
    }
}
