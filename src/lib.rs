//! Text classification inside PostgreSQL, with uncertainty that can be trusted.
//!
//! Text flows one way: row, tokens, batch, evidence, opinion, sketch, posterior. Each module
//! depends only on those declared above it, and only `pg` knows PostgreSQL. The product's interface
//! is its SQL. An item is public here only so that a test can reach it.

pub mod support;

pub mod opinion;

pub mod metrics;

pub mod prevalence;

mod kernels;

pub mod model;

pub mod arch;

pub mod engine;

pub mod train;

pub mod themes;

#[cfg(feature = "pg")]
mod pg;

pub use support::error::{Error, Result};
