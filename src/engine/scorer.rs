//! One model, loaded and ready to give opinions.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::backend::{Backend, Input};
use super::cache::{Cache, Packed};
use super::cpu::PackedEncoder;
use super::readout::{Pass, Readout};
use super::sections::{Reader, Writer};
use super::{Runtime, Stop};
use crate::model::{
    self, Batch, Body, Config, Density, Dropout, Manifest, NetworkFiles, Part, Signals, States,
    Store, Tokenizer, Vocabulary,
};
use crate::opinion::{Opinion, Origin};
use crate::watch::Watch;
use crate::{Result, os};

/// While this many texts are encoded, the next are tokenized.
const TEXTS_PER_STAGE: usize = 512;

pub struct Scorer {
    origin: Origin,
    /// Work holds its own reference, so a process that exits mid-batch unmaps nothing under it.
    model: Arc<Loaded>,
}

struct Loaded {
    manifest: Manifest,
    tokenizer: Tokenizer,
    /// The configuration, the tokenizer, the readout, and any weights that the backend packs.
    packed: Packed,
    backend: Backend,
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
        let (packed, body) = if Backend::is_packed(manifest.architecture, runtime) {
            let pack = || {
                let (mut sections, body) = load()?;
                if let Body::BagOfWords(words) = &body {
                    sections.push_tensor(words)?;
                } else if let Body::Transformer(encoder) = &body {
                    let sample = sample(&read_tokenizer(sections.bytes(), &manifest)?.1)?;
                    runtime.run(watch, |stop| {
                        PackedEncoder::write(encoder, &sample, &mut sections, stop)
                    })?;
                }
                Ok(sections)
            };
            match cache {
                Some(cache) => (cache.open_or_build(origin.fingerprint(), watch, pack)?, None),
                None => (Packed::Private(pack()?.finish()?), None),
            }
        } else {
            let (sections, body) = load()?;
            (Packed::Private(sections.finish()?), Some(body))
        };
        let (config, tokenizer) = read_tokenizer(packed.sections(), &manifest)?;
        let backend = match (body, config) {
            (Some(body), _) => runtime.run(watch, |_| Backend::new(body, runtime))?,
            (None, Some(config)) => Backend::Int8(config, Mutex::default()),
            (None, None) => Backend::BagOfWords { classes: manifest.labels.len() },
        };
        Ok(Self { origin, model: Arc::new(Loaded { manifest, tokenizer, packed, backend }) })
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

    /// Whether it can go on scoring, as it can after its cache file was only removed.
    #[cfg(feature = "pg")]
    pub(crate) fn is_usable(&self) -> bool {
        self.model.packed.is_readable()
    }

    /// About how much memory it takes that other processes do not share.
    #[cfg(feature = "pg")]
    pub(crate) fn private_bytes(&self) -> usize {
        /// A parsed tokenizer is about this many times the size of its file.
        const TOKENIZER_GROWTH: usize = 25;
        let bytes = |part| self.manifest().files.get(&part).map_or(0, |file| file.bytes as usize);
        let is_shared = matches!(self.model.packed, Packed::Shared { .. });
        TOKENIZER_GROWTH * bytes(Part::Tokenizer)
            + if is_shared { 0 } else { bytes(Part::Backbone) }
    }

