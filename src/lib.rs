//! Text classification inside PostgreSQL, with uncertainty that can be trusted.
//!
//! Text flows one way: row, tokens, batch, evidence, opinion, sketch, posterior. Each module
//! depends only on those declared above it, and only `pg` knows PostgreSQL.

pub mod error;
mod memory;
mod os;
mod sync;
pub mod watch;

mod bounded;
mod leftovers;

pub mod opinion;

pub mod metrics;

pub mod prevalence;

pub mod model;

pub mod engine;

pub mod train;

#[cfg(feature = "pg")]
mod pg;

pub use error::{Error, Result};
