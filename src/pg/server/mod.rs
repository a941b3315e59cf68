//! Safe forms of the server's C interface. Outside this folder, only `batching` has `unsafe` code.
//!
//! Everything here runs on the backend's own thread, which pgrx checks on each call. An error in
//! the server unwinds through Rust, and the abort that follows frees what the server allocated.
//!
//! This stands in for pgrx's `#[pg_extern]` and its types, for three reasons. They assume that
//! every database is UTF-8. They fetch all of a long text, where a model needs only its start. And
//! they generate the SQL, which here is written by hand so that it can be frozen at a release and
//! upgraded from there. In place of the macro's type check, a test compares the Rust types of every
//! `export!` with `pg_proc`.

#![allow(unsafe_code)]

pub mod aggregate;
pub mod array;
pub mod call;
pub mod local;
pub mod lock;
pub mod printed;
pub mod procedure;
pub mod relation;
pub mod report;
pub mod rows;
pub mod session;
pub mod setting;
pub mod snapshot;
pub mod spi;
pub mod text;
pub mod trigger;
pub mod value;
pub mod window;
pub mod worker;
