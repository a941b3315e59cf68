//! The reader that a model may have beside its network, to read every text at little cost.

use candle_core::Device;

use super::Setup;
use super::ngrams::{self, Recipe, Table, features};
use crate::Result;
use crate::kernels::sections::{SectionReader, SectionWriter};
use crate::model::{ModelFile, Signals, Tensors};

pub(crate) struct FirstReader<Values = Vec<f32>>(Table<Values>);

impl FirstReader {
    /// Fits a reader to a run's training rows, and gives the content of its file.
    pub fn train(setup: &Setup) -> Result<Vec<u8>> {
        ngrams::fit(setup, &Recipe::default())?.to_tensors()?.to_bytes()
    }

    pub fn parse(file: &[u8], classes: usize) -> Result<Self> {
        let tensors = Tensors::parse(ModelFile::Reader.file_name(), file, &Device::Cpu)?;
        Table::from_tensors(&tensors, classes).map(Self)
    }

    pub fn pack(&self, sections: &mut SectionWriter) {
        sections.push(&self.0.values);
    }
}

impl<'a> FirstReader<&'a [f32]> {
    /// Reads the section that [`FirstReader::pack`] wrote.
    pub fn packed(sections: &mut SectionReader<'a>, classes: usize) -> Self {
        Self(Table::new(sections.take(), classes))
    }
}

impl<Values: AsRef<[f32]>> FirstReader<Values> {
    /// Gives `None` for a blank text.
    pub fn signals(&self, text: &str) -> Option<Signals> {
        let features = features(text);
        (!features.is_empty()).then(|| Signals::of_logits(self.0.logits(&features)))
    }
}
