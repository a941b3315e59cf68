//! Replacing the opinions of other versions. No index has those rows, so it takes laps over the
//! table, until one lap is sure that none is left.

use std::time::{Duration, Instant};

use crate::pg::error::Result;
use crate::pg::jobs::backlog::Backlog;
use crate::pg::jobs::lap::Lap;
use crate::pg::jobs::locks;
use crate::pg::jobs::target::Target;

pub struct Renewal {
    pub stamp: String,
    pub backlog: Backlog,
    /// The transactions that may yet commit an opinion of the version before.
    older_writers: Vec<String>,
    lap: Lap,
    /// Whether those had ended when this lap began, and it has written every row that it found.
    is_clean: bool,
    /// Whether this lap has set rows aside, which are not worth another before they are released.
    has_set_aside: bool,
    /// The time that this lap has spent searching.
    pub search_time: Duration,
}

#[derive(PartialEq)]
pub enum Stage {
    Working,
    AwaitsWriters,
    AwaitsRelease,
    Done,
}

impl Renewal {
    pub fn start(target: &Target, stamp: String) -> Result<Self> {
        Self::with_writers(target, stamp, locks::writers(target.oid)?)
    }

    fn with_writers(target: &Target, stamp: String, older_writers: Vec<String>) -> Result<Self> {
        Ok(Self {
            stamp,
            backlog: Backlog::default(),
            is_clean: older_writers.is_empty(),
            older_writers,
            lap: Lap::start(target)?,
            has_set_aside: false,
            search_time: Duration::ZERO,
        })
    }

    /// Records that a batch left rows as they were.
    pub fn note_misses(&mut self, lost: bool, set_aside: bool) {
        self.is_clean &= !(lost || set_aside);
        self.has_set_aside |= set_aside;
    }

    pub fn note_release(&mut self) {
        self.has_set_aside = false;
    }

    /// Does what has to come before the next batch.
    pub fn advance(&mut self, target: &Target) -> Result<Stage> {
        if !self.backlog.is_empty() {
            return Ok(Stage::Working);
        }
        if self.lap.is_over() {
            if self.is_clean && self.lap.missed_nothing() {
                return Ok(Stage::Done);
            }
            if self.has_set_aside {
                return Ok(Stage::AwaitsRelease);
            }
            if !self.older_writers.is_empty() {
                let writers = locks::writers(target.oid)?;
                if self.older_writers.iter().any(|older| writers.contains(older)) {
                    return Ok(Stage::AwaitsWriters);
                }
            }
            *self = Self::with_writers(target, self.stamp.clone(), Vec::new())?;
        }
        let started = Instant::now();
        let condition = format!("t.{} IS NOT NULL AND {}", target.opinion, target.is_stale());
        self.backlog = self.lap.search(target, &condition, &self.stamp)?;
        self.search_time += started.elapsed();
        Ok(Stage::Working)
    }
}
