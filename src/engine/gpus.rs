//! The GPUs that this process has opened. Opening one takes up to seconds, so it is done once, when a
//! model first needs it, and on a thread of its own, so that the caller can be cancelled meanwhile.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use candle_core::{DType, Device, Tensor};

use crate::Result;
use crate::kernels::gpu;
use crate::support::os;
use crate::support::sync::lock;
use crate::support::watch::Watch;

/// A device, or the reason why it cannot be used.
pub type Opened = std::result::Result<Device, String>;

/// Each GPU that was asked for, by its number. It is `None` while it is being opened.
static GPUS: Mutex<BTreeMap<u8, Option<Opened>>> = Mutex::new(BTreeMap::new());
static OPENED: Condvar = Condvar::new();

pub fn open(number: u8, watch: &dyn Watch) -> Result<Opened> {
    if !cfg!(feature = "cuda") {
        return Ok(Err("this build of pg_enn has no CUDA support".to_owned()));
    }
    let finish = move || {
        // The driver's bindings panic if a library lacks a symbol.
        let opened = std::panic::catch_unwind(|| gpu::open(number.into()).and_then(tried_out));
        let opened = opened.unwrap_or_else(|_| Err(candle_core::Error::msg("its driver failed")));
        lock(&GPUS).insert(number, Some(opened.map_err(|cause| cause.to_string())));
        OPENED.notify_all();
    };
    // The driver's own threads inherit the blocked signals.
    let start = || os::without_signals(|| std::thread::Builder::new().spawn(finish));
    lock(&GPUS).entry(number).or_insert_with(|| start().err().map(|it| Err(it.to_string())));
    loop {
        let is_opening = |gpus: &mut BTreeMap<u8, Option<Opened>>| gpus[&number].is_none();
        let waited = OPENED.wait_timeout_while(lock(&GPUS), Duration::from_millis(20), is_opening);
        let opened = waited.unwrap_or_else(PoisonError::into_inner).0[&number].clone();
        match opened {
            Some(opened) => return Ok(opened),
            None => watch.check()?,
        }
    }
}

/// A process that exits while a thread is inside the driver can crash.
pub fn wait_for_openings(patience: Duration) {
    drop(OPENED.wait_timeout_while(lock(&GPUS), patience, |it| it.values().any(Option::is_none)));
}

/// Gives the GPUs' freed memory back to their driver when it is dropped. Until then it is kept for reuse.
pub struct ReleaseGpuMemory;

impl Drop for ReleaseGpuMemory {
    fn drop(&mut self) {
        // A device that fails here fails again at its next use, where an error can be raised.
        lock(&GPUS).values().flatten().flatten().for_each(|it| drop(gpu::release_memory(it)));
    }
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
