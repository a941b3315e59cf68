//! A number that is not finite never becomes an opinion.

use candle_core::{Device, Tensor};
use pg_enn::Result;
use pg_enn::arch::bert::{Backbone, HalfEncoder};
use pg_enn::arch::{
    self, Architecture, Description, Hardware, Input, Network, ScoringForm, SectionReader,
    WeightFiles,
};
use pg_enn::engine::{Precision, Scorer};
use pg_enn::model::{
    Activation, ArchitectureName, Batch, Checkpoint, ModelFile, Signals, States, Tensors, Tokenize,
};
use pg_enn::support::watch::{Stop, Unwatched};
use serde_json::json;

use crate::support::*;

const TEXTS: [&str; 3] = ["good room", "the ore", "bad room"];
const ERROR: &str = "overflow on the text \"the ore\"";

/// The embedding of "ore", which is the last word, is too large for 16 bits.
fn overflowing_model() -> Checkpoint {
    let mut model = tiny_model(json!({"epochs": 1}));
    let mut tensors = Tensors::parse("", &model.files[&ModelFile::Backbone], &Device::Cpu).unwrap();
    let table = "bert.embeddings.word_embeddings.weight";
    let (shape, mut words) = (tensors.0[table].shape().clone(), values(&tensors.0[table]));
    *words.last_mut().unwrap() = 1e5;
    tensors.put(table, &Tensor::from_vec(words, shape, &Device::Cpu).unwrap());
    model.put(ModelFile::Backbone, tensors.to_bytes().unwrap());
    model
}

#[test]
fn a_text_that_overflows_is_named_in_an_error_and_can_be_scored_in_f32() {
    let model = overflowing_model();
    let opinions = |precision, texts: &[&str]| {
        let runtime = runtime(1, precision);
        open(&model, &runtime).opinions(texts, &runtime, &Unwatched)
    };
    assert_refused(opinions(Precision::Int8, &TEXTS), ERROR);
    assert_eq!(opinions(Precision::Int8, &[TEXTS[0], TEXTS[2]]).unwrap().len(), 2);
    assert_eq!(opinions(Precision::F32, &TEXTS).unwrap().len(), 3);
}

/// Scores on the CPU as a GPU does: in f16, with all the texts in one batch.
struct AsOnGpu(Backbone);

struct OneBatch(HalfEncoder);

impl ScoringForm for OneBatch {
    fn states(&self, inputs: &[Input], _: SectionReader, stop: &Stop) -> Result<Vec<States>> {
        self.0.states(&Batch::from_iter(inputs.iter().map(|input| input.ids)), stop)
    }
}

impl Architecture for AsOnGpu {
    fn name(&self) -> ArchitectureName {
        ArchitectureName::Transformer
    }

    fn hidden_size(&self, _: &Description) -> Result<usize> {
        Ok(self.0.config.hidden)
    }

    fn network(&self, _: &Description, _: WeightFiles, _: &Device) -> Result<Box<dyn Network>> {
        Ok(Box::new(encoder(&self.0)))
    }

    fn tokenizer(&self, model: &Description) -> Result<Box<dyn Tokenize>> {
        arch::named(self.name())?.tokenizer(model)
    }

    fn scoring_form(
        &self,
        _: &Description,
        _: WeightFiles,
        _: &Hardware,
    ) -> Result<Box<dyn ScoringForm>> {
        Ok(Box::new(OneBatch(HalfEncoder::new(&encoder(&self.0), &Device::Cpu)?)))
    }
}

#[test]
fn the_other_texts_of_its_batch_are_not_blamed() -> Result<()> {
    let (model, runtime) = (overflowing_model(), runtime(1, Precision::Int8));
    let mut backbone = tiny("bert");
    backbone.weights = model.files[&ModelFile::Backbone].clone();
    let (half, manifest) = (AsOnGpu(backbone), model.manifest.clone());
    let scorer =
        Scorer::open_as(&half, manifest, origin(&model), &model, None, &runtime, &Unwatched)?;
    assert_refused(scorer.opinions(&TEXTS, &runtime, &Unwatched), ERROR);
    Ok(())
}

#[test]
fn a_logit_or_a_distance_that_is_not_finite_gives_no_evidence() {
    for (logit, distance) in [(f32::NAN, 0.0), (f32::INFINITY, 0.0), (0.0, f64::INFINITY)] {
        let signals = Signals { logits: vec![logit, 0.0], distance };
        assert_refused(signals.dirichlet(Activation::Exp, None), "not finite");
    }
}
