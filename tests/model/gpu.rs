//! The parts of the GPU's path that a CPU can run.

use candle_core::Device;
use pg_enn::arch::TokenBudget;
use pg_enn::arch::bert::HalfEncoder;
use pg_enn::model::Batch;
use pg_enn::watch::Stop;
use pg_enn::{Error, Result};

use crate::support::{assert_refused, cosine, encoder, tiny};

#[test]
fn half_precision_follows_the_oracle_with_and_without_dropout() {
    let plain = Batch::from_iter([&[2, 9, 3][..], &[2, 5, 6, 7, 8, 11, 3]]);
    for family in ["bert", "distilbert", "roberta"] {
        let exact = encoder(&tiny(family));
        let half = HalfEncoder::new(&exact, &Device::Cpu).unwrap();
        for batch in [plain.clone(), plain.clone().with_dropout(1..3)] {
            let expected = exact.states(&batch, || Ok(())).unwrap();
            for (a, b) in half.states(&batch, &Stop::default()).unwrap().iter().zip(expected) {
                for (a, b) in [(&a.first, b.first), (&a.mean, b.mean), (&a.summary, b.summary)] {
                    assert!(cosine(a, &b) > 0.9995, "{family}: {}", cosine(a, &b));
                }
            }
        }
    }
}

#[test]
fn the_budget_fits_the_cap_and_halves_only_when_memory_runs_out() {
    assert_refused(
        TokenBudget::under(40 << 20, 40 << 20, 4096),
        "enn.gpu_memory) is 42, above the limit of 40",
    );
    let mut budget = TokenBudget::under(56 << 20, 40 << 20, 4096).unwrap();
    assert_eq!(budget, TokenBudget(4096));
    let failure = |code| -> Result<usize> { Err(Error::Tensor(candle_core::Error::msg(code))) };
    let fits =
        |tokens| if tokens > 1500 { failure("CUDA_ERROR_OUT_OF_MEMORY") } else { Ok(tokens) };
    assert_eq!(budget.spend(fits).unwrap(), 1024);
    assert_refused(budget.spend(|_| failure("CUDA_ERROR_LAUNCH_FAILED")), "LAUNCH_FAILED");
    assert_eq!(budget, TokenBudget(1024));
    assert_refused(budget.spend(|_| failure("CUDA_ERROR_OUT_OF_MEMORY")), "OUT_OF_MEMORY");
}
