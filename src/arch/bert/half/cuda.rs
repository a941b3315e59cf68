//! Launching the kernel of `attention.cu`, which `build.rs` compiles.
#![allow(unsafe_code)]

use candle_core::backend::BackendStorage;
use candle_core::cuda_backend::WrapErr;
use candle_core::cuda_backend::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_core::{
    CpuStorage, CudaStorage, CustomOp2, Device, Layout, Result, Shape, Tensor, bail,
};
use half::f16;

use crate::arch::bert::Config;
use crate::model::Batch;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/attention.ptx"));
const THREADS_PER_BLOCK: u32 = 128;

pub struct Fused {
    /// The start and the end of each token's text.
    spans: Tensor,
    heads: usize,
    head_size: usize,
}

impl Fused {
    /// `None` unless the device is CUDA and the heads are those of MiniLM or BERT.
    pub fn new(batch: &Batch, config: &Config, device: &Device) -> Result<Option<Self>> {
        let (heads, head_size) = (config.heads, config.head_size());
        if !device.is_cuda() || ![32, 64].contains(&head_size) {
            return Ok(None);
        }
        let texts = batch.spans().iter();
        let ends =
            texts.flat_map(|text| text.clone().flat_map(|_| [text.start as u32, text.end as u32]));
        Ok(Some(Self { spans: Tensor::from_iter(ends, device)?, heads, head_size }))
    }

    pub fn attend(&self, qkv: &Tensor) -> Result<Tensor> {
        qkv.apply_op2_no_bwd(&self.spans, self)
    }
}

impl CustomOp2 for Fused {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        bail!("the fused attention needs a CUDA device")
    }

    fn cuda_fwd(
        &self,
        qkv: &CudaStorage,
        layout: &Layout,
        spans: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let (tokens, hidden) = (self.spans.elem_count() / 2, self.heads * self.head_size);
        if layout.contiguous_offsets() != Some((0, tokens * 3 * hidden)) {
            bail!("the fused attention needs one whole row for each token");
        }
        let device = qkv.device();
        let kernel =
            device.get_or_load_custom_func(&format!("attend_{}", self.head_size), "pg_enn", PTX)?;
        let (mut context, count) = (device.alloc_zeros::<f16>(tokens * hidden)?, tokens as u32);
        let mut launch = kernel.builder();
        launch
            .arg(qkv.as_cuda_slice::<f16>()?)
            .arg(spans.as_cuda_slice::<u32>()?)
            .arg(&mut context)
            .arg(&count);
        let grid = LaunchConfig {
            grid_dim: (count.div_ceil(THREADS_PER_BLOCK), self.heads as u32, 1),
            block_dim: (THREADS_PER_BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the arguments are the kernel's, in order. Each buffer starts an allocation, so it
        // is aligned, and has a row for every token that the spans name.
        unsafe { launch.launch(grid) }.w()?;
        Ok((CudaStorage::wrap_cuda_slice(context, device.clone()), (tokens, hidden).into()))
    }
}
