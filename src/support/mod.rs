//! What every other module needs: errors, limits, memory, cancellation and the operating system.

pub mod error;

pub(crate) mod bounded;
pub(crate) mod leftovers;
pub(crate) mod memory;
pub(crate) mod os;
pub(crate) mod sampling;
pub(crate) mod sync;
pub mod watch;
