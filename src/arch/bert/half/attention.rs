//! The choice of attention for one batch.

use candle_core::{Device, Result, Tensor};

use crate::arch::bert::{Config, Padding};
use crate::model::Batch;

/// A function from the tokens' queries, keys and values to their contexts.
pub type Attention = Box<dyn Fn(&Tensor) -> Result<Tensor>>;

/// The fused kernel where there is one for the size of the heads, or else candle's own operations.
pub fn of(batch: &Batch, config: Config, device: &Device) -> Result<Attention> {
    #[cfg(feature = "cuda")]
    if let Some(fused) = super::cuda::Fused::new(batch, &config, device)? {
        return Ok(Box::new(move |qkv| fused.attend(qkv)));
    }
    let padding = Padding::new(batch, device)?;
    Ok(Box::new(move |qkv| padding.attend(qkv, &config)))
}
