//! The worker's steps for one watch. Each step is a transaction, and scores at most one batch.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pgrx::pg_sys::Oid;

use super::column::{self, Column};
use super::entry::Entry;
use super::renewal::{Renewal, Stage};
use super::set_aside::SetAside;
use crate::pg::catalog::Version;
use crate::pg::error::{Code, Error, Result};
use crate::pg::jobs::backlog::Backlog;
use crate::pg::jobs::batch::{Batch, Outcome};
use crate::pg::jobs::target::{Place, stamp};
use crate::pg::scorer;
use crate::pg::server::procedure::attempt;
use crate::pg::server::spi;

/// A worker that has had nothing to do for this long exits.
pub const LINGER: Duration = Duration::from_secs(5);

/// A row that failed waits longer than that, so it keeps no worker alive.
const FAILURE_PAUSE: Duration = LINGER.saturating_mul(2);

const MAX_BATCH_ROWS: usize = 1000;

/// The first batch is small, since a table's own triggers may take any time for a row.
const FIRST_BATCH_ROWS: usize = 50;

/// A batch takes about this long, which is how long DDL waits for it.
const BATCH_TIME: Duration = Duration::from_millis(500);

/// The rows that one query takes from the queue.
const QUEUED_ROWS: usize = 10 * MAX_BATCH_ROWS;

/// With more rows set aside than this, the fault is not in single rows, and the watch pauses.
const MAX_SET_ASIDE: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Idle,
    /// There is work that no trigger will announce, such as a row that is locked now.
    Waiting,
    /// It has just scored the last rows of the queue.
    CaughtUp,
    Working,
}

#[derive(Default)]
pub struct Progress {
    queue: Backlog,
    /// Whether `queue` was last filled with every queued row, but for those that are set aside.
    saw_whole_queue: bool,
    renewal: Option<Renewal>,
    is_renewals_turn: bool,
    /// As many rows as the last batch would have done in its time.
    batch_rows: Option<usize>,
    locked: SetAside,
    failed: SetAside,
}

/// Whether an error is due to the moment, and says nothing about a row or a watch.
pub fn is_passing(error: &Error) -> bool {
    use Code::*;
    [ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED, ERRCODE_QUERY_CANCELED]
        .contains(&error.code)
}

impl Progress {
    /// After an error the transaction is undone, and so `self` must be thrown away.
    pub fn step(&mut self, entry: &Entry) -> Result<State> {
        let column = Column::open(entry.table, &entry.name)?;
        let version = entry.version(&column)?;
        column.as_owner(|| {
            self.release_rows();
            if self.locked.len() + self.failed.len() > MAX_SET_ASIDE {
                return Ok(self.resting_state());
            }
            let stage = self.renew(entry, &column, &version)?;
            if self.queue.is_empty() {
                if self.saw_whole_queue && self.failed.is_empty() && stage == Stage::Done {
                    entry.set_last_error(None)?;
                }
                self.fill_queue(&column)?;
            }
            self.is_renewals_turn =
                stage == Stage::Working && (!self.is_renewals_turn || self.queue.is_empty());
            if self.is_renewals_turn || !self.queue.is_empty() {
                self.score_batch(entry, &column, &version)?;
                let is_done = self.queue.is_empty() && self.saw_whole_queue;
                let has_more = !is_done || stage == Stage::Working;
                return Ok(if has_more { State::Working } else { State::CaughtUp });
            }
            Ok(if stage == Stage::AwaitsWriters { State::Waiting } else { self.resting_state() })
        })
    }

    fn resting_state(&self) -> State {
        match self.locked.is_empty() && !self.failed.is_paused(Duration::ZERO) {
            true => State::Idle,
            false => State::Waiting,
        }
    }

    fn release_rows(&mut self) {
        let released = [self.locked.release(Duration::ZERO), self.failed.release(FAILURE_PAUSE)];
        self.saw_whole_queue &= !released[1];
        if let Some(renewal) = self.renewal.as_mut().filter(|_| released.contains(&true)) {
            renewal.note_release();
        }
    }

