//! The calls into CUDA and cuBLAS that candle does not offer.
#![allow(unsafe_code)]

use std::ptr::{from_mut, from_ref};

use candle_core::cuda_backend::WrapErr;
use candle_core::cuda_backend::cudarc::cublas::{self, sys as blas};
use candle_core::cuda_backend::cudarc::driver::{
    DevicePtr, LaunchConfig, PushKernelArg, result, sys,
};
use candle_core::{DType, Device, Result, Shape, Storage, Tensor, bail};

use super::{Argument, Product, THREADS_PER_BLOCK};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

/// Opens a GPU with one stream for all threads, where candle's default is one for each.
pub fn open(number: usize) -> Result<Device> {
    let device = Device::new_cuda_with_stream(number)?;
    // SAFETY: all work on this device goes through its one stream, which orders it. The events would
    // only order several streams, at the price of two for each tensor.
    unsafe { device.as_cuda_device()?.disable_event_tracking() };
    if let Some(pool) = memory_pool(&device)? {
        // By default every wait for the device gives freed memory back, and the next step maps it anew.
        let (kept, mut bytes) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: the pool is the device's own, and this attribute is a 64-bit integer.
        unsafe { result::mem_pool::set_attribute(pool, kept, from_mut(&mut bytes).cast()) }.w()?;
    }
    Ok(device)
}

/// Gives the memory that no tensor holds back to the driver.
pub fn release_memory(device: &Device) -> Result<()> {
    if let Some(pool) = memory_pool(device)? {
        device.synchronize()?;
        // SAFETY: the pool is the device's own.
        unsafe { result::mem_pool::trim_to(pool, 0) }.w()?;
    }
    Ok(())
}

fn memory_pool(device: &Device) -> Result<Option<sys::CUmemoryPool>> {
    let stream = device.as_cuda_device()?.cuda_stream();
    let context = stream.context();
    context.bind_to_thread().w()?;
    // SAFETY: the handle is that of an open device.
    let pool = || unsafe { result::device::get_mem_pool(context.cu_device()) }.w();
    context.has_async_alloc().then(pool).transpose()
}

/// Makes a tensor beside `like`, and of its type, for a kernel to fill.
pub fn unfilled(shape: impl Into<Shape>, like: &Tensor) -> Result<Tensor> {
    // SAFETY: every bit pattern is a float, and the host reads only what a kernel has written.
    unsafe { Tensor::empty(shape, like.dtype(), like.device()) }
}

/// Gives the address on the device of a tensor's first element.
fn address(tensor: &Tensor) -> Result<u64> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cuda(storage) = &*storage else { bail!("a kernel needs a tensor on the GPU") };
    let stream = storage.device.cuda_stream();
    let start = match tensor.dtype() {
        DType::F16 => storage.as_cuda_slice::<half::f16>()?.device_ptr(&stream).0,
        DType::U32 => storage.as_cuda_slice::<u32>()?.device_ptr(&stream).0,
        _ => storage.as_cuda_slice::<f32>()?.device_ptr(&stream).0,
    };
    Ok(start + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64)
}

/// Runs a kernel of `kernels.cu` on at least `threads` threads. Its first argument is its output.
pub(super) fn launch(name: &str, threads: usize, arguments: &[Argument]) -> Result<()> {
    let Some(Argument::Tensor(output)) = arguments.first() else { bail!("{name} has no output") };
    // The driver reads as many bytes of a slot as the kernel's parameter has, and those come first.
    let slot = |argument: &Argument| match *argument {
        Argument::Tensor(tensor) if tensor.is_contiguous() => address(tensor),
        Argument::Tensor(_) => bail!("{name} needs contiguous tensors"),
        Argument::Count(count) => Ok(u32::try_from(count)?.into()),
        Argument::Real(real) => Ok(real.to_bits().into()),
    };
    let slots = arguments.iter().map(slot).collect::<Result<Vec<u64>>>()?;
    let kernel = output.device().as_cuda_device()?.get_or_load_custom_func(name, "pg_enn", PTX)?;
    let mut builder = kernel.builder();
    for slot in &slots {
        builder.arg(slot);
    }
    let grid = LaunchConfig {
        grid_dim: (threads.div_ceil(THREADS_PER_BLOCK).try_into()?, 1, 1),
        block_dim: (THREADS_PER_BLOCK as u32, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the callers are in this folder. Each passes its kernel's parameters in order, and takes
    // the counts from the shapes of the tensors. The stream frees a tensor only after the kernel.
    unsafe { builder.launch(grid) }.w().map(drop)
}

/// Sets `output` to the product plus `kept` times itself.
pub(super) fn multiply(product: &Product, kept: f32, output: &Tensor) -> Result<()> {
    let Product { left, right, scale, is_exact } = product;
    let ((rows, inner), columns) = (left.dims2()?, right.dim(1)?);
    let are_floats = [left, right, output].iter().all(|it| it.dtype() == DType::F32);
    if !are_floats
        || right.dims2()? != (inner, columns)
        || output.elem_count() != rows * columns
        || !output.is_contiguous()
    {
        bail!("cannot multiply {left:?} by {right:?} into {output:?}");
    }
    let layout = |matrix: &Tensor| -> Result<(_, i32)> {
        match matrix.dims2()? {
            (_, width) if matrix.is_contiguous() => {
                Ok((blas::cublasOperation_t::CUBLAS_OP_N, width.try_into()?))
            }
            (height, _) if matrix.t()?.is_contiguous() => {
                Ok((blas::cublasOperation_t::CUBLAS_OP_T, height.try_into()?))
            }
            _ => bail!("a product needs a contiguous matrix, or the transpose of one"),
        }
    };
    let ((left_order, left_stride), (right_order, right_stride)) = (layout(left)?, layout(right)?);
    let arithmetic = match is_exact {
        true => blas::cublasComputeType_t::CUBLAS_COMPUTE_32F,
        false => blas::cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32,
    };
    let (device, float) = (output.device().as_cuda_device()?, blas::cudaDataType::CUDA_R_32F);
    device.cuda_stream().context().bind_to_thread().w()?;
    // SAFETY: the types, shapes and layouts were checked above. cuBLAS counts by columns, so it is
    // asked for the transpose, which is the transposes' product in the other order.
    unsafe {
        cublas::result::gemm_ex(
            *device.cublas_handle().handle(),
            right_order,
            left_order,
            columns.try_into()?,
            rows.try_into()?,
            inner.try_into()?,
            from_ref(scale).cast(),
            address(right)? as _,
            float,
            right_stride,
            address(left)? as _,
            float,
            left_stride,
            from_ref(&kept).cast(),
            address(output)? as _,
            float,
            columns.try_into()?,
            arithmetic,
            blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        )
    }
    .w()
}
