//! How many tokens go through a network at once.

use crate::error::within_limit;
use crate::model::MAX_TOKENS;
use crate::{Error, Result};

/// A larger batch than this keeps a GPU no busier.
const MAX_BATCH_TOKENS: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenBudget(pub usize);

impl TokenBudget {
    /// Allows as many tokens as fit in `cap` bytes beside the `fixed` ones. It is an error if the
    /// longest text would not fit.
    pub fn under(cap: usize, fixed: usize, per_token: usize) -> Result<Self> {
        let least = (fixed + MAX_TOKENS * per_token).div_ceil(1 << 20);
        within_limit(
            "the GPU memory in MB that this model needs (see enn.gpu_memory)",
            least,
            cap >> 20,
        )?;
        Ok(Self(((cap - fixed) / per_token).min(MAX_BATCH_TOKENS)))
    }

    /// Runs `work`, and whenever the device is out of memory runs it again on half the tokens.
    /// Other processes share the device, so the cap alone cannot prevent that.
    pub fn spend<T>(&mut self, mut work: impl FnMut(usize) -> Result<T>) -> Result<T> {
        loop {
            match work(self.0) {
                Err(error) if self.0 > 1 && is_out_of_memory(&error) => self.0 /= 2,
                outcome => return outcome,
            }
        }
    }
}

/// candle passes on the errors of the driver and of cuBLAS only as text.
fn is_out_of_memory(error: &Error) -> bool {
    let Error::Tensor(cause) = error else { return false };
    ["CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED"]
        .iter()
        .any(|code| cause.to_string().contains(code))
}
