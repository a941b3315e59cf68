//! Steps on the tiny BERT, against `tests/reference/algorithm_1.py` and on a device that fails.

use std::path::Path;
use std::sync::{Arc, Mutex};

use candle_core::DType;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::arch::bert::{Backbone, Encoder, TrainingForm};
use crate::arch::gru::{Gru, GruArchitecture};
use crate::arch::{Network, StartingPoint, Untrained, Weights};
use crate::model::options::TrainingDefaults;
use crate::model::{Dropout, Tensors};
use crate::support::sync::lock;

#[derive(Deserialize)]
struct Reference {
    texts: Vec<Vec<u32>>,
    labels: Vec<u32>,
    outliers: Vec<Vec<u32>>,
    rate: f64,
    options: Value,
    /// The first weights of the output layer.
    output: Vec<f32>,
    iterations: Vec<Iteration>,
}

/// An iteration's perturbation, and the strengths, the fit and the vacuity that it ends with.
#[derive(Deserialize)]
struct Iteration {
    perturbation: Vec<f32>,
    alpha: Vec<f32>,
    losses: [f32; 2],
}

/// Gets the shift of a pass's embeddings from their words, and says which shift to use instead.
type Meddler = Box<dyn Fn(Tensor) -> Result<Tensor> + Send + Sync>;

/// A network with no dropout, whose input a test can watch, change or refuse.
struct Meddled(Box<dyn Network>, Meddler);

impl Network for Meddled {
    fn look_up(&self, batch: &Batch) -> Result<Tensor> {
        self.0.look_up(batch)
    }

    fn forward(
        &self,
        embeddings: &Tensor,
        batch: &Batch,
        _: &mut dyn FnMut(f32) -> Dropout,
        stop: &Stop,
    ) -> Result<Tensor> {
        let shift = (embeddings - self.look_up(batch)?)?.detach();
        let change = (self.1(shift.clone())? - shift)?;
        self.0.forward(&(embeddings + change)?, batch, &mut |_| Dropout::NONE, stop)
    }

    fn weights(&self) -> Result<Weights> {
        self.0.weights()
    }
}

impl Reference {
    fn read() -> Self {
        serde_json::from_str(include_str!("../../../tests/model/fixtures/algorithm_1.json"))
            .unwrap()
    }

    fn learner(&self, updates: &str, meddler: Meddler) -> Learner {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/fixtures/bert");
        let Backbone { config, weights, .. } = Backbone::from_folder(&folder).unwrap();
        let mut given =
            json!({"loss": "squared", "tuning": "full", "dropout": 0, "updates": updates});
        given.as_object_mut().unwrap().extend(self.options.as_object().unwrap().clone());
        let options = Options::parse(&given, TrainingDefaults::FINE_TUNING).unwrap();
        let tensors = Tensors::parse("weights", &weights, &Device::Cpu).unwrap();
        let encoder = Encoder::from_tensors(config, &tensors).unwrap();
        // The fused form's GELU is a polynomial, whose error of 2.5e-4 Adam would magnify. The tests of
        // gradients hold that form to this one.
        let form = TrainingForm::Candle(DType::F32);
        let plain = encoder.into_untrained(&options, form, &Stop::default()).unwrap();
        let meddled = Untrained { network: Box::new(Meddled(plain.network, meddler)), ..plain };
        let model = TrainableModel::new(meddled, config.hidden, 3, &options).unwrap();
        let start = Tensor::from_slice(&self.output, (3, config.hidden), &Device::Cpu).unwrap();
        let output = model.parameters().iter().find(|it| it.var.shape() == start.shape());
        output.unwrap().var.set(&start).unwrap();
        let bias = &model.parameters().iter().find(|it| it.var.dims() == [3]).unwrap().var;
        bias.set(&bias.zeros_like().unwrap()).unwrap();
        Learner::new(model, &options, TokenBudget(32), false).unwrap()
    }

