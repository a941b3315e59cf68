//! The two stored forms of an audit: one JSON object, or the encoding of the `postcard` crate.
//!
//! Both start with the format, the labels and the adjustment. So adjusting a sketch reads only the start,
//! and a later release adjusts as this one did.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::groups::GroupSums;
use super::ppi::CheckedSums;
use super::sample::Sample;
use super::{Adjustment, Audit};
use crate::opinion::{Labels, one_per_class};
use crate::prevalence::Sketch;
use crate::prevalence::stored::{MEMORY_PER_BYTE, Parsed, Written, parse, take};
use crate::support::error::listed;
use crate::support::memory;
use crate::support::watch::{Unwatched, Watch};
use crate::{Error, Result};

const FORMAT: u8 = 1;
const WHAT: &str = "prevalence audit";

/// An audit with its adjustment, which is `None` if no row was checked.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedAudit {
    pub audit: Audit,
    adjustment: Option<Adjustment>,
}

/// `Totals` is a sketch as it is written or as it is parsed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<Totals> {
    format: u8,
    labels: Labels,
    adjustment: Option<Adjustment>,
    groups: GroupSums,
    sample: Sample,
    #[serde(deserialize_with = "one_per_class")]
    sums: Vec<CheckedSums>,
    totals: Totals,
}

impl Audit {
    pub fn finish(self, watch: &dyn Watch) -> Result<FinishedAudit> {
        Ok(FinishedAudit { adjustment: self.adjustment(watch)?, audit: self })
    }

    /// Makes it storable without the work of a fit, for a partial aggregate.
    #[cfg(feature = "pg")]
    pub(crate) fn unfitted(self) -> FinishedAudit {
        FinishedAudit { adjustment: None, audit: self }
    }
}

impl FinishedAudit {
    fn written(&self) -> Stored<Written<'_>> {
        let Audit { totals, groups, sample, sums } = &self.audit;
        Stored {
            format: FORMAT,
            labels: totals.labels().clone(),
            adjustment: self.adjustment.clone(),
            groups: groups.clone(),
            sample: sample.clone(),
            sums: sums.clone(),
            totals: totals.written(),
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_extend(&self.written(), Vec::new())
            .map_err(|cause| Error::malformed(WHAT, cause))
    }

    /// Reads bytes from anywhere, checking everything.
    pub fn from_bytes(mut bytes: &[u8], watch: &dyn Watch) -> Result<Self> {
        check_format(take(&mut { bytes }, WHAT)?)?;
        memory::require("read the audit", MEMORY_PER_BYTE * bytes.len())?;
        let head: Stored<()> = take(&mut bytes, WHAT)?;
        head.checked(|()| Sketch::from_bytes_watched(bytes, watch))
    }

    pub(crate) fn from_text_watched(text: &str, watch: &dyn Watch) -> Result<Self> {
        let stored: Stored<Parsed> = parse(text, WHAT, watch)?;
        check_format(stored.format)?;
        memory::require("store the audit", 2 * text.len())?;
        stored.checked(Parsed::checked)
    }

    /// Gives `sketch` as the audit in `bytes` corrects it.
    pub fn adjust(mut bytes: &[u8], sketch: Sketch) -> Result<Sketch> {
        check_format(take(&mut bytes, WHAT)?)?;
        let labels: Labels = take(&mut bytes, WHAT)?;
        if labels != *sketch.labels() {
            return Err(Error::unsuitable(
                format!(
                    "the audit has the labels {}, and the sketch {}",
                    listed(&labels),
                    listed(sketch.labels())
                ),
                "Audit the opinions that the sketch was made from.",
            ));
        }
        let adjustment = take::<Option<Adjustment>>(&mut bytes, WHAT)?.ok_or_else(|| {
            Error::unsuitable(
                "the audit has no checked row",
                "Give a random sample of the rows their true labels.",
            )
        })?;
        sketch.adjusted(adjustment)
    }
}

impl<Totals> Stored<Totals> {
    fn checked(self, read: impl FnOnce(Totals) -> Result<Sketch>) -> Result<FinishedAudit> {
        let Self { labels, adjustment, groups, sample, sums, totals, .. } = self;
        let totals = read(totals)?;
        let rows = totals.rows() + totals.ood();
        let check = || {
            let checked = CheckedSums::validate(&sums, labels.len())?;
            let is_plain = totals.adjustment().is_none()
                && totals.parts().iter().all(|it| it.priors().is_some());
            if labels != *totals.labels() || checked > rows || !is_plain {
                return Err(Error::malformed("total", "it is not that of the audit's rows"));
            }
            groups.validate(rows)?;
            sample.validate(checked, labels.len())?;
            adjustment.iter().try_for_each(|adjustment| adjustment.validate(&labels))
        };
        check().map_err(|cause| Error::malformed(WHAT, cause))?;
        Ok(FinishedAudit { audit: Audit { totals, groups, sample, sums }, adjustment })
    }
}

/// The text form, which reads back exactly.
impl fmt::Display for FinishedAudit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.written()).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for FinishedAudit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_text_watched(text, &Unwatched)
    }
}

fn check_format(format: u8) -> Result<()> {
    if format == FORMAT {
        Ok(())
    } else {
        Err(Error::malformed(WHAT, Error::invalid("format", FORMAT, format)))
    }
}
