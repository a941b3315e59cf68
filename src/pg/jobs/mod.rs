//! Scoring a column in short transactions: `enn_backfill` does it once, and a watch for ever.
//!
//! The table is a job's only state. A job finds the places of some rows that need an opinion, keeps
//! them in a `Backlog`, and scores them a `Batch` at a time. A `Lap` finds them by reading pages.

mod backlog;
mod batch;
mod lap;
mod locks;
mod own_model;
mod target;

mod backfill;
mod watch;
