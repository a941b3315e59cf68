//! With the feature `cuda`, compiles the kernels by the `nvcc` that candle needs too. With
//! `ENN_SYSROOT`, links everything against the older C library in that folder.

use std::env;
use std::process::Command;

const FOLDER: &str = "src/kernels/gpu";

fn main() {
    println!("cargo::rerun-if-changed={FOLDER}");
    println!("cargo::rerun-if-env-changed=ENN_SYSROOT");
    if let Ok(root) = env::var("ENN_SYSROOT") {
        // pgrx adds the host's own folder to the search, and cargo puts this one before it.
        println!("cargo::rustc-link-search=native={root}/usr/lib64");
        println!("cargo::rustc-link-arg=--sysroot={root}");
        // The host's libgcc needs the host's C library, which is the one that the tests run with.
        println!("cargo::rustc-link-arg=-Wl,--allow-shlib-undefined");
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
