//! The ways to train: Hu and Khan's, their baselines, and Keith and O'Connor's word models.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    // The evidential ones differ in the terms that join the fit (Hu and Khan 2021, eq. 14).
    Enn,
    EnnOe,
    EnnAd,
    Mix,
    /// The largest softmax probability.
    Msp,
    McDropout,
    Temperature,
    /// Manifold-regularised calibration (Kong et al. 2020).
    Mrc,
    /// Outlier exposure.
    Oe,
    /// With an L1 penalty.
    Logistic,
    /// Multinomial naive Bayes.
    Mnb,
    /// Sparse deviations from the background frequencies of words.
    Sage,
}

impl Method {
    /// The first of each list is its default.
    pub const NEURAL: [Self; 9] = [
        Self::Mix,
        Self::Enn,
        Self::EnnOe,
        Self::EnnAd,
        Self::Msp,
        Self::McDropout,
        Self::Temperature,
        Self::Mrc,
        Self::Oe,
    ];
    pub const OF_WORDS: [Self; 3] = [Self::Logistic, Self::Mnb, Self::Sage];

    pub fn is_evidential(self) -> bool {
        matches!(self, Self::Enn | Self::EnnOe | Self::EnnAd | Self::Mix)
    }

    pub fn uses_outliers(self) -> bool {
        matches!(self, Self::EnnOe | Self::Mix | Self::Oe)
    }

    pub fn uses_off_manifold(self) -> bool {
        matches!(self, Self::EnnAd | Self::Mix | Self::Mrc)
    }
}

/// Its name in the options, quoted.
impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}
