//! The PostgreSQL layer: it converts, calls the core and returns. Its DDL is in `sql/`.
//!
//! Each module depends only on those in the groups above it.

mod error;
mod server;

mod folders;
mod rights;
mod settings;

mod catalog;
mod runtime;

mod scorer;

mod batching;
mod labels;
mod opinion;
mod recalibration;
mod tables;

mod judged;
mod scoring;
mod themes;
mod trigger;

mod jobs;
mod training;

mod exchange;
mod prevalence;

pgrx::pg_module_magic!();

#[pgrx::pg_guard]
extern "C-unwind" fn _PG_init() {
    // Left alone, candle starts a pool of its own on every core, and counts the cores in /proc/cpuinfo
    // before every matrix product.
    let cores = candle_core::utils::get_num_threads();
    #[allow(unsafe_code)]
    // SAFETY: the server has one thread, and this library has not started any yet.
    unsafe {
        std::env::set_var("CANDLE_NUM_THREADS", "1");
        std::env::set_var("RAYON_NUM_THREADS", cores.to_string());
    }
    server::snapshot::watch_transactions();
    server::snapshot::after_each_transaction(scorer::trim);
    settings::define();
    batching::install();
}
