//! Safe forms of the server's C interface. The rest of `pg` is built on these, without `unsafe`.
//!
//! Everything here runs on the backend's own thread, which pgrx checks on each call. An error in
//! the server unwinds through Rust, and the abort that follows frees what the server allocated.

#![allow(unsafe_code)]

pub mod aggregate;
pub mod array;
pub mod call;
pub mod local;
pub mod lock;
pub mod procedure;
pub mod report;
pub mod rows;
pub mod session;
pub mod setting;
pub mod snapshot;
pub mod spi;
pub mod text;
pub mod trigger;
pub mod value;
