//! The PostgreSQL layer: it converts, calls the core and returns. Its DDL is in `sql/`.

#![allow(dead_code)]

mod error;
mod server;

mod opinion;

pgrx::pg_module_magic!();
