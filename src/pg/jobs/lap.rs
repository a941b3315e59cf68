//! One pass over a table's pages, which finds its stale rows with no key and no index.

use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::locks;
use super::target::{Part, Place, Target};
use crate::pg::error::Result;
use crate::pg::server::{relation, snapshot, spi};

/// A search pauses once it has found this many rows, so that they are scored before many move.
const ENOUGH_ROWS: usize = 100_000;

/// The pages that one query searches.
const WINDOW_PAGES: u32 = 1024;

/// How often a search asks whether it should make way for DDL.
const PATIENCE: Duration = Duration::from_millis(200);

pub struct Lap {
    /// The parts that are left, of which the last is next.
    parts: Vec<Part>,
    /// The pages that are left of that part, once its search has begun.
    pages: Option<std::ops::Range<u32>>,
    searches: usize,
}

impl Lap {
    pub fn start(target: &Target) -> Result<Self> {
        Ok(Self { parts: target.parts()?, pages: None, searches: 0 })
    }

    pub fn is_over(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether it saw the whole table under one snapshot. Otherwise an update may have moved a row
    /// from a page that was ahead to one that was behind.
    pub fn missed_nothing(&self) -> bool {
        self.is_over() && self.searches <= 1
    }

    /// Searches on, under one snapshot, for rows that meet `condition`, in which `$1` is `stamp`.
    pub fn search(&mut self, target: &Target, condition: &str, stamp: &str) -> Result<Backlog> {
        self.searches += 1;
        target.lock()?;
        snapshot::refreshed(|| {
            let (mut backlog, mut found, mut asked) = (Backlog::default(), 0, Instant::now());
            let mut by_part: Vec<(Part, Vec<Place>)> = Vec::new();
            while let Some(part) = self.parts.last().filter(|_| found < ENOUGH_ROWS).cloned() {
                let places = self.search_window(target, &part, condition, stamp)?;
                found += places.len();
                by_part.push((part, places));
                if asked.elapsed() > PATIENCE {
                    if locks::is_in_the_way()? {
                        break;
                    }
                    asked = Instant::now();
                }
            }
            by_part.into_iter().rev().for_each(|(part, places)| backlog.push(&part, places));
            Ok(backlog)
        })
    }

    fn search_window(
        &mut self,
        target: &Target,
        part: &Part,
        condition: &str,
        stamp: &str,
    ) -> Result<Vec<Place>> {
        let pages = self.pages.take();
        let Some(rows) = target.rows_of(part)? else {
            self.parts.pop();
            return Ok(Vec::new());
        };
        let pages = pages.unwrap_or_else(|| 0..relation::pages(part.oid));
        let end = pages.end.min(pages.start.saturating_add(WINDOW_PAGES));
        match end < pages.end {
            true => self.pages = Some(end..pages.end),
            false => drop(self.parts.pop()),
        }
        let find = format!(
            "SELECT t.ctid::pg_catalog.text FROM {} AS t
             WHERE {} AND t.ctid OPERATOR(pg_catalog.>=) '{}'::pg_catalog.tid
               AND t.ctid OPERATOR(pg_catalog.<) '{}'::pg_catalog.tid AND {condition}",
            rows.table,
            rows.filter,
            Place(pages.start, 0),
            Place(end, 0),
        );
        spi::select(&find, &[&stamp], |row| Place::in_column(row, 0))
    }
}
