//! One model, loaded and ready to give opinions.

use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::cache::{Cache, Packed};
use super::cpu::{Kernel, PackedEncoder, Workspace};
use super::readout::Readout;
use super::sections::{Reader, Writer};
use super::{Precision, Runtime, Stop};
use crate::model::{
    self, Batch, Config, Density, Encoder, Manifest, NetworkFiles, Part, Signals, States, Store,
    Tokenizer,
};
use crate::opinion::{Opinion, Origin};
use crate::watch::Watch;
use crate::{Result, os};

/// Texts handed to the threads at once, which bounds the memory for their tokens and states.
const TEXTS_AT_ONCE: usize = 256;
const CPU_TOKENS_PER_THREAD: usize = 128;
const GPU_TOKENS: usize = 16_384;

pub struct Scorer {
    origin: Origin,
    /// Work holds its own reference, so a process that exits mid-batch unmaps nothing under it.
    model: Arc<Loaded>,
}

struct Loaded {
    manifest: Manifest,
    config: Config,
    tokenizer: Tokenizer,
    /// The configuration, the tokenizer, the readout, and for int8 the encoder.
    packed: Packed,
    backend: Backend,
}

enum Backend {
    Int8(Mutex<Workspace>),
    Candle(Encoder),
}

impl Scorer {
    /// With a `cache` that already holds the model, nothing is read from `store`.
    pub fn open(
        manifest: Manifest,
        origin: Origin,
        store: &dyn Store,
        cache: Option<&Cache>,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let _release = os::ReleaseMemory;
        let load = || load(&manifest, store, runtime, watch);
        let (packed, backend) = match runtime.precision() {
            Precision::F32 => {
                let (sections, encoder) = load()?;
                (Packed::Private(sections.finish()?), Backend::Candle(encoder))
            }
            Precision::Int8 => {
                let pack = || {
                    let (mut sections, encoder) = load()?;
                    let sample = sample(&read_tokenizer(sections.bytes(), &manifest)?.1)?;
                    runtime.run(watch, |stop| {
                        PackedEncoder::write(&encoder, &sample, &mut sections, stop)
                    })?;
                    Ok(sections)
                };
                let packed = match cache {
                    Some(cache) => cache.open_or_build(origin.fingerprint(), watch, pack)?,
                    None => Packed::Private(pack()?.finish()?),
                };
                (packed, Backend::Int8(Mutex::default()))
            }
        };
        let (config, tokenizer) = read_tokenizer(packed.sections(), &manifest)?;
        Ok(Self {
            origin,
            model: Arc::new(Loaded { manifest, config, tokenizer, packed, backend }),
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.model.manifest
    }

    pub(super) fn tokenizer(&self) -> &Tokenizer {
        &self.model.tokenizer
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// False once the cache file was changed or removed. The model must then be opened again.
    pub fn is_intact(&self) -> bool {
        self.model.packed.is_intact()
    }

    pub fn opinions(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Opinion>> {
        let manifest = self.manifest();
        self.map(texts, runtime, watch, |states, readout| {
            let dirichlet = manifest.dirichlet(states.map(|s| readout.signals(&s)).as_ref())?;
            let label = manifest.labels[dirichlet.winner()].clone();
            let ood = manifest.is_ood(&dirichlet);
            Opinion::new(dirichlet, label, ood, Some(self.origin.clone()))
        })
    }

    /// `None` for a blank text.
    pub fn signals(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<Signals>>> {
        self.map(texts, runtime, watch, |states, readout| Ok(states.map(|s| readout.signals(&s))))
    }

    /// `None` for a blank text.
    pub fn states(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<States>>> {
        self.map(texts, runtime, watch, |states, _| Ok(states))
    }

    fn map<T: Send>(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
        finish: impl Fn(Option<States>, &Readout) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let model = Arc::clone(&self.model);
        let mut results = Vec::with_capacity(texts.len());
        for texts in texts.chunks(TEXTS_AT_ONCE) {
            // Copied, because a server that is shutting down frees its own memory without waiting.
            let texts: Vec<String> = texts.iter().map(|text| model::cut(text).to_owned()).collect();
            results.extend(runtime.run(watch, |stop| model.map(&texts, stop, &finish))?);
        }
        Ok(results)
    }
}

impl Loaded {
    fn map<T: Send>(
        &self,
        texts: &[String],
        stop: &Stop,
        finish: &(impl Fn(Option<States>, &Readout) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let mut reader = Reader(self.packed.sections());
        let _already_parsed = [reader.take::<u8>(), reader.take()];
        let readout = Readout::read(self.manifest.pooling, &mut reader);

        let tokens: Vec<_> =
            texts.par_iter().map(|text| self.tokenizer.encode(text)).collect::<Result<_>>()?;
        let readable: Vec<&[u32]> = tokens.iter().flatten().map(Vec::as_slice).collect();
        let mut states = self.encode(&readable, reader, stop)?.into_iter();
        let states: Vec<_> =
            tokens.iter().map(|ids| ids.as_ref().and_then(|_| states.next())).collect();
        states.into_par_iter().map(|states| finish(states, &readout)).collect()
    }

    fn encode(&self, texts: &[&[u32]], mut reader: Reader, stop: &Stop) -> Result<Vec<States>> {
        let in_batches = |budget, encode: &mut dyn FnMut(&Batch) -> Result<Vec<States>>| {
            let mut states = Vec::with_capacity(texts.len());
            for run in Batch::runs(texts.iter().map(|ids| ids.len()), budget) {
                states.extend(encode(&texts[run].iter().collect())?);
            }
            Ok(states)
        };
        match &self.backend {
            Backend::Int8(workspace) => {
                let encoder = PackedEncoder::read(self.config, &mut reader);
                let workspace = &mut workspace.lock().unwrap_or_else(PoisonError::into_inner);
                let budget = CPU_TOKENS_PER_THREAD * rayon::current_num_threads();
                in_batches(budget, &mut |batch| {
                    encoder.states(Kernel::best(), batch, workspace, stop)
                })
            }
            Backend::Candle(encoder) => {
                // Alone, a text's f32 result cannot depend on its neighbours.
                let budget =
                    if encoder.embeddings.words.device().is_cpu() { 0 } else { GPU_TOKENS };
                in_batches(budget, &mut |batch| encoder.states(batch, || stop.check()))
            }
        }
    }
}

fn read_tokenizer(sections: &[u8], manifest: &Manifest) -> Result<(Config, Tokenizer)> {
    let mut reader = Reader(sections);
    let config = Config::parse(reader.take())?;
    Ok((config, Tokenizer::new(reader.take(), &config, manifest.max_tokens)?))
}

/// Ordinary text, for packing. Which inputs are large hardly depends on what it says.
fn sample(tokenizer: &Tokenizer) -> Result<Batch> {
    const TEXTS: [&str; 5] = [
        "We waited forty minutes for a table, and when the food came it was cold. Never again!",
        "What a lovely surprise: friendly people, a fair price, and everything works as promised.",
        "How many rivers cross the border, and which of them is the longest?",
        "The committee said on Tuesday that exports fell by 4.2% in the third quarter of 2019.",
        "please reset my password, i can't log in since the last update",
    ];
    TEXTS.iter().filter_map(|text| tokenizer.encode(text).transpose()).collect()
}

/// The sections that every backend needs, and the encoder on the runtime's device.
fn load(
    manifest: &Manifest,
    store: &dyn Store,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<(Writer, Encoder)> {
    let mut sections = Writer::default();
    sections.push(&manifest.read(Part::Config, store)?);
    sections.push(&manifest.read(Part::Tokenizer, store)?);
    let files = NetworkFiles::read(manifest, store)?;
    let density = (manifest.files.contains_key(&Part::Density))
        .then(|| manifest.read(Part::Density, store))
        .transpose()?;
    runtime.run(watch, |_| {
        let network = files.parse(manifest, runtime.device())?;
        let hidden = network.encoder.config.hidden;
        let density = density.map(|bytes| Density::parse(&bytes, hidden)).transpose()?;
        Readout::write(&network.head, density.as_ref(), &mut sections)?;
        Ok((sections, network.encoder))
    })
}
