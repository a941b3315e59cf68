//! The ordinal loss.

use candle_core::{Device, Tensor, Var};
use pg_enn::model::ordinal::{Order, into_gradient};

use crate::support::values;

fn order(labels: &[&str]) -> Option<Order> {
    Order::of(&Vec::from_iter(labels.iter().map(|it| it.to_string())).try_into().unwrap())
}

fn row(values: &[f32]) -> Tensor {
    Tensor::new(values, &Device::Cpu).unwrap().unsqueeze(0).unwrap()
}

#[test]
fn only_a_short_scale_of_numbers_has_an_order() {
    let many = Vec::from_iter((0..12).map(|it| it.to_string()));
    assert!(order(&["-1", "0.5", "3"]).is_some() && order(&["0", "1"]).is_none());
    assert!(order(&["1", "2", "many"]).is_none());
    assert!(order(&Vec::from_iter(many.iter().map(String::as_str))).is_none());
}

#[test]
fn a_far_miss_costs_more_than_a_near_one() {
    // By value, the classes are in the order 0, 2, 1.
    let order = order(&["1.0", "10.0", "2.0"]).unwrap();
    let loss = |p: &[f32]| values(&order.loss(&row(p), &row(&[1.0, 0.0, 0.0])).unwrap())[0];
    let (near, far) = (loss(&[0.5, 0.0, 0.5]), loss(&[0.5, 0.5, 0.0]));
    assert!(near > 0.0 && (far - 2.0 * near).abs() < 1e-5, "{near} {far}");
}

#[test]
fn the_gradient_by_hand_is_that_of_the_loss() {
    let order = order(&["1", "2", "3", "4"]).unwrap();
    let (logits, targets) =
        (Var::from_tensor(&row(&[0.3, -1.0, 2.0, 0.5])).unwrap(), [0.1, 0.7, 0.0, 0.2]);
    let p = candle_nn::ops::softmax(&logits, 1).unwrap();
    let plain = (p.log().unwrap() * row(&targets)).unwrap().sum_all().unwrap();
    let whole = (order.loss(&p, &row(&targets)).unwrap() - plain).unwrap();
    let mut by_hand = values(&p);
    into_gradient(&mut by_hand, &targets, Some(&order), 1.0);
    for (a, b) in by_hand.iter().zip(values(whole.backward().unwrap().get(&logits).unwrap())) {
        assert!((a - b).abs() < 1e-5, "{a} {b}");
    }
}
