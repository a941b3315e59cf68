//! One model, loaded and ready to give opinions.

use std::sync::Arc;

use rayon::prelude::*;

use super::Runtime;
use super::cache::{Cache, Packed};
use super::readout::{EncodedText, Readout};
use crate::arch::{self, Architecture, Description, Input, ScoringForm, WeightFiles};
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::{self, Density, Dropout, Manifest, ModelFile, Signals, States, Store, Tokenize};
use crate::opinion::{Opinion, Origin};
use crate::watch::{Stop, Watch};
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
    tokenizer: Box<dyn Tokenize>,
    /// The configuration, the tokenizer, the readout, and any weights that the architecture packs.
    packed: Packed,
    form: Box<dyn ScoringForm>,
}

impl Scorer {
    /// Loads a model. If `cache` already holds it, nothing is read from `store`.
    pub fn open(
        manifest: Manifest,
        origin: Origin,
        store: &dyn Store,
        cache: Option<&Cache>,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let architecture = arch::named(manifest.architecture)?;
        Self::open_as(architecture, manifest, origin, store, cache, runtime, watch)
    }

    /// Does what [`Self::open`] does, for an architecture that the caller supplies.
    pub fn open_as(
        architecture: &dyn Architecture,
        manifest: Manifest,
        origin: Origin,
        store: &dyn Store,
        cache: Option<&Cache>,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let _release = os::ReleaseMemory;
        let load = || load(architecture, &manifest, store, runtime, watch);
        let (packed, form) = if let Some(packing) = architecture.packing(runtime.as_ref()) {
            let pack = || {
                let (model, files, mut sections) = load()?;
                runtime.run(watch, |stop| packing.pack(&model, files, &mut sections, stop))?;
                Ok(sections)
            };
            let packed = match cache {
                Some(cache) => cache.open_or_build(origin.fingerprint(), watch, pack)?,
                None => Packed::Private(pack()?.finish()?),
            };
            let form = packing.open(&describe(&manifest, &mut SectionReader(packed.sections())))?;
            (packed, form)
        } else {
            let (model, files, sections) = load()?;
            let form = runtime
                .run(watch, |_| architecture.scoring_form(&model, files, runtime.as_ref()))?;
            (Packed::Private(sections.finish()?), form)
        };
        let tokenizer =
            architecture.tokenizer(&describe(&manifest, &mut SectionReader(packed.sections())))?;
        Ok(Self { origin, model: Arc::new(Loaded { manifest, tokenizer, packed, form }) })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.model.manifest
    }

    pub(super) fn tokenizer(&self) -> &dyn Tokenize {
        &*self.model.tokenizer
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// This is false once the cache file has been changed or removed. The model must then be opened
    /// again.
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
        let bytes = |kind| self.manifest().files.get(&kind).map_or(0, |file| file.bytes as usize);
        let is_shared = matches!(self.model.packed, Packed::Shared { .. });
        TOKENIZER_GROWTH * bytes(ModelFile::Tokenizer)
            + if is_shared { 0 } else { bytes(ModelFile::Backbone) }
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

    /// Gives each text's logits and its distance from the training rows, or `None` if it is blank.
    pub fn signals(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<Signals>>> {
        self.map(texts, runtime, watch, |passes, readout| Ok(readout.signals(passes)))
    }

    /// Gives the network's pooled output for each text, or `None` if it is blank.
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
        finish: impl Fn(&[EncodedText], &Readout) -> Result<T> + Sync,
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
        finish: &(impl Fn(&[EncodedText], &Readout) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let mut reader = SectionReader(self.packed.sections());
        describe(&self.manifest, &mut reader);
        let readout = Readout::read(self.manifest.pooling, &mut reader);
        let tokenize = |texts: &[String]| -> Result<Vec<_>> {
            let encode = |text: &String| stop.check().and_then(|()| self.tokenizer.encode(text));
            texts.par_iter().map(encode).collect()
        };
        let mut stages = texts.chunks(TEXTS_PER_STAGE);
        let (mut tokens, mut results) = (tokenize(stages.next().unwrap_or_default())?, Vec::new());
        while !tokens.is_empty() {
            let encode = || self.encode(&tokens, SectionReader(reader.0), stop);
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

    /// Runs the network. A text gets one pass, or several with Monte Carlo dropout, or none if it
    /// is blank.
    fn encode(
        &self,
        texts: &[Option<Vec<u32>>],
        packed: SectionReader,
        stop: &Stop,
    ) -> Result<Vec<Vec<EncodedText>>> {
        let rate = self.manifest.mc_dropout;
        let (mut owners, mut inputs) = (Vec::new(), Vec::<Input>::new());
        for (text, ids) in
            texts.iter().enumerate().filter_map(|(i, ids)| Some((i, ids.as_deref()?)))
        {
            match rate {
                Some(_) => inputs.extend(
                    Dropout::passes(ids).map(|seed| Input { ids, dropout_seed: Some(seed) }),
                ),
                None => inputs.push(Input { ids, dropout_seed: None }),
            }
            owners.resize(inputs.len(), text);
        }
        let mut passes: Vec<Vec<EncodedText>> = texts.iter().map(|_| Vec::new()).collect();
        for ((states, input), text) in
            self.form.states(&inputs, packed, stop)?.into_iter().zip(inputs).zip(owners)
        {
            passes[text].push(EncodedText {
                states,
                dropout: input.dropout_seed.zip(rate).map(|(seed, rate)| Dropout { seed, rate }),
            });
        }
        Ok(passes)
    }
}

/// Reads the first two sections, which [`load`] wrote.
fn describe<'a>(manifest: &'a Manifest, sections: &mut SectionReader<'a>) -> Description<'a> {
    Description { manifest, config: sections.take().into(), tokenizer: sections.take().into() }
}

/// Reads a model's files, and writes the sections that every model has: its description and its readout.
fn load<'a>(
    architecture: &dyn Architecture,
    manifest: &'a Manifest,
    store: &dyn Store,
    runtime: &Runtime,
    watch: &dyn Watch,
) -> Result<(Description<'a>, WeightFiles, SectionWriter)> {
    manifest.require_memory("load the model")?;
    let (model, files) = (Description::read(manifest, store)?, WeightFiles::read(manifest, store)?);
    let density = manifest.read_optional(ModelFile::Density, store)?;
    let mut sections = SectionWriter::default();
    sections.push(&model.config);
    sections.push(&model.tokenizer);
    runtime.run(watch, |_| {
        let hidden_size = architecture.hidden_size(&model)?;
        let density = density.map(|bytes| Density::parse(&bytes, hidden_size)).transpose()?;
        Readout::write(&files.head(manifest, hidden_size)?, density.as_ref(), &mut sections)
    })?;
    Ok((model, files, sections))
}
