use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{GRUConfig, RNN, VarBuilder};
use pg_enn::arch::gru::Gru;
use pg_enn::model::Batch;
use rand::Rng;
use serde_json::json;

use crate::support::{corpus, random, train_from_scratch, values};

#[test]
fn states_and_gradients_are_those_of_candles_own_gru() -> pg_enn::Result<()> {
    let random = &mut random(1);
    let mut variable = |shape: &[usize]| -> pg_enn::Result<Tensor> {
        let values = (0..shape.iter().product()).map(|_| random.random_range(-0.2f32..0.2));
        Ok(Var::from_tensor(&Tensor::from_iter(values, &Device::Cpu)?.reshape(shape)?)?
            .into_inner())
    };
    let gru = Gru::new(variable(&[9, Gru::WORD_WIDTH])?, |_, shape| variable(shape))?;
    let batch = Batch::from_iter([&[3, 1, 4, 1, 5][..], &[2], &[6, 5, 3]]);
    let words = gru.look_up(&batch)?;
    let ours = gru.forward(&words, &batch)?.0;

    let tensors = gru.to_tensors().0;
    let mut texts = Vec::new();
    for text in batch.spans() {
        let mut x = words.narrow(0, text.start, text.len())?;
        for layer in 0..Gru::LAYERS {
            // It reads every layer under the names of the first.
            let own = tensors.iter().filter_map(|(name, tensor)| {
                Some((format!("{}0", name.strip_suffix(&layer.to_string())?), tensor.clone()))
            });
            let weights =
                VarBuilder::from_tensors(own.collect(), DType::F32, &Device::Cpu).pp("gru");
            let states = candle_nn::gru(x.dim(1)?, Gru::WIDTH, GRUConfig::default(), weights)?
                .seq(&x.unsqueeze(0)?)?;
            x = Tensor::cat(&states.iter().map(|state| state.h()).collect::<Vec<_>>(), 0)?;
        }
        texts.push(x.flip(&[0])?);
    }
    let theirs = Tensor::cat(&texts, 0)?;

    let assert_same = |a: &Tensor, b: &Tensor, name: &str| {
        assert!(values(b).iter().any(|b| b.abs() > 1e-3), "{name} is zero");
        values(a)
            .iter()
            .zip(values(b))
            .for_each(|(a, b)| assert!((a - b).abs() < 1e-4, "{name}: {a} is not {b}"));
    };
    assert_same(&ours, &theirs, "the states");
    let direction = variable(ours.dims())?;
    let [ours, theirs] =
        [ours, theirs].map(|states| (states * &direction).unwrap().backward().unwrap());
    tensors.iter().for_each(|(name, tensor)| {
        assert_same(ours.get(tensor).unwrap(), theirs.get(tensor).unwrap(), name)
    });
    Ok(())
}

#[test]
fn the_papers_loss_learns_fifty_classes() {
    let labels: Vec<String> = (0..50).map(|class| format!("class{class}")).collect();
    let rows = (0..1000).map(|row| (format!("{row} is {}", labels[row % 50]), &*labels[row % 50]));
    let given = json!({"method": "enn", "loss": "squared", "batch_size": 32, "epochs": 16});
    let accuracy =
        train_from_scratch(corpus(&rows.collect::<Vec<_>>(), &[]), "gru", given).accuracy;
    assert!(accuracy > 0.8, "{accuracy}");
}
