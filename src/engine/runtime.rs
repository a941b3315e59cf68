//! The device and the threads that a process computes on.

use std::str::FromStr;
use std::sync::{Condvar, Mutex, mpsc};
use std::time::Duration;

use candle_core::Device;
use once_cell::sync::OnceCell;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::gpus;
use crate::arch::{Hardware, Precision};
use crate::kernels::Kernel;
use crate::support::error::quoted;
use crate::support::sync::lock;
use crate::support::watch::{self, Stop, StopOnDrop, Watch};
use crate::support::{memory, os};
use crate::{Error, Result};

/// Room for the small allocations of any work, beyond what it asks for itself.
const WORKING_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    Cuda(u8),
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            other => other.strip_prefix("cuda:").and_then(|n| n.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| Error::invalid("a device", "auto, cpu, cuda or cuda:N", quoted(name)))
    }
}

pub struct Runtime {
    threads: usize,
    /// A GPU waits for the tokenizer, so more threads work once one is in use.
    threads_with_gpu: usize,
    choice: DeviceChoice,
    cpu: Hardware,
    /// Once a model has asked for it: the GPU, or the reason why there is none.
    gpu: OnceCell<std::result::Result<Hardware, String>>,
    /// Whether its threads give way to the machine's other work.
    is_in_background: bool,
    /// The usual pool, and the larger one for a GPU.
    pools: [OnceCell<ThreadPool>; 2],
    /// The stop of each piece of work that is on the pool, and a signal for when one ends.
    working: (Mutex<Vec<Stop>>, Condvar),
}

/// Lists a piece of work for as long as it lives.
struct Working<'a>(&'a Runtime, &'a Stop);

impl<'a> Working<'a> {
    fn new(runtime: &'a Runtime, stop: &'a Stop) -> Self {
        lock(&runtime.working.0).push(stop.clone());
        Self(runtime, stop)
    }
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        let (stops, ended) = &self.0.working;
        lock(stops).retain(|stop| !stop.is(self.1));
        ended.notify_all();
    }
}

impl Runtime {
    pub const CPU_TEXTS_AT_ONCE: usize = 256;

    pub fn new(threads: usize, choice: DeviceChoice, precision: Precision) -> Self {
        Self {
            threads: threads.max(1),
            threads_with_gpu: threads.max(1),
            choice,
            cpu: Hardware { device: Device::Cpu, precision, gpu_bytes: usize::MAX },
            gpu: OnceCell::new(),
            is_in_background: false,
            pools: Default::default(),
            working: Default::default(),
        }
    }

    pub fn with_gpu_bytes(self, gpu_bytes: usize) -> Self {
        Self { cpu: Hardware { gpu_bytes, ..self.cpu }, ..self }
    }

    pub fn with_threads_for_gpu(self, threads: usize) -> Self {
        Self { threads_with_gpu: threads.max(self.threads), ..self }
    }

    pub fn in_background(self, is_in_background: bool) -> Self {
        Self { is_in_background, ..self }
    }

    pub(crate) fn cpu(&self) -> &Hardware {
        &self.cpu
    }

    /// Gives the chosen device, and opens it if it is a GPU. Only a model that can use one asks for it.
    pub fn hardware(&self, watch: &dyn Watch) -> Result<&Hardware> {
        let number = match self.choice {
            DeviceChoice::Cpu => return Ok(&self.cpu),
            DeviceChoice::Auto => 0,
            DeviceChoice::Cuda(number) => number,
        };
        let open =
            || gpus::open(number, watch).map(|it| it.map(|device| Hardware { device, ..self.cpu }));
        match self.gpu.get_or_try_init(open)? {
            Ok(gpu) => Ok(gpu),
            Err(_) if self.may_fall_back() => Ok(&self.cpu),
            Err(cause) => Err(Error::unsupported(
                format!("cannot use the device cuda:{number}: {cause}"),
                "Set enn.device to auto or cpu.",
            )),
        }
    }

