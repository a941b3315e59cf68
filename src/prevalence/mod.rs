//! The share of each label in a group of rows.
//!
//! Opinions are added to a [`Sketch`], which merges exactly and carries the [`Calibration`] of each
//! model that it has met. An [`Estimator`] turns the sketch into a [`Posterior`]. An [`Audit`] of checked
//! rows corrects a sketch for the errors of the user's own site.
//!
//! Each module depends only on those declared above it.

mod math;

mod posterior;

mod sketch;

mod model;

mod versions;

mod classic;

mod audit;

mod estimate;

mod compare;

mod evaluate;

mod format;

pub use audit::{Audit, FittedAudit, Membership};
pub(crate) use classic::ReadMe;
pub use classic::{Profiles, likelihoods};
pub use compare::{Change, Comparison, q_values};
pub use estimate::{Estimate, Estimator, Target};
pub use evaluate::{Score, evaluate};
pub(crate) use format::convert_manifest;
pub use format::{Accumulator, Row};
pub use model::{Calibration, LabeledRow};
pub use posterior::{Level, Posterior};
pub use sketch::Weight;
pub use versions::Sketch;
