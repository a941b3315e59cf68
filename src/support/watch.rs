//! How long work talks to whoever started it, so that the core never calls the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// The caller's view of long work. Its methods are called only on the thread that started the work.
pub trait Watch {
    /// Stops the work by returning an error, or by unwinding. It is called every few hundredths of
    /// a second.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn progress(&self, _progress: &Progress) {}

    /// Something that the user should know, though the work goes on.
    fn notice(&self, _message: &str) {}

    /// Something that is probably a mistake, and what to do about it.
    fn warning(&self, message: &str, _hint: &str) {
        self.notice(message);
    }

    /// This process has begun to build a model's cache file, which takes a few seconds.
    fn building_cache(&self) {}
}

/// A watch for work that nobody interrupts.
pub struct Unwatched;

impl Watch for Unwatched {}

/// Tells work on other threads that its result is no longer wanted.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Stops the work when the watching thread leaves its scope, whether it returns or unwinds.
pub(crate) struct StopOnDrop<'a>(pub &'a Stop);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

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
    /// An estimate of the time that this stage still needs.
    pub time_left: Duration,
}

impl Progress {
    /// Supposes that the rest goes at the pace since `started`. `done` is at least 1.
    pub(crate) fn since(started: Instant, stage: Stage, done: usize, total: usize) -> Self {
        let time_left = started.elapsed().mul_f64((total - done) as f64 / done as f64);
        Self { stage, done, total, time_left }
    }
}

/// Waits for another thread's result while `watch` allows. It gives `None` if that thread gave up.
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
