//! A reader in memory, and what the pool's threads do with it.

use rayon::prelude::*;

use super::cache::{Cache, Packed};
use super::pipeline::in_two_stages;
use super::readout::{EncodedText, Readout};
use super::token_vectors::TokenVectors;
use super::{ReleaseGpuMemory, Runtime};
use crate::arch::{
    Architecture, Description, FirstReader, Hardware, Input, ScoringForm, WeightFiles,
};
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::{
    Density, Dropout, Manifest, ModelFile, Neighbours, Reading, Signals, States, Store, Tokenize,
};
use crate::opinion::Fingerprint;
use crate::support::error::quoted;
use crate::support::os;
use crate::support::watch::{Stop, Watch};
use crate::{Error, Result};

/// While this many texts are encoded, the next are tokenized.
const TEXTS_PER_STAGE: usize = 512;
/// While a cascade's encoder takes its share of this many texts, the reader reads the next.
const TEXTS_PER_READING: usize = 1024;

pub(super) struct Loaded {
    /// The manifest of the model that was opened first. Only its reader's part is used.
    pub manifest: Manifest,
    pub tokenizer: Box<dyn Tokenize>,
    /// The model's description, and then its [`Sections`].
    pub packed: Packed,
    form: Box<dyn ScoringForm>,
    /// Whether a word can matter wherever it stands in a text.
    pub reads_whole_text: bool,
}

pub(super) struct Sections<'a> {
    pub readout: Readout<'a>,
    pub first_reader: Option<FirstReader<&'a [f32]>>,
    pub token_vectors: Option<TokenVectors<'a>>,
    /// Any weights that the architecture has packed.
    pub weights: SectionReader<'a>,
}

impl Loaded {
    pub fn open(
        architecture: &dyn Architecture,
        manifest: Manifest,
        store: &dyn Store,
        cache: Option<(&Cache, Fingerprint)>,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let hardware =
            if architecture.uses_gpu() { runtime.hardware(watch)? } else { runtime.cpu() };
        let open =
            |on| Self::open_on(architecture, manifest.clone(), store, cache, (runtime, on), watch);
        match open(hardware) {
            Err(error)
                if hardware.device.is_cuda()
                    && runtime.may_fall_back()
                    && error.is_lack_of_room() =>
            {
                drop(ReleaseGpuMemory);
                open(runtime.cpu())
            }
            opened => opened,
        }
    }

    fn open_on(
        architecture: &dyn Architecture,
        manifest: Manifest,
        store: &dyn Store,
        cache: Option<(&Cache, Fingerprint)>,
        (runtime, hardware): (&Runtime, &Hardware),
        watch: &dyn Watch,
    ) -> Result<Self> {
        let _release = os::ReleaseMemory;
        let load = || load(architecture, &manifest, store, runtime, watch);
        let (packed, form) = if let Some(packing) = architecture.packing(hardware) {
            let pack = || {
                let (model, files, mut sections) = load()?;
                runtime.run(watch, |stop| packing.pack(&model, files, &mut sections, stop))?;
                Ok(sections)
            };
            let packed = match cache {
                Some((cache, fingerprint)) => cache.open_or_build(fingerprint, watch, pack)?,
                None => Packed::Private(pack()?.finish()?),
            };
            let form = packing.open(&describe(&manifest, &mut SectionReader(packed.sections())))?;
            (packed, form)
        } else {
            let (model, files, sections) = load()?;
            let form =
                runtime.run(watch, |_| architecture.scoring_form(&model, files, hardware))?;
            (Packed::Private(sections.finish()?), form)
        };
        let tokenizer =
            architecture.tokenizer(&describe(&manifest, &mut SectionReader(packed.sections())))?;
        let reads_whole_text = architecture.reads_whole_text()
            || manifest.cascade.is_some()
            || !manifest.truncation.is_end();
        Ok(Self { manifest, tokenizer, packed, form, reads_whole_text })
    }

