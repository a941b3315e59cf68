//! How many tokens go through a network at once.

use crate::Result;
use crate::support::error::within_limit;

/// A larger batch than this keeps a GPU no busier.
const MAX_BATCH_TOKENS: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenBudget(pub usize);

impl TokenBudget {
    /// Allows as many tokens as fit in `cap` bytes beside the `fixed` ones. It is an error if a text of
    /// `longest` tokens would not fit.
    pub fn under(cap: usize, fixed: usize, per_token: usize, longest: usize) -> Result<Self> {
        let least = (fixed + longest * per_token).div_ceil(1 << 20);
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
                Err(error) if self.0 > 1 && error.is_out_of_device_memory() => self.0 /= 2,
                outcome => return outcome,
            }
        }
    }
}

/// A budget that shrinks when the device is out of memory, and tries for more again later, since the
/// process that took the memory may have gone.
#[derive(Clone, Copy, Debug)]
pub struct AdaptiveBudget {
    full: TokenBudget,
    now: TokenBudget,
    successes: usize,
}

impl AdaptiveBudget {
    /// The budget doubles after this many pieces of work in a row that had enough memory.
    const PATIENCE: usize = 64;

    pub fn new(full: TokenBudget) -> Self {
        Self { full, now: full, successes: 0 }
    }

    /// `work` may run several times, so it must change nothing until it has succeeded.
    pub fn spend<T>(&mut self, work: impl FnMut(usize) -> Result<T>) -> Result<T> {
        if self.successes == Self::PATIENCE {
            (self.now.0, self.successes) = ((2 * self.now.0).min(self.full.0), 0);
        }
        let before = self.now;
        let outcome = self.now.spend(work);
        self.successes = if self.now == before { self.successes + 1 } else { 0 };
        if outcome.is_err() {
            self.now = before;
        }
        outcome
    }
}
