//! The PostgreSQL layer: it converts, calls the core and returns. Its DDL is in `sql/`.

mod error;
mod recent;
mod server;

mod folders;
mod rights;
mod settings;

mod catalog;
mod engine;

mod batching;

mod opinion;
mod scoring;
mod tables;

mod backfill;
mod training;

mod exchange;

mod prevalence;

pgrx::pg_module_magic!();

#[pgrx::pg_guard]
extern "C-unwind" fn _PG_init() {
    // Left alone, candle starts a pool of its own on every core.
    server::session::set_environment("CANDLE_NUM_THREADS", "1");
    server::snapshot::watch_transactions();
    settings::define();
    batching::install();
}