    /// Whether the CPU is to take work for which the GPU has no room.
    pub(crate) fn may_fall_back(&self) -> bool {
        self.choice == DeviceChoice::Auto
    }

    /// The texts that are worth gathering before they are scored. It also bounds the memory for their
    /// tokens and states.
    pub fn texts_at_once(&self) -> usize {
        if self.uses_gpu() { 4096 } else { Self::CPU_TEXTS_AT_ONCE }
    }

    fn uses_gpu(&self) -> bool {
        self.gpu.get().is_some_and(|it| it.is_ok())
    }

    pub fn threads(&self) -> usize {
        if self.uses_gpu() { self.threads_with_gpu } else { self.threads }
    }

    pub fn precision(&self) -> Precision {
        self.cpu.precision
    }

    /// Gives the rows of `enn_info()`.
    pub fn describe(&self, watch: &dyn Watch) -> Result<Vec<(&'static str, String)>> {
        let hardware = self.hardware(watch)?;
        let device = match hardware.device.location() {
            candle_core::DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}"),
            _ => "cpu".to_owned(),
        };
        let (precision, kernel) = match self.precision() {
            Precision::Int8 if hardware.device.is_cpu() => ("int8", Kernel::best().name()),
            Precision::Int8 => ("f16", "cuda"),
            Precision::F32 => ("f32", "candle"),
        };
        let mut rows = vec![("device", device)];
        rows.extend(self.gpu.get().and_then(|it| Some(("why_no_gpu", it.as_ref().err()?.clone()))));
        rows.push(("precision", precision.to_owned()));
        rows.push(("kernel", kernel.to_owned()));
        rows.push(("threads", self.threads().to_string()));
        Ok(rows)
    }

    /// Runs `work` on the pool, where candle's and our parallel loops then stay, while this
    /// thread only watches. However the watch ends, `work` is told to stop and is waited for.
    pub fn run<T: Send>(
        &self,
        watch: &dyn Watch,
        work: impl FnOnce(&Stop) -> Result<T> + Send,
    ) -> Result<T> {
        memory::require("compute", WORKING_BYTES)?;
        let stop = &Stop::default();
        let (sender, receiver) = mpsc::channel();
        let outcome = self.pool()?.in_place_scope(|scope| {
            let _stop = StopOnDrop(stop);
            let working = Working::new(self, stop);
            scope.spawn(move |_| {
                let _working = working;
                drop(sender.send(work(stop)));
            });
            watch::wait(&receiver, watch)
        });
        // A panic in `work` has been raised again by the scope, so there is a result.
        outcome?.unwrap_or(Err(Error::Cancelled))
    }

    /// Stops all work, and waits at most `patience` for the threads to leave it. A process that exits while
    /// one is inside the GPU's driver can crash.
    pub fn stop_and_wait(&self, patience: Duration) {
        let (stops, ended) = &self.working;
        let stops = lock(stops);
        stops.iter().for_each(|stop| drop(StopOnDrop(stop)));
        drop(ended.wait_timeout_while(stops, patience, |stops| !stops.is_empty()));
        gpus::wait_for_openings(patience);
    }

    fn pool(&self) -> Result<&ThreadPool> {
        let start = if self.is_in_background { os::yield_to_other_threads } else { || () };
        let threads = self.threads();
        let builder = || {
            ThreadPoolBuilder::new()
                .start_handler(move |_| start())
                .num_threads(threads)
                .stack_size(8 << 20)
                .thread_name(|i| format!("pg_enn {i}"))
        };
        let pool = &self.pools[usize::from(threads > self.threads)];
        pool.get_or_try_init(|| os::without_signals(|| builder().build())).map_err(|cause| {
            Error::unsupported(
                format!("could not start {threads} threads: {cause}"),
                "Lower enn.threads.",
            )
        })
    }
}
