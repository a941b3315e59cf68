use candle_core::{DType, Device, Tensor, Var};
use pg_enn::arch::bert::{Backbone, Config, TrainingForm};
use pg_enn::engine::Precision;
use pg_enn::model::Batch;
use pg_enn::model::options::{Loss, Options};
use pg_enn::support::watch::Stop;
use pg_enn::train::TrainableModel;
use rand::Rng;
use serde_json::json;

use crate::support::{
    assert_near, cosine, encoder_on, gpu, minilm, minilm_with_heads, options, random, tiny, values,
};

/// A model away from its start, where the adapters' zeros would hide half the gradients.
struct Probe {
    model: TrainableModel,
    config: Config,
    options: Options,
    batch: Batch,
    /// Added to the word embeddings: its gradient makes the off-manifold samples.
    shift: Var,
}

impl Probe {
    fn new(backbone: &Backbone, options: &Options, form: TrainingForm, noise: f32) -> Self {
        Self::on(&Device::Cpu, backbone, options, form, noise)
    }

    fn on(
        device: &Device,
        backbone: &Backbone,
        options: &Options,
        form: TrainingForm,
        noise: f32,
    ) -> Self {
        let encoder = encoder_on(device, backbone);
        let untrained = encoder.into_untrained(options, form, &Stop::default()).unwrap();
        let model = TrainableModel::new(untrained, backbone.config.hidden, 3, options).unwrap();
        let random = &mut random(1);
        for parameter in model.parameters() {
            let moved =
                values(&parameter.var).into_iter().map(|x| x + random.random_range(-noise..noise));
            set(&parameter.var, moved.collect());
        }
        let text = |length| (0..length).map(|_| random.random_range(4..17)).collect::<Vec<u32>>();
        let batch: Batch = [3, 17, 6, 9].map(text).iter().collect();
        let shape = (batch.ids().len(), backbone.config.hidden);
        let shift = Var::zeros(shape, DType::F32, device).unwrap();
        Self { model, config: backbone.config, options: options.clone(), batch, shift }
    }

    /// With dropout on, under one fixed mask.
    fn loss(&self) -> Tensor {
        let words = (self.model.look_up(&self.batch).unwrap() + self.shift.as_tensor()).unwrap();
        let logits = self.model.logits(&words, &self.batch, Some(7), &Stop::default());
        let (logits, loss) = (logits.unwrap(), self.options.loss);
        (loss.fit(&logits, &[0, 2, 1, 2]).unwrap() - loss.vacuity(&logits).unwrap()).unwrap()
    }

    /// Each tensor's gradient, with its variable and its place there: a layer's tensors share one.
    fn gradients(&self) -> Vec<(&Var, usize, Vec<f32>)> {
        let store = self.loss().backward().unwrap();
        let config = &self.config;
        let in_layer: Vec<usize> =
            self.options.tuning.shapes(config).iter().map(|shape| shape.iter().product()).collect();
        let vars = self.model.parameters().iter().map(|parameter| &parameter.var);
        let mut gradients = Vec::new();
        for (i, var) in vars.chain([&self.shift]).enumerate() {
            let all = values(store.get(var).expect("every variable gets a gradient"));
            let mut start = 0;
            for length in if i < config.layers { in_layer.clone() } else { vec![all.len()] } {
                gradients.push((var, start, all[start..start + length].to_vec()));
                start += length;
            }
        }
        gradients
    }
}

fn set(var: &Var, values: Vec<f32>) {
    var.set(&Tensor::from_vec(values, var.shape(), var.device()).unwrap()).unwrap();
}

fn norm(x: &[f32]) -> f32 {
    x.iter().map(|x| x * x).sum::<f32>().sqrt()
}

fn recipes() -> Vec<Options> {
    let with =
        |tuning| ["log", "squared"].map(|loss| options(json!({"tuning": tuning, "loss": loss})));
    [with("adapter"), with("full")].concat()
}

#[test]
fn every_trainable_tensor_has_the_gradient_of_finite_differences() {
    const STEP: f32 = 0.01;
    for options in recipes() {
        let probe = Probe::new(&tiny("bert"), &options, TrainingForm::Fused(Precision::F32), 0.1);
        for (i, (var, start, gradient)) in probe.gradients().into_iter().enumerate() {
            let (original, slope) = (values(var), norm(&gradient));
            let [ahead, behind] = [STEP, -STEP].map(|step| {
                let mut moved = original.clone();
                moved[start..].iter_mut().zip(&gradient).for_each(|(x, g)| *x += step * g / slope);
                set(var, moved);
                probe.loss().to_scalar::<f32>().unwrap()
            });
            set(var, original);
            let measured = (ahead - behind) / (2.0 * STEP);
            assert!(slope > 1e-3, "tensor {i} of {options:?} has no gradient");
            assert!(
                (measured / slope - 1.0).abs() < 0.02,
                "tensor {i}: {measured} against {slope}"
            );
        }
    }
}

