//! What a calibration stores about natural groups, whose texts move with their share. The module
//! `regimes` explains the model.

use serde::{Deserialize, Serialize};

use super::check_range;
use crate::Result;

/// The distribution of natural groups, and the line from their apparent log-odds to their true
/// offset.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Natural {
    /// The distribution of their apparent shares.
    pub shares: Beta,
    pub intercept: f64,
    pub damping: f64,
}

/// A Beta distribution, as pseudo-rows of the first and of the second class.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) struct Beta(pub f64, pub f64);

impl Beta {
    pub const FLAT: Self = Self(1.0, 1.0);
}

impl Natural {
    pub fn offset(&self, apparent: f64) -> f64 {
        self.intercept + self.damping * apparent
    }

    pub fn validate(&self) -> Result<()> {
        let Beta(first, second) = self.shares;
        check_range("a calibration's pseudo-rows", first, 1e-3..=1e3)?;
        check_range("a calibration's pseudo-rows", second, 1e-3..=1e3)?;
        check_range("a calibration's intercept", self.intercept, -30.0..=30.0)?;
        check_range("a calibration's damping", self.damping, 0.0..=2.0)
    }
}
