//! A model keeps no single row, and its vacuity does not say which rows it was trained on.

use candle_core::Device;
use pg_enn::arch::{self, StartingPoint};
use pg_enn::engine::Precision;
use pg_enn::metrics::OodReport;
use pg_enn::model::{Activation, Checkpoint, ModelFile, Signals, Tensors, VacuityScale};
use pg_enn::support::watch::Unwatched;
use pg_enn::train::{self, Options};
use rand::Rng;
use serde_json::{Value, json};

use crate::support::*;

/// Texts of words drawn at random, with labels drawn at random, can only be learned by heart.
fn noise(count: usize, seed: u64) -> Vec<(String, &'static str)> {
    let random = &mut random(seed);
    let row = |_| {
        let words = Vec::from_iter((0..6).map(|_| format!("w{}", random.random_range(0..400))));
        (words.join(" "), ["a", "b", "c", "d", "e", "f"][random.random_range(0..6)])
    };
    (0..count).map(row).collect()
}

fn trained(start: Box<dyn StartingPoint>, rows: &[(String, &str)], given: Value) -> Checkpoint {
    let options = Options::parse(&given, start.defaults()).unwrap();
    let runtime = runtime(1, Precision::Int8);
    train::train(corpus(rows, &[]), start, &options, &runtime, &Unwatched).unwrap().checkpoint
}

fn membership_auc(model: &Checkpoint, tables: [&[(String, &str)]; 2]) -> f64 {
    let runtime = runtime(1, Precision::Int8);
    let scorer = open(model, &runtime);
    let [members, others] = tables.map(|rows| {
        let texts = Vec::from_iter(rows.iter().map(|row| &*row.0));
        let opinions = scorer.opinions(&texts, &runtime, &Unwatched).unwrap();
        Vec::from_iter(opinions.iter().map(|it| it.dirichlet().vacuity() as f32))
    });
    OodReport::new(&members, &others).unwrap().auroc
}

#[test]
fn the_vacuity_of_rows_that_were_learned_by_heart_does_not_give_them_away() {
    let (members, others) = (noise(600, 1), noise(600, 2));
    let ngrams = arch::from_scratch("ngrams").unwrap();
    for (start, given, rows) in
        [(ngrams, json!({}), 600), (Box::new(minilm()), json!({"max_tokens": 16}), 120)]
    {
        let tables = [&members[..rows], &others[..rows]];
        let mut model = trained(start, tables[0], given);
        let hidden = membership_auc(&model, tables);
        let mut scale = json!(model.manifest.vacuity_scale);
        scale["floor"].take();
        model.manifest.vacuity_scale = serde_json::from_value(scale).unwrap();
        let exposed = membership_auc(&model, tables);
        assert!(exposed > 0.75 && hidden <= 0.65, "from {exposed} to {hidden}");
    }
}

#[test]
fn the_floor_is_set_only_where_it_is_needed_and_changes_no_flag() {
    let row = |distance| Signals { logits: vec![1.0, 0.0], distance };
    let rows = |shift| Vec::from_iter((0..1000).map(|i| row(f64::from(i) / 1000.0 + shift)));
    let fit =
        |trained: &[Signals]| VacuityScale::fit(&rows(0.0), trained, Activation::Exp, 0.05, 1.0);
    assert_eq!(fit(&rows(0.0)), fit(&[]));

    let vacuity = |scale: &Option<VacuityScale>, distance| {
        row(distance).dirichlet(Activation::Exp, scale.as_ref()).unwrap().vacuity()
    };
    // With every training row on the floor, and a share q of the others, the AUC is 1 - q/2. It and its
    // standard error of 0.009 come to 0.62 at q = 0.78.
    let floored = fit(&rows(-1.0));
    for distance in [-1.0, 0.5, 0.77] {
        assert_near(vacuity(&floored, distance), 0.01, 1e-6);
    }
    assert!(vacuity(&floored, 0.8) > 0.012);
    for scale in [floored, fit(&[])] {
        assert!(vacuity(&scale, 0.949) < 0.5 && vacuity(&scale, 0.951) > 0.5);
    }
}

#[test]
fn a_prototype_stands_for_ten_distinct_texts_or_more() {
    let prototypes = |distinct: usize| {
        let rows = Vec::from_iter(reviews(distinct, 0.5, 1).into_iter().cycle().take(300));
        let model = trained(Box::new(tiny("bert")), &rows, json!({"epochs": 1, "max_tokens": 16}));
        let file = model.files.get(&ModelFile::Neighbours)?;
        Tensors::parse("", file, &Device::Cpu).unwrap().any("topics").unwrap().dim(0).ok()
    };
    // About a tenth of the texts is held out.
    assert!(matches!(prototypes(300), Some(24..=29)));
    assert!(matches!(prototypes(30), Some(2)));
    assert_eq!(prototypes(9), None);
}
