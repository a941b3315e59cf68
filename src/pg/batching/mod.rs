//! Batches for functions that PostgreSQL calls one row at a time.
//!
//! A plan node reads ahead and announces the texts of the coming rows. It computes nothing for
//! the query: every expression runs where and when it would without the node, and the first call
//! that needs an announced text scores them all. So only the reading is early, and the node goes
//! only above input that can be read early unnoticed.
//!
//! `placement`, `demand` and `hazards` make the decisions, in safe Rust. The other modules read the
//! planner's and the executor's C structures, and so have `unsafe` code.

mod demand;
mod expression;
mod hazards;
mod list;
mod node;
mod path;
mod placement;
mod planner;
mod support;

pub use planner::install;
