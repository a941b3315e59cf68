//! With the feature `cuda`, compiles the attention kernel by the `nvcc` that candle needs too.

use std::env;
use std::process::Command;

const SOURCE: &str = "src/arch/bert/half/attention.cu";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    if env::var_os("CARGO_FEATURE_CUDA").is_some() {
        let ptx = format!("{}/attention.ptx", env::var("OUT_DIR").expect("cargo sets it"));
        // The driver compiles this for any later architecture.
        let status =
            Command::new("nvcc").args(["--ptx", "-arch=compute_75", SOURCE, "-o", &ptx]).status();
        assert!(status.expect("nvcc must be on the PATH").success(), "nvcc failed on {SOURCE}");
    }
}
