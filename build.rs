//! With the feature `cuda`, compiles the kernels by the `nvcc` that candle needs too. With
//! `ENN_SYSROOT`, links the extension against the older C library in that folder.

use std::env;
use std::process::Command;

const FOLDER: &str = "src/kernels/gpu";

fn main() {
    println!("cargo::rerun-if-changed={FOLDER}");
    println!("cargo::rerun-if-env-changed=ENN_SYSROOT");
    if let Ok(root) = env::var("ENN_SYSROOT") {
        // The compiler's own folders lead to the host's library, so these must come before them.
        for flag in [format!("--sysroot={root}"), format!("-L{root}/usr/lib64")] {
            println!("cargo::rustc-link-arg-cdylib={flag}");
        }
    }
    if env::var_os("CARGO_FEATURE_CUDA").is_some() {
        let source = format!("{FOLDER}/kernels.cu");
        let ptx = format!("{}/kernels.ptx", env::var("OUT_DIR").expect("cargo sets it"));
        // The driver compiles this for any later architecture.
        let status =
            Command::new("nvcc").args(["--ptx", "-arch=compute_80", &source, "-o", &ptx]).status();
        assert!(status.expect("nvcc must be on the PATH").success(), "nvcc failed on {source}");
    }
}