    /// Finds its way to the sections that follow the description.
    pub fn sections(&self) -> Sections<'_> {
        let mut weights = SectionReader(self.packed.sections());
        describe(&self.manifest, &mut weights);
        let readout = Readout::read(self.manifest.pooling, &mut weights);
        let first_reader = (self.manifest.files.contains_key(&ModelFile::Reader))
            .then(|| FirstReader::packed(&mut weights, self.manifest.outputs()));
        let token_vectors = self.manifest.themes.as_ref().map(|_| TokenVectors::read(&mut weights));
        Sections { readout, first_reader, token_vectors, weights }
    }

    pub fn states(&self, texts: &[&str], stop: &Stop) -> Result<Vec<Option<States>>> {
        self.map(texts, None, self.sections().weights, stop, |passes| {
            passes.first().map(|it| it.states.clone())
        })
    }

    pub fn readings(&self, texts: &[&str], stop: &Stop) -> Result<Vec<Reading>> {
        Ok(self.signals(texts, stop)?.into_iter().map(Reading).collect())
    }

    fn signals(&self, texts: &[&str], stop: &Stop) -> Result<Vec<Option<Signals>>> {
        let by_network = |texts: &[&str]| self.signals_of_network(texts, None, stop);
        let cascade = self.manifest.cascade.as_deref().zip(self.sections().first_reader);
        let Some((cascade, reader)) = cascade else { return by_network(texts) };

        let read = |text: &&str| {
            let signals = stop.check().map(|()| reader.signals(text))?;
            Ok((cascade.passes_on(signals.as_ref()), signals))
        };
        let read_all = |texts: &[&str]| texts.par_iter().map(read).collect::<Result<Vec<_>>>();
        in_two_stages(texts, TEXTS_PER_READING, read_all, |texts, first| {
            let passed: Vec<&str> =
                texts.iter().zip(&first).filter(|it| it.1.0).map(|it| *it.0).collect();
            let mut second = by_network(&passed)?.into_iter();
            let join = |(is_passed, signals): (bool, _)| {
                cascade.join(signals, if is_passed { second.next().flatten() } else { None })
            };
            Ok(first.into_iter().map(join).collect())
        })
    }

    /// Reads each of `texts` together with `second`.
    pub fn signals_of_pairs(
        &self,
        texts: &[&str],
        second: &str,
        stop: &Stop,
    ) -> Result<Vec<Option<Signals>>> {
        self.signals_of_network(texts, Some(second), stop)
    }

    fn signals_of_network(
        &self,
        texts: &[&str],
        second: Option<&str>,
        stop: &Stop,
    ) -> Result<Vec<Option<Signals>>> {
        let Sections { readout, weights, .. } = self.sections();
        self.map(texts, second, weights, stop, |passes| readout.signals(passes))
    }

    /// Runs the network over `texts`, each with any `second` text, and `finish` over the passes of each.
    pub fn map<T: Send>(
        &self,
        texts: &[&str],
        second: Option<&str>,
        weights: SectionReader,
        stop: &Stop,
        finish: impl Fn(&[EncodedText]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let tokenize = |texts: &[&str]| -> Result<Vec<_>> {
            let encode = |text: &&str| {
                stop.check()?;
                match second {
                    Some(second) => self.tokenizer.encode_pair(text, second),
                    None => Ok(self.tokenizer.encode(text)?.map(|ids| (ids, 0))),
                }
            };
            texts.par_iter().map(encode).collect()
        };
        in_two_stages(texts, TEXTS_PER_STAGE, tokenize, |texts, tokens| {
            let passes = self.encode(texts, &tokens, SectionReader(weights.0), stop)?;
            Ok(passes.par_iter().map(|passes| finish(passes)).collect())
        })
    }

    /// Runs the network. A text gets one pass, or several with Monte Carlo dropout, or none if it
    /// is blank.
    fn encode(
        &self,
        texts: &[&str],
        tokens: &[Option<(Vec<u32>, usize)>],
        packed: SectionReader,
        stop: &Stop,
    ) -> Result<Vec<Vec<EncodedText>>> {
        let rate = self.manifest.mc_dropout;
        let (mut owners, mut inputs) = (Vec::new(), Vec::<Input>::new());
        for (text, tokens) in tokens.iter().enumerate() {
            let Some((ids, second_text_tokens)) = tokens else { continue };
            let input =
                |dropout_seed| Input { ids, second_text_tokens: *second_text_tokens, dropout_seed };
            match rate {
                Some(_) => inputs.extend(Dropout::passes(ids).map(Some).map(input)),
                None => inputs.push(input(None)),
            }
            owners.resize(inputs.len(), text);
        }
        let mut passes: Vec<Vec<EncodedText>> = texts.iter().map(|_| Vec::new()).collect();
        let run = |inputs: &[Input]| self.form.states(inputs, SectionReader(packed.0), stop);
        for ((mut states, input), text) in run(&inputs)?.into_iter().zip(inputs).zip(owners) {
            if !states.is_finite() {
                // Pooling by a matrix product spreads one text's NaN over its whole batch.
                let alone = run(&[input])?.pop().filter(States::is_finite);
                states = alone.ok_or_else(|| overflow(texts[text]))?;
            }
            passes[text].push(EncodedText {
                states,
                dropout: input.dropout_seed.zip(rate).map(|(seed, rate)| Dropout { seed, rate }),
            });
        }
        Ok(passes)
    }
}

fn overflow(text: &str) -> Error {
    Error::unsuitable(
        format!("the model's numbers overflow on the text {}", quoted(text)),
        "They have more room with enn.precision set to f32.",
    )
}

/// Reads the first two sections, which [`load`] wrote.
fn describe<'a>(manifest: &'a Manifest, sections: &mut SectionReader<'a>) -> Description<'a> {
    Description { manifest, config: sections.take().into(), tokenizer: sections.take().into() }
}

/// Reads a model's files, and writes the sections that come before its packed weights.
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
    let neighbours = manifest.read_optional(ModelFile::Neighbours, store)?;
    let has_reader = manifest.cascade.is_some() || manifest.files.contains_key(&ModelFile::Reader);
    let reader = has_reader.then(|| manifest.read(ModelFile::Reader, store)).transpose()?;
    let mut sections = SectionWriter::default();
    sections.push(&model.config);
    sections.push(&model.tokenizer);
    runtime.run(watch, |_| {
        let hidden_size = architecture.hidden_size(&model)?;
        let density = density.map(|bytes| Density::parse(&bytes, hidden_size)).transpose()?;
        let neighbours = neighbours.map(|it| Neighbours::parse(&it, hidden_size)).transpose()?;
        let density = density.map(|density| (density, neighbours));
        Readout::write(&files.head(manifest, hidden_size)?, density.as_ref(), &mut sections)?;
        if let Some(file) = reader {
            FirstReader::parse(&file, manifest.outputs())?.pack(&mut sections);
        }
        if manifest.themes.is_some() {
            let embeddings = architecture.token_embeddings(&files.backbone()?)?;
            TokenVectors::write(&embeddings, hidden_size, &mut sections)?;
        }
        Ok(())
    })?;
    Ok((model, files, sections))
}
