//! The threads and the device that this backend computes on.

use std::rc::Rc;
use std::sync::Once;
use std::time::Duration;

use super::catalog::watcher;
use super::error::Result;
use super::server::local::backend_local;
use super::server::{report, session};
use super::settings::{self, Arithmetic};
use crate::engine::Runtime;
use crate::support::watch::Watch;

backend_local! {
    /// The runtime, with the arithmetic and the number of threads that it was built for.
    static CURRENT: Option<((Arithmetic, [usize; 2]), Rc<Runtime>)>;
}

/// Lets a cancel or a timeout stop the core, and passes its notices to the client.
pub struct Interrupts;

impl Watch for Interrupts {
    fn check(&self) -> crate::Result<()> {
        session::check_for_interrupts();
        Ok(())
    }

    fn notice(&self, message: &str) {
        report::notice(message);
    }
}

/// This backend's runtime, rebuilt when its settings change or a parallel plan starts.
pub fn current() -> Result<Rc<Runtime>> {
    let key @ (Arithmetic { device, precision, gpu_bytes }, [threads, threads_with_gpu]) =
        (settings::arithmetic()?, settings::threads());
    if let Some((_, runtime)) = CURRENT.with(|it| it.borrow().clone()).filter(|it| it.0 == key) {
        return Ok(runtime);
    }
    let runtime = Runtime::new(threads, device, precision)
        .with_gpu_bytes(gpu_bytes)
        .with_threads_for_gpu(threads_with_gpu);
    let runtime = Rc::new(runtime.in_background(watcher::is_this_process()));
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| session::before_exit(stop_work));
    CURRENT.with(|current| current.replace(Some((key, Rc::clone(&runtime)))));
    Ok(runtime)
}

/// A terminated backend exits from the middle of its wait for the pool.
fn stop_work() {
    const PATIENCE: Duration = Duration::from_secs(10);
    let runtime = CURRENT.with(|it| Some(Rc::clone(&it.try_borrow().ok()?.as_ref()?.1)));
    runtime.inspect(|runtime| runtime.stop_and_wait(PATIENCE));
}

/// The rows that are worth gathering before they are scored. Asking does not open a device.
pub fn batch_rows() -> usize {
    CURRENT.with(|current| {
        current.borrow().as_ref().map_or(Runtime::CPU_TEXTS_AT_ONCE, |it| it.1.texts_at_once())
    })
}

/// Lets go of the threads.
pub fn release() {
    CURRENT.with(|current| current.take());
}
