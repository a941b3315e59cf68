//! The device and the threads that a process computes on.

use std::str::FromStr;
use std::sync::{Condvar, Mutex, mpsc};
use std::time::Duration;

use candle_core::{DType, Device, Tensor};
use once_cell::sync::OnceCell;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::arch::{Hardware, Precision};
use crate::kernels::{Kernel, gpu};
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
    hardware: Hardware,
    /// The reason why the choice `auto` fell back to the CPU.
    why_no_gpu: Option<String>,
    /// Whether its threads give way to the machine's other work.
    is_in_background: bool,
    pool: OnceCell<ThreadPool>,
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

/// Gives a GPU's freed memory back to its driver when it is dropped. Until then it is kept for reuse.
pub(crate) struct ReleaseGpuMemory<'a>(pub &'a Runtime);

impl Drop for ReleaseGpuMemory<'_> {
    fn drop(&mut self) {
        if self.0.device().is_cuda() {
            // A device that fails here fails again at its next use, where an error can be raised.
            drop(gpu::release_memory(self.0.device()));
        }
    }
}

impl Runtime {
    pub const CPU_TEXTS_AT_ONCE: usize = 256;

    pub fn new(threads: usize, choice: DeviceChoice, precision: Precision) -> Result<Self> {
        let (device, why_no_gpu) = match choice {
            DeviceChoice::Cpu => (Device::Cpu, None),
            DeviceChoice::Auto => {
                open_gpu(0).map_or_else(|cause| (Device::Cpu, Some(cause)), |gpu| (gpu, None))
            }
            DeviceChoice::Cuda(number) => {
                let gpu = open_gpu(number).map_err(|cause| {
                    Error::unsupported(
                        format!("cannot use the device cuda:{number}: {cause}"),
                        "Set enn.device to auto or cpu.",
                    )
                })?;
                (gpu, None)
            }
        };
        Ok(Self {
            threads: threads.max(1),
            hardware: Hardware { device, precision, gpu_bytes: usize::MAX },
            why_no_gpu,
            is_in_background: false,
            pool: OnceCell::new(),
            working: Default::default(),
        })
    }

    pub fn with_gpu_bytes(self, gpu_bytes: usize) -> Self {
        Self { hardware: Hardware { gpu_bytes, ..self.hardware }, ..self }
    }

    pub fn in_background(self, is_in_background: bool) -> Self {
        Self { is_in_background, ..self }
    }

    pub(crate) fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// The texts that are worth gathering before they are scored. It also bounds the memory for their
    /// tokens and states.
    pub fn texts_at_once(&self) -> usize {
        if self.hardware.device.is_cpu() { Self::CPU_TEXTS_AT_ONCE } else { 4096 }
    }

    pub fn device(&self) -> &Device {
        &self.hardware.device
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn precision(&self) -> Precision {
        self.hardware.precision
    }

    /// Gives the rows of `enn_info()`.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let device = match self.hardware.device.location() {
            candle_core::DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}"),
            _ => "cpu".to_owned(),
        };
        let (precision, kernel) = match self.precision() {
            Precision::Int8 if self.hardware.device.is_cpu() => ("int8", Kernel::best().name()),
            Precision::Int8 => ("f16", "cuda"),
            Precision::F32 => ("f32", "candle"),
        };
        let mut rows = vec![("device", device)];
        rows.extend(self.why_no_gpu.clone().map(|cause| ("why_no_gpu", cause)));
        rows.push(("precision", precision.to_owned()));
        rows.push(("kernel", kernel.to_owned()));
        rows.push(("threads", self.threads.to_string()));
        rows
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
    }

    fn pool(&self) -> Result<&ThreadPool> {
        let start = if self.is_in_background { os::yield_to_other_threads } else { || () };
        let builder = || {
            ThreadPoolBuilder::new()
                .start_handler(move |_| start())
                .num_threads(self.threads)
                .stack_size(8 << 20)
                .thread_name(|i| format!("pg_enn {i}"))
        };
        self.pool.get_or_try_init(|| os::without_signals(|| builder().build())).map_err(|cause| {
            Error::unsupported(
                format!("could not start {} threads: {cause}", self.threads),
                "Lower enn.threads.",
            )
        })
    }
}

fn open_gpu(number: u8) -> Result<Device, String> {
    if !cfg!(feature = "cuda") {
        return Err("this build of pg_enn has no CUDA support".to_owned());
    }
    // The driver starts threads of its own.
    os::without_signals(|| gpu::open(number.into()).and_then(tried_out))
        .map_err(|cause| cause.to_string())
}

/// Kernels load at their first use, so a card that they were not built for opens without complaint.
fn tried_out(device: Device) -> candle_core::Result<Device> {
    for kind in [DType::F16, DType::BF16] {
        let ones = Tensor::new(&[[1f32; 8]; 8], &device)?.to_dtype(kind)?;
        (ones.matmul(&ones)? + ones)?.to_dtype(DType::F32)?.sum_all()?.to_scalar::<f32>()?;
    }
    gpu::sum_of_squares(&[Tensor::new(&[1f32], &device)?])?;
    Ok(device)
}
