//! The ways to train: Hu and Khan's, their baselines, and Keith and O'Connor's word models.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrainingMethod {
    // The evidential ones differ in the terms that join the fit (Hu and Khan 2021, eq. 14).
    Enn,
    EnnOe,
    EnnAd,
    Mix,
    /// Maximum softmax probability, which is the usual baseline for detecting outliers.
    Msp,
    McDropout,
    Temperature,
    /// Manifold-regularised calibration (Kong et al. 2020).
    Mrc,
    /// Outlier exposure, which trains a softmax toward the uniform distribution on outliers.
    Oe,
    /// Logistic regression with an L1 penalty.
    Logistic,
    /// Multinomial naive Bayes.
    Mnb,
    /// SAGE, which models each class by sparse deviations from the background frequencies of words.
    Sage,
}

impl TrainingMethod {
    /// These are the methods of the neural networks. The first of each list is its default.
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

/// A method is shown by its name in the options, in quotes.
impl fmt::Display for TrainingMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}
