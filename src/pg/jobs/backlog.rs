//! The rows that a job has found, and has yet to score.

use std::collections::VecDeque;

use super::target::{Part, Place};

/// It outlives transactions, so a row may have left its place. A batch looks again.
#[derive(Default)]
pub struct Backlog(VecDeque<(Part, VecDeque<Place>)>);

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds rows, which will be taken before all others.
    pub fn push(&mut self, part: &Part, mut places: Vec<Place>) {
        if places.is_empty() {
            return;
        }
        places.sort_unstable();
        match self.0.front_mut().filter(|(first, _)| first.oid == part.oid) {
            Some((_, later)) => places.into_iter().rev().for_each(|place| later.push_front(place)),
            None => self.0.push_front((part.clone(), places.into())),
        }
    }

    /// Takes at most this many rows, all of one part.
    pub fn take(&mut self, rows: usize) -> Option<(Part, Vec<Place>)> {
        let (part, places) = self.0.front_mut()?;
        let taken = (part.clone(), places.drain(..rows.min(places.len())).collect());
        if places.is_empty() {
            self.0.pop_front();
        }
        Some(taken)
    }
}
