//! How long work talks to whoever started it, so that the core never calls the server.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::Result;

/// Called only on the thread that started the work.
pub trait Watch {
    /// Stops the work, by an error or by unwinding. Called every few hundredths of a second.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn progress(&self, _progress: &Progress) {}

    /// Something that the user should know, though the work goes on.
    fn notice(&self, _message: &str) {}

    /// This process has begun to build a model's cache file, which takes a few seconds.
    fn building_cache(&self) {}
}

/// Work that nobody interrupts.
pub struct Unwatched;

impl Watch for Unwatched {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Training,
    Calibrating,
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: Stage,
    pub done: usize,
    pub total: usize,
    /// An estimate for this stage.
    pub time_left: Duration,
}

impl Progress {
    /// Supposes that the rest goes at the pace since `started`. `done` is at least 1.
    pub(crate) fn since(started: Instant, stage: Stage, done: usize, total: usize) -> Self {
        let time_left = started.elapsed().mul_f64((total - done) as f64 / done as f64);
        Self { stage, done, total, time_left }
    }
}

/// Waits for another thread's result while `watch` allows. `None` if that thread gave up.
pub(crate) fn wait<T>(receiver: &Receiver<T>, watch: &dyn Watch) -> Result<Option<T>> {
    loop {
        watch.check()?;
        match receiver.recv_timeout(Duration::from_millis(20)) {
            Ok(value) => return Ok(Some(value)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
