//! What an estimate assumes before it sees a row, and where each number comes from.
//!
//! A sketch stores the priors that it was made with, so a change here alters no stored answer. The
//! constants that sketches of format 1 rely on must never change.

use std::collections::BTreeMap;

use once_cell::sync::Lazy;
use serde::{Deserialize, Serialize};

use super::flagged::FlagPrior;
use super::regimes::ExpectedErrors;
use super::site::SitePrior;
use super::{Calibration, check_range};
use crate::Result;
use crate::opinion::Fingerprint;

/// Release 0.1.0 set these by judgement, and sketches of format 1 rely on them. They remain the
/// priors of a model on its own domain, where `make bench BENCH=prevalence` checks them.
pub(super) mod home {
    /// The standard deviation of a class's log-odds error before any row is seen.
    pub const STD_ERROR: f64 = 0.28;
    /// The standard deviation of a group's own log-odds error before any group is seen.
    pub const DRIFT: f64 = 0.4;
    /// The damping of a natural group before any group is seen.
    pub const DAMPING: f64 = 0.4;
    /// The probability that a group is natural, with and without a calibration on groups. Raising it
    /// lowers the error on natural groups a little, and raises that on shifted ones a lot.
    pub const NATURAL_IF_GROUPED: f64 = 0.7;
    pub const NATURAL_IF_UNGROUPED: f64 = 0.5;
}

/// Release 0.1.0 set these by judgement for a model on a new domain. Only format 1 uses them.
pub(super) mod format_1 {
    pub const DRIFT: f64 = 0.85;
    pub const DAMPING: f64 = 0.15;
    pub const NATURAL: f64 = 0.85;
}

/// These are set by judgement. Sketches of format 2 rely on them without storing them, so a change needs a
/// new format.
pub(super) mod format_2 {
    /// The standard deviation of the error in a share among flagged rows, which no calibration measures.
    pub const FLAGGED_ERROR: f64 = 0.15;
    /// The far part of a group's false alarms varies as that of this many rows would.
    pub const SPLIT_ROWS: f64 = 10.0;
    /// A count is a whole number, and a normal curve around a small one needs this much more variance.
    pub const ROUNDING: f64 = 0.25;
    /// A large correction fits no group exactly. A group's own error is this part of it.
    pub const TRANSFER_ERROR: f64 = 0.25;
    /// What is left of a shared error mostly stretches or shrinks a difference, which cannot change its
    /// sign. Up to this part of the difference, it is taken to be of that kind.
    pub const MAX_STRETCH: f64 = 0.35;
}

/// With this many held-out rows of a class, the model's probabilities and its plain error rates count
/// equally. The simulation in `tests/prevalence/weak_models.rs` checks it.
const TRUSTED_ROWS: f64 = 20.0;

/// The probability that a group holds foreign rows, before its flags are counted. It is set by
/// judgement, and matters only in groups of a few rows.
const FOREIGN: f64 = 0.05;

/// On a model's own domain, this part of the false alarms is far from the training rows, and their
/// rate varies between groups as a gamma distribution of this shape does. Both are set by judgement,
/// and checked by the news text of `make bench BENCH=prevalence`.
const FAR_PART: f64 = 0.25;
const FLAG_SHAPE: f64 = 4.0;

/// An audit that is this much likelier if the prior's deviations are `WIDENING` times as large shows a
/// site that the prior did not foresee. That happens by chance in under one audit in a hundred.
pub(super) const SURPRISE: f64 = 30.0;
pub(super) const WIDENING: f64 = 3.0;

/// The fitted prior is the best for single groups. An audit says far more of the whole table, where a
/// prior that is this much wider costs little, and keeps the coverage on a site that is unlike the others.
/// `make bench BENCH="sites dev audited"` checks it.
pub(super) const TABLE_WIDENING: f64 = 1.5;

/// `make bench BENCH=priors` fits and writes this file. It has an entry for the weights of each
/// built-in model, and one for all other models.
static FITTED: Lazy<BTreeMap<String, NewSite>> = Lazy::new(|| {
    serde_json::from_str(include_str!("priors.json")).expect("a test reads the fitted priors")
});

/// What is known of a two-class model's errors on a site, and of its false alarms there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSite {
    pub(super) errors: SitePrior,
    pub(super) flags: FlagPrior,
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Priors {
    pub errors: ErrorModel,
    pub flags: FlagPrior,
    /// See [`TRUSTED_ROWS`].
    pub trusted_rows: f64,
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum ErrorModel {
    /// Two classes, on a site that the model was not validated on.
    Site(Box<SitePrior>),
    /// Two classes, on the model's own domain.
    Regimes(ExpectedErrors),
    /// More classes. `drift` is the standard deviation of a group's own log-odds error, and `site`
    /// that of the error which a new site adds.
    Shifted { drift: f64, site: f64 },
}

impl NewSite {
    /// Finds the fitted priors of a built-in model, or else adapts the general ones.
    fn of(weights: Option<Fingerprint>, calibration: &Calibration) -> Self {
        let own = weights.and_then(|weights| FITTED.get(&weights.to_string()));
        own.cloned().unwrap_or_else(|| {
            let Self { errors, flags } = FITTED["general"].clone();
            Self { errors: errors.around(calibration.classes[1].prior), flags }
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.errors.validate().and_then(|()| self.flags.validate())
    }
}

impl Priors {
    /// `site` is what `enn_calibrate` has learned of the user's site, if anything.
    pub fn of(
        calibration: &Calibration,
        weights: Option<Fingerprint>,
        site: Option<&NewSite>,
    ) -> Self {
        let (errors, flags) = match (calibration.new_domains, calibration.classes()) {
            (true, 2) => {
                let NewSite { errors, flags } =
                    site.cloned().unwrap_or_else(|| NewSite::of(weights, calibration));
                (ErrorModel::Site(Box::new(errors)), flags)
            }
            (true, _) => {
                let NewSite { errors, flags } = &FITTED["general"];
                let (drift, site) = (errors.typical_drift(), errors.offset_deviation());
                (ErrorModel::Shifted { drift, site }, *flags)
            }
            (false, 2) => {
                (ErrorModel::Regimes(ExpectedErrors::of(calibration)), home_flags(calibration))
            }
            (false, _) => {
                let errors = ErrorModel::Shifted { drift: calibration.drift, site: 0.0 };
                (errors, home_flags(calibration))
            }
        };
        Self { errors, flags, trusted_rows: TRUSTED_ROWS }
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        check_range("a prior's trusted rows", self.trusted_rows, 1.0..=1e6)?;
        self.flags.validate()?;
        let is_binary = !matches!(self.errors, ErrorModel::Shifted { .. });
        if is_binary != (classes == 2) {
            return Err(crate::Error::malformed(
                "prior",
                format!("it is not for {classes} classes"),
            ));
        }
        match &self.errors {
            ErrorModel::Site(site) => site.validate(),
            ErrorModel::Regimes(errors) => errors.validate(),
            ErrorModel::Shifted { drift, site } => {
                check_range("a prior's drift", *drift, 0.0..=10.0)?;
                check_range("a prior's site error", *site, 0.0..=10.0)
            }
        }
    }
}

/// Expects the false alarms that the held-out rows showed, with one more for those that they missed.
fn home_flags(calibration: &Calibration) -> FlagPrior {
    let odds =
        ((calibration.flagged() + 1.0) / (calibration.kept() + 1.0)).min(FlagPrior::MAX_ODDS);
    let odds = [1.0 - FAR_PART, FAR_PART].map(|part| part * odds);
    FlagPrior { odds, shape: FLAG_SHAPE, foreign: FOREIGN }
}
