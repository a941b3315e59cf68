//! How long work talks to whoever started it, so that the core never calls the server.

use std::time::Duration;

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
