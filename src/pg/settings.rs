//! The `enn.*` settings.

use std::ffi::{CStr, CString};
use std::num::NonZero;

use once_cell::sync::Lazy;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

use super::error::Result;
use super::server::{session, setting, text};
use crate::engine::{DeviceChoice, Precision};
use crate::opinion::MAX_NAME_BYTES;

#[derive(Clone, Copy, PostgresGucEnum)]
enum PrecisionName {
    #[name = c"int8"]
    Int8,
    #[name = c"f32"]
    F32,
}

type Text = GucSetting<Option<CString>>;

static MODEL: Text = Text::new(Some(super::catalog::DEFAULT_MODEL));
static DEVICE: Text = Text::new(Some(c"auto"));
static PRECISION: GucSetting<PrecisionName> = GucSetting::<PrecisionName>::new(PrecisionName::Int8);
static THREADS: GucSetting<i32> = GucSetting::<i32>::new(0);

static BATCHING: GucSetting<bool> = GucSetting::<bool>::new(true);
static GPU_MEMORY_MB: GucSetting<i32> = GucSetting::<i32>::new(4096);

static CORES: Lazy<usize> =
    Lazy::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

struct DeviceName;

impl setting::Check for DeviceName {
    const EXPECTED: &CStr = c"Available values: auto, cpu, cuda, cuda:N.";

    fn accepts(value: &[u8]) -> bool {
        value.len() <= MAX_NAME_BYTES
            && str::from_utf8(value).is_ok_and(|name| name.parse::<DeviceChoice>().is_ok())
    }
}

struct ModelName;

impl setting::Check for ModelName {
    const EXPECTED: &CStr = c"The limit of a model's name is 255 bytes.";

    /// A character may be twice as long in the database's encoding as in UTF-8.
    fn accepts(value: &[u8]) -> bool {
        value.len() <= 2 * MAX_NAME_BYTES
    }
}

pub fn define() {
    let (anyone, plain) = (|| GucContext::Userset, GucFlags::default());
    let about = c"The model that is used where none is named.";
    setting::define_checked::<ModelName>(c"enn.model", about, &MODEL);
    let about = c"The precision of scoring. For int8 a GPU uses 16 bits.";
    GucRegistry::define_enum_guc(c"enn.precision", about, c"", &PRECISION, anyone(), plain);
    let about = c"The threads that one connection computes on.";
    let more =
        c"0 means half the cores, from 2 to 4, or to 16 with a GPU. Never more than the cores.";
    GucRegistry::define_int_guc(c"enn.threads", about, more, &THREADS, 0, 1024, anyone(), plain);
    let about = c"Whether plans read ahead, to score rows in batches.";
    GucRegistry::define_bool_guc(c"enn.batching", about, c"", &BATCHING, anyone(), plain);
    let about = c"The GPU memory that one model may take in one connection.";
    let (admin, in_mb) = (GucContext::Suset, GucFlags::UNIT_MB);
    GucRegistry::define_int_guc(
        c"enn.gpu_memory",
        about,
        c"",
        &GPU_MEMORY_MB,
        1,
        1 << 20,
        admin,
        in_mb,
    );
    setting::define_checked::<DeviceName>(c"enn.device", c"Where models run and train.", &DEVICE);
    setting::reserve_prefix(c"enn");
}

fn read(setting: &Text) -> String {
    text::from_server(setting.get().unwrap_or_default().as_bytes())
}

pub fn model() -> String {
    read(&MODEL)
}

pub fn batching() -> bool {
    BATCHING.get()
}

/// The settings that, together with the model, decide a text's opinion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Arithmetic {
    pub device: DeviceChoice,
    pub precision: Precision,
    /// It sets the size of a GPU's batches.
    pub gpu_bytes: usize,
}

pub fn arithmetic() -> Result<Arithmetic> {
    let precision = match PRECISION.get() {
        PrecisionName::Int8 => Precision::Int8,
        PrecisionName::F32 => Precision::F32,
    };
    Ok(Arithmetic {
        // A worker lives for one query, and would spend it on opening the GPU and copying the weights.
        device: if session::is_parallel_worker() {
            DeviceChoice::Cpu
        } else {
            read(&DEVICE).parse()?
        },
        precision,
        gpu_bytes: (GPU_MEMORY_MB.get() as usize) << 20,
    })
}

/// Gives the threads without a GPU, and with one. A parallel plan has its share of the cores already, in processes.
pub fn threads() -> [usize; 2] {
    let wanted = |most| match THREADS.get() {
        _ if session::in_parallel_plan() => 1,
        0 => (*CORES / 2).clamp(2, most),
        threads => threads as usize,
    };
    [4, 16].map(|most| wanted(most).min(*CORES))
}
