//! A stored audit has its format, its groups, its sample, the sums of its checked rows, and last a sketch of all
//! its rows. Format 1 also had a fit, which is now made from those when it is needed.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use super::encoding::{MEMORY_PER_BYTE, check_format, format_of, parse, take};
use super::old_sketch;
use super::sketch::{Parsed, Written};
use crate::opinion::{Labels, one_per_class};
use crate::prevalence::audit::Audit;
use crate::prevalence::sketch::groups::{self, Groups, MAX_GROUPS, Sums};
use crate::prevalence::sketch::sample::{self, CheckedRow, Sample};
use crate::prevalence::sketch::{CheckedTallies, Weight};
use crate::prevalence::versions::Sketch;
use crate::support::watch::Watch;
use crate::support::{bounded, memory};
use crate::{Error, Result};

const WHAT: &str = "prevalence audit";

/// `Rows` is a sketch as it is written or as it is parsed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<Rows> {
    format: u8,
    groups: Groups,
    sample: Sample,
    checked: CheckedTallies,
    rows: Rows,
}

impl Audit {
    /// The format that is written. It is the first byte of the binary form.
    pub const FORMAT: u8 = 2;

    fn written(&self) -> Stored<Written<'_>> {
        let (groups, sample, checked) =
            (self.groups.clone(), self.sample.clone(), self.checked.clone());
        Stored { format: Self::FORMAT, groups, sample, checked, rows: self.rows.written() }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_extend(&self.written(), Vec::new())
            .map_err(|cause| Error::malformed(WHAT, cause))
    }

    /// Reads bytes from anywhere, checking everything.
    pub fn from_bytes(mut bytes: &[u8], watch: &dyn Watch) -> Result<Self> {
        let format = check_format(take(&mut { bytes }, WHAT)?, WHAT, Self::FORMAT)?;
        memory::require("read the audit", MEMORY_PER_BYTE * bytes.len())?;
        let head: Stored<()> = match format {
            Self::FORMAT => take(&mut bytes, WHAT)?,
            _ => take::<Format1<()>>(&mut bytes, WHAT)?.converted(),
        };
        head.checked(|()| Sketch::from_bytes(bytes, watch))
    }

    pub fn from_text(text: &str, watch: &dyn Watch) -> Result<Self> {
        let format = format_of(text, WHAT, Self::FORMAT, watch)?;
        memory::require("store the audit", 2 * text.len())?;
        let sketch = |parsed: Parsed| parsed.validated()?.sketch();
        match format {
            Self::FORMAT => parse::<Stored<Parsed>>(text, WHAT, watch)?.checked(sketch),
            _ => parse::<Format1<_>>(text, WHAT, watch)?
                .converted()
                .checked(|old| sketch(Parsed::converted(old)?)),
        }
    }
}

impl<Rows> Stored<Rows> {
    fn checked(self, read: impl FnOnce(Rows) -> Result<Sketch>) -> Result<Audit> {
        let Self { groups, sample, checked, rows, .. } = self;
        let rows = read(rows)?;
        let (classes, count) = (rows.labels().len(), rows.rows() + rows.ood());
        let check = || {
            checked.validate(classes)?;
            let checked = checked.totals(classes)[0].rows;
            if checked > count || rows.adjustment.is_some() {
                return Err(Error::malformed("total", "it is not that of the audit's rows"));
            }
            groups.validate(count, classes)?;
            sample.validate(checked, classes)
        };
        check().map_err(|cause| Error::malformed(WHAT, cause))?;
        // Format 1 kept more groups of many classes than there is room for now.
        let mut audit = Audit { rows, groups: Groups::default(), sample, checked };
        audit.groups.merge(&groups, classes);
        Ok(audit)
    }
}

/// The text form, which reads back exactly.
impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.written()).map_err(|_| fmt::Error)?)
    }
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "a field must be read to reach the next")]
struct Format1<Rows> {
    format: u8,
    labels: Labels,
    adjustment: Option<old_sketch::Adjustment>,
    groups: OldGroups,
    #[serde(deserialize_with = "old_rows")]
    sample: Vec<(OldRow, u64)>,
    #[serde(deserialize_with = "one_per_class")]
    sums: Vec<old_sketch::CheckedSums>,
    totals: Rows,
}

/// Only two classes had sums of log-odds.
#[derive(Deserialize)]
struct OldGroups {
    lost_bits: u8,
    #[serde(deserialize_with = "old_groups")]
    sums: Vec<(u64, (u64, u64, i64))>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "a field must be read to reach the next")]
struct OldRow {
    hash: u64,
    #[serde(deserialize_with = "one_per_class")]
    alpha: Vec<u32>,
    is_flagged: bool,
    class: usize,
    group: u64,
}

fn old_groups<'de, D: Deserializer<'de>, T: Deserialize<'de>>(sums: D) -> Result<Vec<T>, D::Error> {
    bounded::list(sums, "the number of groups in an audit", MAX_GROUPS)
}

fn old_rows<'de, D: Deserializer<'de>>(rows: D) -> Result<Vec<(OldRow, u64)>, D::Error> {
    sample::rows_of(rows, |(row, _): &(OldRow, u64)| sample::size(row.alpha.len()))
}

impl<Rows> Format1<Rows> {
    fn converted(self) -> Stored<Rows> {
        let group = |(key, (rows, kept, sum))| {
            (key, Sums(rows, kept, Vec::from_iter((kept > 0).then_some(sum))))
        };
        let sums = self.groups.sums.into_iter().map(group).collect();
        let row = |(row, times): (OldRow, u64)| {
            let alpha = Vec::from_iter(row.alpha.into_iter().map(f32::from_bits));
            (CheckedRow::new(&alpha, row.is_flagged, row.class, row.group, Weight::ONE), times)
        };
        Stored {
            format: Audit::FORMAT,
            groups: groups::Stored { lost_bits: self.groups.lost_bits, sums }.into(),
            sample: sample::Stored(self.sample.into_iter().map(row).collect()).into(),
            checked: old_sketch::checked_tallies(&self.sums),
            rows: self.totals,
        }
    }
}
