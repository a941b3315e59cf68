//! An audit: a table's opinions, of which a random sample has been checked by a person.
//!
//! An [`Audit`] gathers the rows, in bounded space and in any order. Its [`Adjustment`] is what it has
//! learned of the model's errors, and a sketch that carries one is corrected whenever it is read.

mod adjustment;
mod groups;
mod ppi;
mod residuals;
mod sample;
mod site_fit;
mod stored;

pub use adjustment::Adjustment;
pub(super) use adjustment::Correction;
pub use stored::FinishedAudit;

use self::groups::GroupSums;
use self::ppi::CheckedSums;
use self::sample::{CheckedRow, Sample};
use super::Sketch;
use super::sketch::describe;
use crate::opinion::{Fingerprint, Opinion};
use crate::{Error, Result};

/// Equal sets of rows give equal audits, however they were split and ordered.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    /// All the rows, checked or not.
    totals: Sketch,
    groups: GroupSums,
    sample: Sample,
    /// For each class, exact sums over all the checked rows.
    sums: Vec<CheckedSums>,
}

impl Audit {
    /// Makes an audit of no rows. `empty` is a sketch of no rows, from the model to be audited.
    pub fn new(empty: Sketch) -> Self {
        let sums = vec![CheckedSums::default(); empty.labels().len()];
        Self { totals: empty, groups: GroupSums::default(), sample: Sample::default(), sums }
    }

    /// Whether it can take the opinion. If not, merge an empty audit of the opinion's version first.
    pub fn knows(&self, opinion: &Opinion) -> bool {
        !self.totals.parts_of(opinion.origin()).is_empty()
    }

    /// Adds a row. `checked` is its true label, if someone has checked it.
    pub fn add(
        &mut self,
        opinion: &Opinion,
        checked: Option<&str>,
        group: Option<&str>,
    ) -> Result<()> {
        let class = checked.map(|label| self.totals.class_of(Some(label))).transpose()?;
        let group = group.map_or(0, |name| u64::from_be_bytes(Fingerprint::of(name.as_bytes()).0));
        self.add_row(opinion, class, group)
    }

    pub(crate) fn add_row(
        &mut self,
        opinion: &Opinion,
        class: Option<usize>,
        group: u64,
    ) -> Result<()> {
        self.totals.add(opinion)?;
        let (alpha, is_flagged) = (opinion.dirichlet().alpha(), opinion.is_ood());
        let part = &self.totals.parts()[0];
        let log_odds =
            (alpha.len() == 2 && !is_flagged).then(|| part.log_odds(part.two_likelihoods(alpha)));
        self.groups.add(group, log_odds);
        if let Some(class) = class {
            CheckedSums::add(&mut self.sums, alpha, class);
            self.sample.add(CheckedRow::new(alpha, is_flagged, class, group));
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let (own, more) = (&self.totals.parts()[0], &other.totals.parts()[0]);
        if self.totals.labels() == other.totals.labels() && !own.has_the_weights_of(more) {
            let (own, more) = (describe(own.origin.as_ref()), describe(more.origin.as_ref()));
            return Err(Error::unsuitable(
                format!("an audit cannot mix {own} with {more}, which has other weights"),
                "Score all the rows with one version, or audit each version by itself.",
            ));
        }
        self.totals.merge(&other.totals)?;
        self.groups.merge(&other.groups);
        self.sample.merge(&other.sample);
        self.sums.iter_mut().zip(&other.sums).for_each(|(own, more)| own.merge(more));
        Ok(())
    }

    /// About how much memory it takes.
    #[cfg(feature = "pg")]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.totals.heap_bytes() + self.groups.heap_bytes() + self.sample.heap_bytes()
    }

    #[cfg(feature = "pg")]
    pub(crate) fn totals(&self) -> &Sketch {
        &self.totals
    }
}
