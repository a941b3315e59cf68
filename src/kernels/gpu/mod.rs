//! The project's own CUDA kernels, and matrix products that write in place.
//!
//! Their buffers are candle's tensors, but they record nothing for candle's backward pass unless they
//! go through [`with_backward`].

pub mod attention;
#[cfg_attr(not(feature = "cuda"), path = "no_driver.rs")]
mod driver;
pub mod rows;

use candle_core::backend::BackendStorage;
use candle_core::{
    CpuStorage, CudaStorage, CustomOp2, Layout, Result, Shape, Storage, Tensor, bail,
};
pub use driver::{open, release_memory, unfilled};

use self::Argument::{Count, Real};
use self::driver::launch;

const WARP: usize = 32;
const THREADS_PER_BLOCK: usize = 128;

#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only the driver reads the fields"))]
enum Argument<'a> {
    Tensor(&'a Tensor),
    /// An `unsigned`.
    Count(usize),
    Real(f32),
}

impl<'a> From<&'a Tensor> for Argument<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

/// A product of two f32 matrices that is yet to be computed.
#[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only the driver reads the fields"))]
pub struct Product<'a> {
    pub left: &'a Tensor,
    pub right: &'a Tensor,
    pub scale: f32,
    /// Otherwise the factors are rounded to TF32, which has the digits of f16 and the range of f32.
    pub is_exact: bool,
}

impl Product<'_> {
    pub fn scaled(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    pub fn write(&self, output: &Tensor) -> Result<()> {
        driver::multiply(self, 0.0, output)
    }

    pub fn add_to(&self, output: &Tensor) -> Result<()> {
        driver::multiply(self, 1.0, output)
    }

    /// Gives the product, added in place to `sum` if there is one.
    pub fn plus(&self, sum: Option<Tensor>) -> Result<Tensor> {
        sum.map_or_else(|| self.compute(), |sum| self.add_to(&sum).map(|()| sum))
    }

    pub fn compute(&self) -> Result<Tensor> {
        let output = unfilled((self.left.dim(0)?, self.right.dim(1)?), self.left)?;
        self.write(&output).map(|()| output)
    }
}

/// Sums the squares of all the tensors' elements, and waits for the device only once.
pub fn sum_of_squares(tensors: &[Tensor]) -> Result<f32> {
    const WARPS: usize = 1024;
    let Some(first) = tensors.first() else { return Ok(0.0) };
    let sums = unfilled((tensors.len(), WARPS), first)?;
    for (i, tensor) in tensors.iter().enumerate() {
        let (sums, tensor) = (&sums.get(i)?, &tensor.contiguous()?);
        let arguments = [sums.into(), tensor.into(), Count(tensor.elem_count())];
        launch("sums_of_squares", WARPS * WARP, &arguments)?;
    }
    sums.sum_all()?.to_scalar()
}

/// Updates the weights and their two moments in place. `adam.cuh` names the `factors`.
pub fn adam(
    weights: &Tensor,
    [mean, square]: &[Tensor; 2],
    gradient: &Tensor,
    factors: [f32; 6],
) -> Result<()> {
    let gradient = &gradient.contiguous()?;
    let tensors = [weights, mean, square, gradient].map(Argument::from);
    let count = weights.elem_count();
    let arguments = tensors.into_iter().chain(factors.map(Real)).chain([Count(count)]);
    launch("adam", count, &Vec::from_iter(arguments))
}

type Gradients = (Option<Tensor>, Option<Tensor>);

/// Tells candle that `result` came from `inputs`, and how its gradient gives theirs.
pub fn with_backward(
    result: Tensor,
    [first, second]: [&Tensor; 2],
    backward: impl Fn(&Tensor) -> Result<Gradients> + Send + Sync + 'static,
) -> Result<Tensor> {
    first.apply_op2(second, Computed { result, backward })
}

struct Computed<F> {
    /// It owns all of its storage.
    result: Tensor,
    backward: F,
}

impl<F: Fn(&Tensor) -> Result<Gradients>> CustomOp2 for Computed<F> {
    fn name(&self) -> &'static str {
        "a kernel's result"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        bail!("a kernel needs tensors on the GPU")
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let (storage, layout) = self.result.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else { bail!("a kernel's result is on the GPU") };
        Ok((storage.try_clone(layout)?, layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor, grad: &Tensor) -> Result<Gradients> {
        (self.backward)(&grad.contiguous()?)
    }
}
