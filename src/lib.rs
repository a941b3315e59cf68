//! Text classification inside PostgreSQL, with uncertainty that can be trusted.
//!
//! Text flows one way: row, tokens, batch, evidence, opinion, sketch, posterior. Each module
//! depends only on those declared above it, and only `pg` knows PostgreSQL. The one exception
//! is that each module re-exports its share of `deprecated`, the names of release 0.1.0.

pub mod error;
mod memory;
mod os;
mod sampling;
mod sync;
pub mod watch;

mod bounded;
mod cholesky;
mod leftovers;

pub mod opinion;

pub mod metrics;

pub mod prevalence;

mod kernels;

pub mod model;

pub mod arch;

pub mod engine;

pub mod train;

#[cfg(feature = "pg")]
mod pg;

mod deprecated;

pub use error::{Error, Result};
