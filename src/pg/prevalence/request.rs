//! The label and level given to `prevalence_posterior`, which travel in its state.

use serde::{Deserialize, Serialize};

use crate::pg::error::{Code, Error, Result};
use crate::pg::labels::with_hint_on_models;
use crate::pg::runtime::Interrupts;
use crate::prevalence::{Accumulator, Estimate, Estimator, Level, Target};

#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    pub label: Option<String>,
    pub level: Option<f64>,
}

impl Request {
    /// Empty for the defaults, so that the commonest call allocates nothing for each row.
    #[inline]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        if self.label.is_none() && self.level.is_none() {
            return Ok(Vec::new());
        }
        level_or_default(self.level)?;
        postcard::to_extend(self, Vec::with_capacity(32)).map_err(Error::internal)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        Ok(postcard::from_bytes(bytes)
            .map_err(|cause| crate::Error::malformed("request", cause))?)
    }
}

pub fn level_or_default(level: Option<f64>) -> Result<Level> {
    Ok(level.map_or(Ok(Level::DEFAULT), Level::new)?)
}

/// Computes the estimate that a finished state was asked for.
pub fn answer(state: &Accumulator) -> Result<Estimate> {
    let Request { label, level } = Request::from_bytes(&state.request)?;
    super::remarks::on_sketch(&state.sketch);
    let (target, level) = (Target::Label(label), level_or_default(level)?);
    state.sketch.estimate(&target, level, Estimator::Auto, &Interrupts).map_err(with_hint_on_models)
}

pub fn require_same(state: &Accumulator, request: &[u8]) -> Result<()> {
    if state.request == request {
        return Ok(());
    }
    let message = "the label and level of prevalence_posterior must be the same in a whole group";
    Err(Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message)
        .with_hint("Group by them too, or call enn_prevalence() on one prevalence_agg()."))
}

pub fn merge(state: &mut Accumulator, other: &Accumulator) -> Result<()> {
    require_same(state, &other.request)?;
    Ok(state.sketch.merge(&other.sketch)?)
}
