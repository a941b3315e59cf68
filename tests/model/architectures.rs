//! The traits of `arch` are all that training, scoring and export need.

use std::fs;

use candle_core::Device;
use pg_enn::Result;
use pg_enn::arch::{self, Description, StartingPoint, WeightFiles};
use pg_enn::engine::{Precision, Scorer};
use pg_enn::model::exchange::Export;
use pg_enn::model::{Batch, Head, Tensors, Vocabulary, standardise};
use pg_enn::support::watch::{Stop, Unwatched};
use pg_enn::train::{self, Options, Trained};
use serde_json::{Value, json};

use crate::support::*;
use crate::toy::{Toy, WIDTH};

fn train_on_reviews(start: Box<dyn StartingPoint>, given: Value) -> Result<Trained> {
    let options = Options::parse(&given, start.defaults())?;
    let corpus = corpus(&reviews(400, 0.5, 1), &foreign(200, 1));
    train::train(corpus, start, &options, &runtime(1, Precision::Int8), &Unwatched)
}

#[test]
fn a_toy_architecture_trains_scores_and_exports() -> Result<()> {
    let Trained { checkpoint, metrics, .. } = train_on_reviews(Box::new(Toy), json!({}))?;
    assert!(metrics.accuracy > 0.95 && metrics.ood.unwrap().auroc > 0.95, "{metrics:?}");

    let (manifest, runtime) = (checkpoint.manifest.clone(), runtime(2, Precision::Int8));
    let scorer = Scorer::open_as(
        &Toy,
        manifest,
        origin(&checkpoint),
        &checkpoint,
        None,
        &runtime,
        &Unwatched,
    )?;
    let texts = [
        "the room was very good very great the",
        "the room was very bad very poor the",
        "moon tax ore",
    ];
    let opinions = scorer.opinions(&texts, &runtime, &Unwatched)?;
    assert_eq!([opinions[0].label(), opinions[1].label()], ["positive", "negative"].map(Some));
    assert!(opinions[2].is_ood());
    let served = scorer.signals(&texts[..1], &runtime, &Unwatched)?.remove(0).unwrap().logits;

    // The exported files alone give the same logits.
    let folder = tempfile::tempdir().unwrap();
    Export::of_architecture(&Toy, checkpoint)?.write(folder.path(), &Unwatched)?;
    let file = |name| fs::read(folder.path().join(name)).unwrap();
    let tensors = Tensors::parse("export", &file("model.safetensors"), &Device::Cpu)?;
    let ids = Vocabulary::parse(&file("tokenizer.json"))?.ids(texts[0], 99);
    let words =
        tensors.any("words")?.index_select(&candle_core::Tensor::new(ids, &Device::Cpu)?, 0)?;
    let mean = words.matmul(&tensors.any("dense")?)?.tanh()?.mean_keepdim(0)?;
    let logits =
        tensors.affine("head.output", &[2, WIDTH])?.linear(&standardise(&mean, Head::EPSILON)?)?;
    for (exported, served) in values(&logits).into_iter().zip(served) {
        assert_near(exported.into(), served.into(), 1e-4);
    }
    Ok(())
}

#[test]
fn every_scoring_form_follows_its_architectures_plain_pass() -> Result<()> {
    let starts: [(Box<dyn StartingPoint>, Value); 3] = [
        (Box::new(tiny("bert")), json!({"epochs": 1, "max_tokens": 16})),
        (arch::from_scratch("gru").unwrap(), json!({"epochs": 1})),
        (arch::from_scratch("bag_of_words").unwrap(), json!({"penalty": 1})),
    ];
    let (text, runtime, stop) =
        ("the room was very good", runtime(1, Precision::Int8), Stop::default());
    for (start, given) in starts {
        let architecture = start.architecture();
        let model = train_on_reviews(start, given)?.checkpoint;
        let description = Description::read(&model.manifest, &model)?;
        let files = WeightFiles::read(&model.manifest, &model)?;
        let network = architecture.network(&description, files, &Device::Cpu)?;
        let batch = Batch::from_iter(architecture.tokenizer(&description)?.encode(text)?);
        let no_dropout = &mut |_| pg_enn::model::Dropout { seed: 0, rate: 0.0 };
        let tokens = network.forward(&network.look_up(&batch)?, &batch, no_dropout, &stop)?;
        let served =
            open(&model, &runtime).states(&[text], &runtime, &Unwatched)?.remove(0).unwrap();
        let likeness = cosine(&served.first, &values(&batch.firsts(&tokens)?));
        assert!(likeness > 0.999, "{:?}: {likeness}", architecture.name());
    }
    Ok(())
}
