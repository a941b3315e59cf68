//! The background worker, which serves all the watches of one database in turn.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pgrx::pg_sys::Oid;

use super::entry::Entry;
use super::progress::{LINGER, Progress, State, is_passing};
use super::set_aside::PAUSE_RATIO;
use crate::pg::catalog::watcher::{self, Presence};
use crate::pg::error::{Code, Result};
use crate::pg::jobs::locks;
use crate::pg::server::procedure::attempt;
use crate::pg::server::worker::{self, export_worker};

/// How long it sleeps between two looks at an empty queue, at the least.
const POLL: Duration = Duration::from_millis(50);

export_worker!(enn_keep_watch);

fn enn_keep_watch([database, tablespace]: watcher::Job) -> Result<()> {
    // To connect to a dropped database is an error, after which the worker would be started again.
    if !worker::database_has_files(Oid::from(database), Oid::from(tablespace)) {
        return Ok(());
    }
    worker::connect(Oid::from(database));
    let Some(mut presence) = Presence::claim() else { return Ok(()) };
    worker::configure(&[
        (c"search_path", c"pg_catalog, pg_temp"),
        (c"default_transaction_isolation", c"read committed"),
        // It must give way before the server looks for a deadlock, and picks a user's transaction.
        (c"lock_timeout", c"100ms"),
        // An opinion that a crash takes back is queued again.
        (c"synchronous_commit", c"off"),
        (c"jit", c"off"),
    ]);

    let (mut watches, mut last_work) = (Watches::default(), Instant::now());
    loop {
        let started = Instant::now();
        let state = watches.round()?;
        if state >= State::CaughtUp {
            last_work = Instant::now();
            // New rows gather meanwhile, or a steady writer would keep a core busy with tiny batches.
            worker::sleep(if state == State::CaughtUp { POLL } else { Duration::ZERO });
        } else if state == State::Waiting || last_work.elapsed() < LINGER {
            worker::sleep(POLL.max(started.elapsed() * PAUSE_RATIO).min(LINGER));
        } else {
            watches.pauses.clear();
            if presence.leave() && watches.round()? == State::Idle {
                return Ok(());
            }
            let Some(again) = Presence::claim() else { return Ok(()) };
            (presence, last_work) = (again, Instant::now());
        }
    }
}

#[derive(Default)]
struct Watches {
    progress: HashMap<String, Progress>,
    /// For each watch whose step has failed, when it may have its next, and its state until then.
    pauses: HashMap<String, (Instant, State)>,
}

impl Watches {
    /// Gives each watch one step, and returns the state of the busiest.
    fn round(&mut self) -> Result<State> {
        let entries = match in_transaction(Entry::all) {
            Ok(entries) => entries,
            Err(error) if is_passing(&error) => return Ok(State::Waiting),
            // The extension was dropped.
            Err(error) if error.code == Code::ERRCODE_INVALID_SCHEMA_NAME => {
                return Ok(State::Idle);
            }
            Err(error) => return Err(error),
        };
        self.progress.retain(|name, _| entries.iter().any(|entry| entry.name == *name));
        self.pauses.retain(|_, (until, _)| *until > Instant::now());
        Ok(entries.iter().map(|entry| self.step(entry)).max().unwrap_or(State::Idle))
    }

    fn step(&mut self, entry: &Entry) -> State {
        if let Some(&(_, state)) = self.pauses.get(&entry.name) {
            return state;
        }
        let (started, progress) =
            (Instant::now(), self.progress.entry(entry.name.clone()).or_default());
        let error = match in_transaction(|| progress.step(entry)) {
            Ok(state) => return state,
            Err(error) => error,
        };
        self.progress.remove(&entry.name);
        let state = if is_passing(&error) { State::Waiting } else { State::Idle };
        self.pauses
            .insert(entry.name.clone(), (Instant::now() + started.elapsed() * PAUSE_RATIO, state));
        if state == State::Idle {
            // If it cannot be recorded, the next step fails in the same way and tries again.
            in_transaction(|| entry.set_last_error(Some(&error))).ok();
        }
        state
    }
}

/// Runs `work` in a transaction of its own, unless the database is wanted.
fn in_transaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    worker::in_transaction(|| {
        attempt(|| match locks::is_database_wanted()? {
            true => worker::exit_and_return_later(),
            false => work(),
        })
    })
}
