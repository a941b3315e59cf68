use std::convert::identity;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::attention::{Attention, AttentionShape};
use super::sections::{SectionReader, SectionWriter};
use super::{Kernel, PackedLinear, Quantised, rows};

fn uniform(random: &mut ChaCha8Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

/// x·Wᵀ + 1 by `kernel`, checked to equal the portable kernel's and to be near the exact product.
fn check_product(kernel: Kernel, x: &[f32], weight: &[f32], inputs: usize) {
    let outputs = weight.len() / inputs;
    let mut writer = SectionWriter::default();
    PackedLinear::write(kernel, weight, &vec![1.0; outputs], &vec![1.0; inputs], &mut writer);
    let sections = writer.finish().unwrap();
    let linear = PackedLinear::read(&mut SectionReader(&sections));
    let [found, portable] = [kernel, Kernel::PORTABLE].map(|kernel| {
        let mut y = vec![f32::NAN; x.len() / inputs * outputs];
        linear.apply(kernel, Quantised::default().load(kernel, x, &linear), &mut y, identity);
        y
    });
    assert_eq!(found, portable, "{kernel:?}");

    let pairs = x.chunks(inputs).flat_map(|x| weight.chunks(inputs).map(move |w| (x, w)));
    for (found, (x, w)) in found.iter().zip(pairs) {
        // The coarsest weight is 15.5 levels, and a row of equal ones all round the same way.
        let bound = (rows::dot(x, x) * rows::dot(w, w)).sqrt() / 30.0 + 1e-5;
        assert!((found - 1.0 - rows::dot(x, w)).abs() <= bound, "{kernel:?}");
    }
}

#[test]
fn every_kernel_multiplies_as_the_portable_one_at_any_shape() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..40 {
        let [tokens, inputs, outputs] = [11, 200, 150].map(|most| random.random_range(1..most));
        let x = uniform(&mut random, tokens * (inputs + 7));
        let weight = uniform(&mut random, outputs * (inputs + 7));
        Kernel::available().for_each(|kernel| check_product(kernel, &x, &weight, inputs + 7));
    }
}

#[test]
fn the_largest_activations_and_weights_do_not_overflow() {
    const INPUTS: usize = 8192;
    let x = [[3.0; INPUTS], [-3.0; INPUTS], [0.0; INPUTS]].concat();
    let weight = [[1.0; INPUTS], [-1.0; INPUTS], [0.0; INPUTS]].concat();
    Kernel::available().for_each(|kernel| check_product(kernel, &x, &weight, INPUTS));
}

#[test]
fn every_kernel_attends_as_the_portable_one() {
    let shape = AttentionShape { hidden: 52, heads: 2 };
    let qkv = uniform(&mut ChaCha8Rng::seed_from_u64(2), 37 * 3 * shape.hidden);
    let attend = |kernel| {
        let mut context = vec![f32::NAN; 30 * shape.hidden];
        Attention::default().attend(kernel, shape, &qkv, 5..35, &mut context);
        context
    };
    Kernel::available().for_each(|kernel| assert_eq!(attend(kernel), attend(Kernel::PORTABLE)));
}

#[test]
fn the_fitted_functions_are_as_close_as_they_claim() {
    let normal = Normal::standard();
    for x in (-3000..=3000).map(|i| f64::from(i) / 100.0) {
        let [gelu, slope] = [rows::gelu, rows::gelu_derivative].map(|f| f64::from(f(x as f32)));
        assert!((gelu - x * normal.cdf(x)).abs() < 2.5e-4, "{x}");
        assert!((slope - normal.cdf(x) - x * normal.pdf(x)).abs() < 3e-4, "{x}");
        assert!((f64::from(rows::exp(-x.abs() as f32)) * x.abs().exp() - 1.0).abs() < 1e-5, "{x}");
    }
}

/// `scripts/test-arm` names the kernel that each processor it emulates must get.
#[test]
#[ignore = "needs a known processor"]
fn the_best_kernel_is_the_one_for_this_processor() {
    assert_eq!(Kernel::best().name(), std::env::var("ENN_KERNEL").unwrap());
}