fn assert_gradients_agree(a: &Probe, b: &Probe, least_cosine: f32, size_tolerance: f32) {
    for (i, ((.., a), (.., b))) in a.gradients().iter().zip(b.gradients()).enumerate() {
        assert!(cosine(a, &b) > least_cosine, "tensor {i}: cosine {}", cosine(a, &b));
        assert!((norm(a) / norm(&b) - 1.0).abs() < size_tolerance, "tensor {i}");
    }
}

#[test]
fn fused_layers_have_the_gradients_of_candles_own_operations() {
    for options in recipes() {
        let [fused, plain] =
            [TrainingForm::Fused(Precision::F32), TrainingForm::Candle(DType::F32)]
                .map(|form| Probe::new(&tiny("roberta"), &options, form, 0.1));
        assert_gradients_agree(&fused, &plain, 0.9999, 0.005);
    }
}

#[test]
fn minilm_in_int8_has_nearly_the_exact_gradients() {
    let (backbone, options) = (minilm(), options(json!({})));
    let [int8, exact] = [TrainingForm::Fused(Precision::Int8), TrainingForm::Candle(DType::F32)]
        .map(|form| Probe::new(&backbone, &options, form, 0.01));
    assert_gradients_agree(&int8, &exact, 0.95, 0.15);
}

/// In f16, because candle has no bf16 product on the CPU.
#[test]
fn mixed_precision_has_nearly_the_exact_gradients() {
    for options in recipes() {
        let [mixed, exact] = [DType::F16, DType::F32].map(|products| {
            Probe::new(&tiny("bert"), &options, TrainingForm::Candle(products), 0.1)
        });
        assert_gradients_agree(&mixed, &exact, 0.999, 0.02);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_has_the_gradients_of_the_cpu() {
    let runtime = gpu();
    // Heads of 32 and 64 fill the kernels' registers, 24 do not, and 96 are too wide for them.
    for (heads, form, least_cosine) in [
        (12, TrainingForm::Fused(Precision::F32), 0.9999),
        (6, TrainingForm::Fused(Precision::F32), 0.9999),
        (16, TrainingForm::Fused(Precision::F32), 0.9999),
        (12, TrainingForm::Fused(Precision::Int8), 0.999),
        (4, TrainingForm::Candle(DType::BF16), 0.98),
    ] {
        let backbone = minilm_with_heads(heads);
        for options in ["adapter", "full"].map(|tuning| options(json!({"tuning": tuning}))) {
            println!("{heads} heads, {form:?}, {:?}", options.tuning);
            let exact = Probe::new(&backbone, &options, TrainingForm::Fused(Precision::F32), 0.01);
            let probe = Probe::on(
                &runtime.hardware(&pg_enn::support::watch::Unwatched).unwrap().device,
                &backbone,
                &options,
                form,
                0.01,
            );
            assert_gradients_agree(&probe, &exact, least_cosine, (1.0 - least_cosine).sqrt());
        }
    }
}

#[test]
fn the_losses_have_their_closed_forms() {
    // Evidence of 3 and 1: strengths 4 and 2, probabilities 2/3 and 1/3.
    let logits =
        |inverse: fn(f32) -> f32| Tensor::new(&[[3.0, 1.0].map(inverse)], &Device::Cpu).unwrap();
    let (exp, softplus) = (logits(f32::ln), logits(|e| e.exp_m1().ln()));
    let value =
        |term: candle_core::Result<Tensor>| f64::from(term.unwrap().to_scalar::<f32>().unwrap());
    assert_near(value(Loss::Log.fit(&exp, &[0])), 1.5f64.ln(), 1e-6);
    assert_near(
        value(Loss::Squared.fit(&softplus, &[0])),
        2.0 / 9.0 + 2.0 * (2.0 / 9.0) / 7.0,
        1e-6,
    );
    assert_near(value(Loss::Log.vacuity(&exp)), 1.0 / 3.0, 1e-6);

    // Under a softmax the same logits give 3/4 and 1/4.
    let (softmax, [likely, unlikely]) = (Loss::CrossEntropy, [0.75f64.ln(), 0.25f64.ln()]);
    assert_near(value(softmax.fit(&exp, &[1])), -unlikely, 1e-6);
    assert_near(value(softmax.outlier_uncertainty(&exp)), (likely + unlikely) / 2.0, 1e-6);
    assert_near(
        value(softmax.off_manifold_uncertainty(&exp)),
        -0.75 * likely - 0.25 * unlikely,
        1e-6,
    );
}