    /// Takes a step, and gives the logits of the labeled rows after it.
    fn step(&self, learner: &mut Learner) -> Result<Tensor> {
        let labeled = self.texts.iter().zip(&self.labels).map(|(ids, &label)| Example {
            ids: ids.clone(),
            targets: (0..3).map(|class| f32::from(class == label)).collect(),
        });
        let foreign = |ids: &Vec<u32>| Example { ids: ids.clone(), targets: Vec::new() };
        let (labeled, outliers) =
            (Vec::from_iter(labeled), Vec::from_iter(self.outliers.iter().map(foreign)));
        let (model, stop) = (Learner::model, &Stop::default());
        learner.step(&labeled, Some(&outliers), self.rate, stop)?;
        let rows = labeled.chunks(1).map(batch).map(|batch| {
            model(learner).logits(&model(learner).look_up(&batch)?, &batch, None, stop)
        });
        Ok(Tensor::cat(&rows.collect::<Result<Vec<_>>>()?, 0)?)
    }
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-4);
    assert!(found.len() == expected.len() && is_near, "{found:?} against {expected:?}");
}

#[test]
fn losses_perturbations_and_updates_are_those_of_the_papers_algorithm() {
    let reference = Reference::read();
    // The random starts differ, so our perturbation is set aside, and theirs is used.
    let swapped = Arc::new(Mutex::new(Vec::<f32>::new()));
    let shared = Arc::clone(&swapped);
    let swap = move |shift: Tensor| match values(&shift) {
        ours if ours.iter().all(|&x| x == 0.0) => Ok(shift),
        ours => {
            let theirs = std::mem::replace(&mut *lock(&shared), ours);
            Ok(Tensor::from_vec(theirs, shift.shape(), &Device::Cpu)?)
        }
    };
    let mut learner = reference.learner("alternating", Box::new(swap));
    for Iteration { perturbation, alpha, losses } in &reference.iterations {
        lock(&swapped).clone_from(perturbation);
        let logits = reference.step(&mut learner).unwrap();
        let strengths = values(&logits).into_iter().map(|logit| logit.exp().ln_1p() + 1.0);
        assert_near(&Vec::from_iter(strengths), alpha);
        let found = [Loss::Squared.fit(&logits, &reference.labels), Loss::Squared.vacuity(&logits)];
        assert_near(&found.map(|sum| values(&sum.unwrap())[0] / 4.0), losses);

        // Half of the elements are on the ball's surface, and the rest are spread evenly inside.
        let (ours, delta) = (lock(&swapped).clone(), learner.options.delta_off as f32);
        assert!(ours != *perturbation && ours.iter().zip(perturbation).all(|(a, b)| a * b >= 0.0));
        let sizes = Vec::from_iter(ours.iter().map(|x| x.abs() / delta));
        assert!(sizes.iter().all(|&size| size < 1.001));
        assert!((sizes.iter().sum::<f32>() / sizes.len() as f32 - 0.75).abs() < 0.05);
    }
}

#[test]
fn a_step_that_runs_out_of_memory_in_any_pass_ends_as_if_it_had_not() {
    let reference = Reference::read();
    let failing_at = |failure: usize, code: &'static str| {
        let passes = Mutex::new(0..);
        let meddler = move |shift| match lock(&passes).next() == Some(failure) {
            true => Err(Error::Tensor(candle_core::Error::msg(code))),
            false => Ok(shift),
        };
        let mut learner = reference.learner("summed", Box::new(meddler));
        reference.step(&mut learner).map(|logits| values(&logits))
    };
    let undisturbed = failing_at(usize::MAX, "").unwrap();
    for pass in 0..3 {
        assert_near(&failing_at(pass, "CUDA_ERROR_OUT_OF_MEMORY").unwrap(), &undisturbed);
        assert!(failing_at(pass, "CUDA_ERROR_LAUNCH_FAILED").is_err());
    }
}

#[test]
fn under_the_papers_loss_the_head_starts_as_wide_as_pytorchs() {
    let options = Options::parse(&json!({"loss": "squared"}), GruArchitecture.defaults()).unwrap();
    let model = TrainableModel::new(Gru::untrained(9, 0).unwrap(), 128, 50, &options).unwrap();
    let head = model.parameters().iter().find(|it| it.var.dims() == [50, 128]).unwrap();
    // nn.Linear draws from ±1/√128, which has this standard deviation.
    let deviation = values(&head.var.sqr().unwrap().mean_all().unwrap())[0].sqrt();
    assert!((deviation / (3f32 * 128.0).powf(-0.5) - 1.0).abs() < 0.03, "{deviation}");
}
