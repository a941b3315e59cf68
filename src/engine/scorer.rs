//! One model, loaded and ready to give opinions.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;

use super::Runtime;
use super::cache::Cache;
use super::loaded::Loaded;
use crate::Result;
use crate::arch::{self, Architecture};
use crate::model::{self, Manifest, Reading, Signals, States, Store};
use crate::opinion::{Opinion, Origin};
use crate::support::watch::{Stop, Watch};

pub struct Scorer {
    origin: Origin,
    manifest: Manifest,
    /// Work holds its own reference, so a process that exits mid-batch unmaps nothing under it.
    model: Arc<Loaded>,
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
        let cache = cache.map(|cache| (cache, manifest.reader()));
        let model = Loaded::open(architecture, manifest.clone(), store, cache, runtime, watch)?;
        Ok(Self { origin, manifest, model: Arc::new(model) })
    }

    /// Gives the scorer of another model without loading anything, if that has the same reader.
    pub fn for_task(&self, manifest: Manifest, origin: Origin) -> Option<Self> {
        let is_alike = manifest.reader() == self.manifest.reader();
        is_alike.then(|| Self { origin, manifest, model: Arc::clone(&self.model) })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn loaded(&self) -> &Loaded {
        &self.model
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
        use super::cache::Packed;
        use crate::model::ModelFile;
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
        let readings = self.readings(texts, runtime, watch)?;
        readings.iter().map(|reading| self.manifest.opinion_of(reading, &self.origin)).collect()
    }

    /// Reads the texts, for this task and for any other of the same reader.
    pub fn readings(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Reading>> {
        self.map(texts, runtime, watch, Loaded::readings)
    }

    /// Gives each text's logits and its distance from the training rows, or `None` if it is blank.
    pub fn signals(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<Signals>>> {
        let readings = self.readings(texts, runtime, watch)?;
        Ok(readings.iter().map(|reading| self.manifest.signals(reading)).collect())
    }

    /// Gives the network's pooled output for each text, or `None` if it is blank.
    pub fn states(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Vec<Option<States>>> {
        self.map(texts, runtime, watch, Loaded::states)
    }

    pub(super) fn map<T: Send>(
        &self,
        texts: &[&str],
        runtime: &Runtime,
        watch: &dyn Watch,
        work: impl Fn(&Loaded, &[&str], &Stop) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let model = Arc::clone(&self.model);
        let mut results = Vec::with_capacity(texts.len());
        for texts in texts.chunks(runtime.texts_at_once()) {
            // Copied, because a server that is shutting down frees its own memory without waiting.
            let texts: Vec<String> = texts.iter().map(|text| model::cut(text).to_owned()).collect();
            results.extend(runtime.run(watch, |stop| {
                let clean =
                    |text| if model.manifest.clean { model::clean(text) } else { text.into() };
                let cleaned: Vec<Cow<str>> =
                    texts.par_iter().map(String::as_str).map(clean).collect();
                work(&model, &Vec::from_iter(cleaned.iter().map(|text| &**text)), stop)
            })?);
        }
        Ok(results)
    }
}
