//! Rust that was written against release 0.1.0 still compiles, and does what it did.

#![allow(deprecated)]

use candle_core::Device;
use pg_enn::engine::{Precision, Stop};
use pg_enn::model::{self, Batch, Network, NetworkFiles, Part, Tokenizer};
use pg_enn::train::{self, Options, Start, Student, Trunk};
use pg_enn::watch::Unwatched;
#[expect(unused_imports, reason = "it is enough that these paths resolve")]
use pg_enn::{
    engine::cpu::rows::{dot, exp, gelu, gelu_slope},
    engine::cpu::{Kernel, PackedEncoder, PackedLinear, Quantised, Workspace},
    engine::gpu::{Budget, HalfEncoder},
    model::Architecture::{BagOfWords, Gru as GruName, Transformer},
    model::exchange::{Export, Import, ImportOptions, Source},
    model::{
        ADAPTER_RANK, ADAPTER_SCALE, Adapter, Backbone, Body, Config, Embeddings, Encoder, Family,
        Gru, Layer, Padding,
    },
    prevalence::Method as Estimator,
    train::words::{Document, Linear, Sample, fit},
    train::{Deploy, Keys, Loss, Method, Profiles, ReadMe, Schedule, Trainable, Tuning, Updates},
};
use serde_json::json;

use crate::support::{corpus, encoder, options, reviews, runtime, tiny};

#[test]
fn each_start_trains_a_network_that_reads_back_as_its_files() -> pg_enn::Result<()> {
    for (start, width) in
        [(Start::Pretrained(tiny("bert")), 20), (Start::Gru, 128), (Start::BagOfWords, 2)]
    {
        let given = json!({"epochs": 0.2, "max_tokens": 16, "tuning": "full"});
        let options = Options::parse(&given, start.architecture())?;
        let (corpus, runtime) = (corpus(&reviews(100, 0.5, 1), &[]), runtime(1, Precision::Int8));
        let model = train::train(corpus, start, &options, &runtime, &Unwatched)?.checkpoint;
        let Network { body, head } =
            NetworkFiles::read(&model.manifest, &model)?.parse(&model.manifest, &Device::Cpu)?;
        assert_eq!(body.width(), width);
        assert!(body.to_tensors()?.to_bytes()? == model.files[&Part::Backbone]);
        assert!(
            model::Trained { head, adapters: Vec::new() }.to_bytes()?
                == model.files[&Part::Trained]
        );
    }
    Ok(())
}

#[test]
fn a_student_gives_logits_and_lists_its_trainables() -> pg_enn::Result<()> {
    let (backbone, options, stop) =
        (tiny("bert"), options(json!({"tuning": "full"})), Stop::default());
    let tokenizer = Tokenizer::new(&backbone.tokenizer_json, &backbone.config, 16)?;
    let batch = Batch::from_iter(tokenizer.encode("good room")?);
    let tuned = Student::new(encoder(&backbone), 3, &options, Trunk::Fused(Precision::F32), &stop)?;
    for (student, head_pace) in [(tuned, 20.0), (Student::gru(17, 3, &options)?, 1.0)] {
        assert_eq!(student.logits(&student.look_up(&batch)?, &batch, None, &stop)?.dims(), [1, 3]);
        assert_eq!(student.trainables().last().unwrap().pace, head_pace);
    }
    Ok(())
}
