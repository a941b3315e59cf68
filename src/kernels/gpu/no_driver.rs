//! What a build without CUDA has in place of `driver.rs`, so that the rest is compiled in every build.

use candle_core::{Device, Error, Result, Shape, Tensor};

use super::{Argument, Product};

fn absent<T>() -> Result<T> {
    Err(Error::NotCompiledWithCudaSupport)
}

pub fn open(_number: usize) -> Result<Device> {
    absent()
}

pub fn release_memory(_: &Device) -> Result<()> {
    absent()
}

pub fn unfilled(_: impl Into<Shape>, _like: &Tensor) -> Result<Tensor> {
    absent()
}

pub(super) fn launch(_name: &str, _threads: usize, _: &[Argument]) -> Result<()> {
    absent()
}

pub(super) fn multiply(_: &Product, _kept: f32, _output: &Tensor) -> Result<()> {
    absent()
}
