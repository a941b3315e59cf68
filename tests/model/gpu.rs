//! The GPU's path, most of which a CPU can run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use candle_core::{Device, Tensor};
use pg_enn::arch::bert::{Backbone, Config, HalfEncoder};
use pg_enn::arch::{AdaptiveBudget, Network, TokenBudget};
use pg_enn::engine::{Precision, Runtime};
use pg_enn::model::Batch;
use pg_enn::model::exchange::Export;
use pg_enn::model::options::{Options, TrainingDefaults};
use pg_enn::support::watch::{Stop, Unwatched, Watch};
use pg_enn::{Error, Result};
use serde_json::json;

use crate::support::{
    assert_refused, cosine, encoder, gpu, minilm_with_heads, runtime, tiny, tiny_model,
};

fn assert_half_precision_follows_the_oracle(backbone: &Backbone, device: &Device, plain: &Batch) {
    let exact = encoder(backbone);
    let half = HalfEncoder::new(&exact, device).unwrap();
    for batch in [plain.clone(), plain.clone().with_dropout(1..=plain.spans().len() as u32)] {
        let expected = exact.states(&batch, &Stop::default()).unwrap();
        for (a, b) in half.states(&batch, &Stop::default()).unwrap().iter().zip(expected) {
            for (a, b) in [(&a.first, b.first), (&a.mean, b.mean), (&a.summary, b.summary)] {
                assert!(cosine(a, &b) > 0.9995, "{:?}: {}", backbone.config, cosine(a, &b));
            }
        }
    }
}

#[test]
fn half_precision_follows_the_oracle_with_and_without_dropout() {
    let batch = Batch::from_iter([&[2, 9, 3][..], &[2, 5, 6, 7, 8, 11, 3]]);
    for family in ["bert", "distilbert", "roberta"] {
        assert_half_precision_follows_the_oracle(&tiny(family), &Device::Cpu, &batch);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn half_precision_follows_the_oracle_on_a_gpu() {
    let batch = Batch::from_iter([3, 150, 17].map(|length| Vec::from_iter(2000..2000 + length)));
    for heads in [12, 6, 16] {
        assert_half_precision_follows_the_oracle(
            &minilm_with_heads(heads),
            &gpu().hardware(&Unwatched).unwrap().device,
            &batch,
        );
    }
}

#[test]
fn the_budget_fits_the_cap_and_halves_only_when_memory_runs_out() {
    assert_refused(
        TokenBudget::under(40 << 20, 40 << 20, 4096, 512),
        "enn.gpu_memory) is 42, above the limit of 40",
    );
    let mut budget = TokenBudget::under(56 << 20, 40 << 20, 4096, 512).unwrap();
    assert_eq!(budget, TokenBudget(4096));
    let failure = |code| -> Result<usize> { Err(Error::Tensor(candle_core::Error::msg(code))) };
    let fits =
        |tokens| if tokens > 1500 { failure("CUDA_ERROR_OUT_OF_MEMORY") } else { Ok(tokens) };
    assert_eq!(budget.spend(fits).unwrap(), 1024);
    assert_refused(budget.spend(|_| failure("CUDA_ERROR_LAUNCH_FAILED")), "LAUNCH_FAILED");
    assert_eq!(budget, TokenBudget(1024));
    assert_refused(budget.spend(|_| failure("CUDA_ERROR_OUT_OF_MEMORY")), "OUT_OF_MEMORY");
}

#[test]
fn a_budget_grows_back_when_memory_is_free_again() {
    let mut budget = AdaptiveBudget::new(TokenBudget(4096));
    let mut spend = |free: usize| {
        let short = || Error::Tensor(candle_core::Error::msg("CUDA_ERROR_OUT_OF_MEMORY"));
        budget.spend(|tokens| if tokens > free { Err(short()) } else { Ok(tokens) })
    };
    assert_refused(spend(0), "OUT_OF_MEMORY");
    assert_eq!(spend(usize::MAX).unwrap(), 4096);
    assert_eq!(spend(1500).unwrap(), 1024);
    let mut sizes = Vec::from_iter((0..300).map(|_| spend(usize::MAX).unwrap()));
    sizes.dedup();
    assert_eq!(sizes, [1024, 2048, 4096]);
}

#[test]
fn one_long_text_does_not_pad_many_short_ones_past_the_budget() {
    let lengths = [vec![8; 300], vec![512], vec![8; 211]].concat();
    let runs = Batch::padded_runs(lengths.iter().copied(), 4096);
    assert_eq!(runs, [0..300, 300..308, 308..512]);
}

#[test]
fn bert_base_trains_under_the_default_cap() {
    let config = json!({
        "model_type": "bert", "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12,
        "num_attention_heads": 12, "intermediate_size": 3072, "max_position_embeddings": 512,
    });
    let config = Config::parse(config.to_string().as_bytes()).unwrap();
    for given in [json!({}), json!({"tuning": "full"})] {
        let options = Options::parse(&given, TrainingDefaults::FINE_TUNING).unwrap();
        assert!(config.gpu_micro_batch(&options, 4096 << 20).unwrap().0 >= 2 * options.max_tokens);
    }
}

#[test]
fn an_export_fits_in_half_precision() {
    let folder = tempfile::tempdir().unwrap();
    Export::of(tiny_model(json!({}))).unwrap().write(folder.path(), &Unwatched).unwrap();
    let tensors =
        candle_core::safetensors::load(folder.path().join("model.safetensors"), &Device::Cpu)
            .unwrap();
    let largest = |it: &Tensor| it.abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
    assert!((1024.0..65_504.0).contains(&tensors.values().map(largest).fold(0.0, f32::max)));
}

#[test]
fn an_exit_waits_until_the_threads_have_left_their_work() {
    /// It exits from its first check, as a terminated backend does.
    struct Exiting<'a>(&'a Runtime, &'a AtomicBool);

    impl Watch for Exiting<'_> {
        fn check(&self) -> Result<()> {
            self.0.stop_and_wait(Duration::from_secs(60));
            assert!(self.1.load(Ordering::SeqCst));
            Ok(())
        }
    }

    let (runtime, has_left) = (runtime(1, Precision::Int8), AtomicBool::new(false));
    let outcome = runtime.run(&Exiting(&runtime, &has_left), |stop| {
        while stop.check().is_ok() {}
        std::thread::sleep(Duration::from_millis(100));
        has_left.store(true, Ordering::SeqCst);
        stop.check()
    });
    assert_refused(outcome, "cancelled");
}
