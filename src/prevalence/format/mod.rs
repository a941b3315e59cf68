//! The stored forms of sketches, audits and the states of aggregates.
//!
//! Sketches and audits have a text form, which is one JSON object, and a binary form in the encoding of the
//! `postcard` crate. Both start with the format's number. Only the newest format is written, and an older one is
//! converted as it is read.

mod encoding;

mod old_calibration;

mod old_sketch;

mod sketch;

mod audit;

mod state;

pub(crate) use old_calibration::convert_manifest;
pub use state::{Accumulator, Row};