    pub fn opinions(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Opinion>> {
        let manifest = self.manifest();
        self.map(texts, runtime, watch, |passes, readout| {
            let dirichlet = manifest.dirichlet(readout.signals(passes).as_ref())?;
            let label = manifest.labels[dirichlet.winner()].clone();
            let ood = manifest.is_ood(&dirichlet);
            Ok(Opinion::new(dirichlet, label, ood, Some(self.origin.clone()))?
                .with_basis(manifest.basis()))
        })
    }

    /// `None` for a blank text.
    pub fn signals(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<Signals>>> {
        self.map(texts, runtime, watch, |passes, readout| Ok(readout.signals(passes)))
    }

    /// `None` for a blank text.
    pub fn states(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<States>>> {
        self.map(texts, runtime, watch, |passes, _| {
            Ok(passes.first().map(|pass| pass.states.clone()))
        })
    }

    fn map<T: Send>(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
        finish: impl Fn(&[Pass], &Readout) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let model = Arc::clone(&self.model);
        let mut results = Vec::with_capacity(texts.len());
        for texts in texts.chunks(runtime.texts_at_once()) {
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
        finish: &(impl Fn(&[Pass], &Readout) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let mut reader = Reader(self.packed.sections());
        let _already_parsed = [reader.take::<u8>(), reader.take()];
        let readout = Readout::read(self.manifest.pooling, &mut reader);
        let tokenize = |texts: &[String]| -> Result<Vec<_>> {
            let encode = |text: &String| stop.check().and_then(|()| self.tokenizer.encode(text));
            texts.par_iter().map(encode).collect()
        };
        let mut stages = texts.chunks(TEXTS_PER_STAGE);
        let (mut tokens, mut results) = (tokenize(stages.next().unwrap_or_default())?, Vec::new());
        while !tokens.is_empty() {
            let encode = || self.encode(&tokens, Reader(reader.0), stop);
            let (passes, next) = match stages.next() {
                Some(texts) => rayon::join(encode, || tokenize(texts)),
                None => (encode(), Ok(Vec::new())),
            };
            results.extend(
                passes?
                    .par_iter()
                    .map(|passes| finish(passes, &readout))
                    .collect::<Result<Vec<_>>>()?,
            );
            tokens = next?;
        }
        Ok(results)
    }

    /// For each text one pass, or several with dropout on, or none if it is blank.
    fn encode(
        &self,
        texts: &[Option<Vec<u32>>],
        packed: Reader,
        stop: &Stop,
    ) -> Result<Vec<Vec<Pass>>> {
        let rate = self.manifest.mc_dropout;
        let (mut owners, mut inputs) = (Vec::new(), Vec::<Input>::new());
        for (text, ids) in
            texts.iter().enumerate().filter_map(|(i, ids)| Some((i, ids.as_deref()?)))
        {
            match rate {
                Some(_) => inputs.extend(Dropout::passes(ids).map(|seed| (ids, Some(seed)))),
                None => inputs.push((ids, None)),
            }
            owners.resize(inputs.len(), text);
        }
        let mut passes: Vec<Vec<Pass>> = texts.iter().map(|_| Vec::new()).collect();
        for ((states, (_, seed)), text) in
            self.backend.encode(&inputs, packed, stop)?.into_iter().zip(inputs).zip(owners)
        {
            passes[text].push(Pass {
                states,
                dropout: seed.zip(rate).map(|(seed, rate)| Dropout { seed, rate }),
            });
        }
        Ok(passes)
    }
}

/// With the configuration, which only a transformer has.
fn read_tokenizer(sections: &[u8], manifest: &Manifest) -> Result<(Option<Config>, Tokenizer)> {
    let (mut reader, max_tokens) = (Reader(sections), manifest.max_tokens);
    let (config, tokenizer) = (reader.take(), reader.take());
    if !manifest.architecture.is_transformer() {
        return Ok((
            None,
            Tokenizer::Words { vocabulary: Vocabulary::parse(tokenizer)?, max_tokens },
        ));
    }
    let config = Config::parse(config)?;
    Ok((Some(config), Tokenizer::new(tokenizer, &config, max_tokens)?))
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

/// The sections that every backend needs, and the weights.
fn load(
    manifest: &Manifest,
    store: &dyn Store,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<(Writer, Body)> {
    manifest.require_memory("load the model")?;
    let mut sections = Writer::default();
    let config = manifest.architecture.is_transformer().then(|| manifest.read(Part::Config, store));
    sections.push(&config.transpose()?.unwrap_or_default());
    sections.push(&manifest.read(Part::Tokenizer, store)?);
    let files = NetworkFiles::read(manifest, store)?;
    let density = (manifest.files.contains_key(&Part::Density))
        .then(|| manifest.read(Part::Density, store))
        .transpose()?;
    runtime.run(watch, |_| {
        let network =
            files.parse(manifest, Backend::first_device(manifest.architecture, runtime))?;
        let hidden = network.body.width();
        let density = density.map(|bytes| Density::parse(&bytes, hidden)).transpose()?;
        Readout::write(&network.head, density.as_ref(), &mut sections)?;
        Ok((sections, network.body))
    })
}
