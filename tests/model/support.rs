use std::cell::RefCell;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use pg_enn::arch::bert::{Backbone, Encoder};
use pg_enn::engine::{DeviceChoice, Precision, Runtime, Scorer};
use pg_enn::metrics::Report;
use pg_enn::model::options::TrainingDefaults;
use pg_enn::model::{Checkpoint, Tensors};
use pg_enn::opinion::{Fingerprint, Origin};
use pg_enn::support::watch::{Progress, Unwatched, Watch};
use pg_enn::train::{self, Corpus, Options, Trained};
use pg_enn::{Error, Result};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

pub const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn minilm() -> Backbone {
    match std::env::var_os("ENN_BACKBONE") {
        Some(folder) => Backbone::from_folder(folder.as_ref()),
        None => Backbone::from_hub(MINILM, &Unwatched),
    }
    .unwrap()
}

/// A random encoder of 20 units that knows a few words.
pub fn tiny(family: &str) -> Backbone {
    Backbone::from_folder(&in_project("tests/model/fixtures").join(family)).unwrap()
}

/// MiniLM's weights, read as another number of heads.
pub fn minilm_with_heads(heads: usize) -> Backbone {
    let mut backbone = minilm();
    backbone.config.heads = heads;
    backbone
}

pub fn gpu() -> Runtime {
    Runtime::new(2, DeviceChoice::Cuda(0), Precision::Int8)
}

pub fn encoder(backbone: &Backbone) -> Encoder {
    encoder_on(&Device::Cpu, backbone)
}

pub fn encoder_on(device: &Device, backbone: &Backbone) -> Encoder {
    let tensors = Tensors::parse("weights", &backbone.weights, device).unwrap();
    Encoder::from_tensors(backbone.config, &tensors).unwrap()
}

pub fn runtime(threads: usize, precision: Precision) -> Runtime {
    Runtime::new(threads, DeviceChoice::Cpu, precision)
}

pub fn origin(checkpoint: &Checkpoint) -> Origin {
    let fingerprint = Fingerprint::of(checkpoint.manifest.to_json().as_bytes());
    Origin::new("test".into(), 1, fingerprint).unwrap()
}

pub fn open(checkpoint: &Checkpoint, runtime: &Runtime) -> Scorer {
    let manifest = checkpoint.manifest.clone();
    Scorer::open(manifest, origin(checkpoint), checkpoint, None, runtime, &Unwatched).unwrap()
}

pub fn random(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// Five of `filler`, with two of `telling` among them.
fn sentence(random: &mut ChaCha8Rng, filler: &[&str], telling: &[&str]) -> String {
    let mut words: Vec<&str> = (0..5).map(|_| *filler.choose(random).unwrap()).collect();
    for _ in 0..2 {
        words.insert(random.random_range(0..5), telling.choose(random).unwrap());
    }
    words.join(" ")
}

/// Texts and labels of a task that the tiny encoders can learn.
pub fn reviews(count: usize, positive_share: f64, seed: u64) -> Vec<(String, &'static str)> {
    let random = &mut random(seed);
    let review = |_| {
        let (words, label) = match random.random_bool(positive_share) {
            true => (["good", "fine", "great"], "positive"),
            false => (["bad", "awful", "poor"], "negative"),
        };
        (sentence(random, &["the", "room", "was", "very"], &words), label)
    };
    (0..count).map(review).collect()
}

pub fn foreign(count: usize, seed: u64) -> Vec<String> {
    let random = &mut random(seed);
    (0..count).map(|_| sentence(random, &["moon", "tax", "ore", "the"], &["moon", "ore"])).collect()
}

pub fn corpus(rows: &[(String, &str)], outliers: &[String]) -> Corpus {
    let mut corpus = Corpus::new(&std::env::temp_dir()).unwrap();
    rows.iter().for_each(|(text, label)| corpus.add_labeled(text, label, None).unwrap());
    outliers.iter().for_each(|text| corpus.add_outlier(text).unwrap());
    corpus
}

/// `given`, with what suits the tiny encoders for the rest.
pub fn options(given: Value) -> Options {
    let mut all = json!({"max_tokens": 16, "epochs": 6, "learning_rate": 0.01});
    all.as_object_mut().unwrap().extend(given.as_object().unwrap().clone());
    Options::parse(&all, TrainingDefaults::FINE_TUNING).unwrap()
}

pub fn train_tiny(
    corpus: Corpus,
    given: Value,
    threads: usize,
    watch: &dyn Watch,
) -> Result<Trained> {
    train::train(
        corpus,
        Box::new(tiny("bert")),
        &options(given),
        &runtime(threads, Precision::Int8),
        watch,
    )
}

/// With default options but those `given`. The figures are of the validation rows.
pub fn train_from_scratch(corpus: Corpus, backbone: &str, given: Value) -> Report {
    let start = pg_enn::arch::from_scratch(backbone).unwrap();
    let options = Options::parse(&given, start.defaults()).unwrap();
    train::train(corpus, start, &options, &runtime(1, Precision::Int8), &Unwatched).unwrap().metrics
}

pub fn tiny_model(given: Value) -> Checkpoint {
    let corpus = corpus(&reviews(400, 0.5, 1), &foreign(200, 1));
    train_tiny(corpus, given, 1, &Unwatched).unwrap().checkpoint
}

/// Records what it is told, and cancels once there are `cancel_after` reports of progress.
#[derive(Default)]
pub struct Recorder {
    pub cancel_after: Option<usize>,
    pub progress: RefCell<Vec<Progress>>,
    pub notices: RefCell<String>,
}

impl Recorder {
    pub fn cancelling_after(reports: usize) -> Self {
        Self { cancel_after: Some(reports), ..Self::default() }
    }
}

impl Watch for Recorder {
    fn check(&self) -> Result<()> {
        match self.cancel_after {
            Some(reports) if self.progress.borrow().len() >= reports => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    fn progress(&self, progress: &Progress) {
        self.progress.borrow_mut().push(*progress);
    }

    fn notice(&self, message: &str) {
        self.notices.borrow_mut().push_str(message);
    }
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let Err(error) = outcome else { panic!("no error, where {words:?} was expected") };
    let message = format!("{error} {}", error.hint().unwrap_or_default());
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}

pub fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a).sqrt() * dot(b, b).sqrt())
}
