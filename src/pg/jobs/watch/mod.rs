//! Watches, which keep a column current in the background.
//!
//! A watch is three things of one name:
//! - A partial index of the rows that have a text and no opinion. It is the queue, and its predicate
//!   names the columns, so it follows them through a rename and goes when one is dropped.
//! - A trigger, which sets the opinion of an edited text to NULL, and sees that a worker runs.
//! - A row of `enn.watch_entry`, with the model and the role that asked.

mod column;
mod entry;

mod renewal;
mod set_aside;

mod progress;

mod calls;
mod status;
mod trigger;
mod worker;

pub use entry::Listed;