    fn renew(&mut self, entry: &Entry, column: &Column, version: &Version) -> Result<Stage> {
        let stamp = stamp(&version.origin);
        if entry.renewed_for.as_ref() == Some(&stamp) {
            self.renewal = None;
            return Ok(Stage::Done);
        }
        // From here on the column has two versions, even if this one is rolled back.
        entry.set_renewed_for(None)?;
        let mut renewal = match self.renewal.take().filter(|renewal| renewal.stamp == stamp) {
            Some(renewal) => renewal,
            None => Renewal::start(&column.target, stamp)?,
        };
        let stage = renewal.advance(&column.target)?;
        match stage {
            Stage::Done => entry.set_renewed_for(Some(&renewal.stamp))?,
            Stage::AwaitsRelease => {
                let time = std::mem::take(&mut renewal.search_time);
                [&mut self.locked, &mut self.failed].into_iter().for_each(|it| it.waste(time));
            }
            Stage::Working | Stage::AwaitsWriters => {}
        }
        self.renewal = (stage != Stage::Done).then_some(renewal);
        Ok(stage)
    }

    fn fill_queue(&mut self, column: &Column) -> Result<()> {
        let limit = QUEUED_ROWS + self.locked.len() + self.failed.len();
        let (table, is_queued) = (&column.target.name, column::is_queued(&column.names));
        let find =
            format!("SELECT tableoid, ctid::text FROM {table} WHERE {is_queued} LIMIT {limit}");
        let rows = column::through_index(|| {
            spi::execute(&find, &[], |row| Ok((row.get::<Oid>(0)?, Place::in_column(row, 1)?)))
        })?;
        self.saw_whole_queue = rows.len() < limit;
        let mut by_part = HashMap::<Oid, Vec<Place>>::new();
        for (part, place) in rows {
            if !(self.locked.has(part, place) || self.failed.has(part, place)) {
                by_part.entry(part).or_default().push(place);
            }
        }
        if !by_part.is_empty() {
            for part in column.target.parts()? {
                self.queue.push(&part, by_part.remove(&part.oid).unwrap_or_default());
            }
        }
        Ok(())
    }

    fn score_batch(&mut self, entry: &Entry, column: &Column, version: &Version) -> Result<()> {
        let mut renewal = self.renewal.as_mut().filter(|_| self.is_renewals_turn);
        let backlog = renewal.as_mut().map_or(&mut self.queue, |renewal| &mut renewal.backlog);
        let batch_rows = self.batch_rows.unwrap_or(FIRST_BATCH_ROWS);
        let Some((part, places)) = backlog.take(batch_rows) else { return Ok(()) };
        let Some(rows) = column.target.rows_of(&part)? else { return Ok(()) };
        // A model that cannot be opened is no row's fault.
        scorer::of_any_kind(version)?;
        // A deferred trigger would run at the commit, when the owner's role is no longer in force.
        spi::execute("SET CONSTRAINTS ALL IMMEDIATE", &[], |_| Ok(()))?;

        let started = Instant::now();
        let mut batch = Batch::new(&column.target, rows, version, Some(started + BATCH_TIME));
        let (mut outcome, mut failure) = (Outcome::default(), None);
        run_around_failures(&mut batch, &places, &mut outcome, &mut failure)?;
        let time_per_row =
            started.elapsed() / (places.len() - outcome.unreached.len()).max(1) as u32;
        let in_time = BATCH_TIME.div_duration_f64(time_per_row) as usize;
        self.batch_rows = Some(in_time.clamp(1, MAX_BATCH_ROWS));

        backlog.push(&part, outcome.unreached);
        self.locked.add(part.oid, &outcome.locked, time_per_row);
        self.failed.add(part.oid, &outcome.refused, time_per_row);
        if let Some(renewal) = renewal {
            renewal.note_misses(outcome.lost > 0, outcome.locked.len() + outcome.refused.len() > 0);
        }
        if !outcome.refused.is_empty() {
            let undone = || {
                Error::new(
                    Code::ERRCODE_TRIGGERED_ACTION_EXCEPTION,
                    "a trigger of the table kept the opinion out of a row",
                )
            };
            entry.set_last_error(Some(&failure.unwrap_or_else(undone)))?;
        }
        if outcome.written > 0 {
            entry.note_scoring()?;
        }
        Ok(())
    }
}

/// Runs a batch, and halves it until each row that fails stands alone. Those count as refused.
fn run_around_failures(
    batch: &mut Batch,
    places: &[Place],
    outcome: &mut Outcome,
    failure: &mut Option<Error>,
) -> Result<()> {
    match attempt(|| batch.run(places)) {
        Ok(part) => outcome.add(part),
        Err(error) if is_passing(&error) => return Err(error),
        Err(error) if places.len() == 1 => {
            outcome.refused.extend(places);
            *failure = Some(error);
        }
        Err(_) => {
            for half in places.chunks(places.len().div_ceil(2)) {
                run_around_failures(batch, half, outcome, failure)?;
            }
        }
    }
    Ok(())
}
