//! The one model of a reader's errors.
//!
//! A row of a group is of class k with probability softmax(aₖ + b·zₖ + flagged·(cₖ + e·zₖ) + d·mₖ + uₖ).
//! Here z is the reader's log-odds, m is how far the group's mean z lies from the usual one, and u is the
//! group's own error. The coefficients are the site's error, which all its groups share.
//!
//! A [`prior::Prior`] says what to expect of them before any row is labeled. Validation, a calibration and an audit
//! all [`update()`] that belief to a [`Fit`]. A [`Prediction`] applies either to a group's rows.

mod gaussian;

mod flags;

mod probabilities;

mod prior;

mod fit;

mod shift;

mod predict;

mod regression;

mod update;

mod adjustment;

mod calibration;

pub use adjustment::{Adjustment, AuditedTable, Scope};
pub use calibration::{Calibration, HeldOut, LabeledRow};
pub use fit::{Context, Fit};
pub use flags::FlagOdds;
pub use gaussian::{Gaussian, Local};
pub use predict::{Errors, Prediction, Share, Source, unexpected_flags};
pub use prior::{PriorChoice, UNVALIDATED};
pub use update::{LabeledTable, update, update_group};
