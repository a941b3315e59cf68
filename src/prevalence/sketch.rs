//! A bounded, mergeable and self-contained summary of a group's opinions.

use std::fmt;

use super::flagged::TIERS;
use super::summary::{MAX_ROWS, Tally, VersionSummary};
use super::{Adjustment, Calibration, NewSite};
use crate::opinion::{Fingerprint, Labels, Opinion, Origin};
use crate::support::error::{listed, quoted, within_limit};
use crate::{Error, Result};

/// The most versions in one sketch: ten years of nightly training.
pub(super) const MAX_PARTS: usize = 4000;

/// Equal sets of rows give equal sketches and equal bytes, however they were split and ordered.
#[derive(Clone, Debug, PartialEq)]
pub struct Sketch {
    labels: Labels,
    /// There is at least one part. They are in the order of their keys, which start with the origin.
    parts: Vec<VersionSummary>,
    /// The rows of all the parts, flagged or not. It keeps a merge from visiting every part.
    total_rows: u64,
    adjustment: Option<Box<Adjustment>>,
}

impl Sketch {
    /// A sketch of no rows, ready for those of one version of a model.
    pub fn new(
        origin: Origin,
        labels: Labels,
        positive: Option<usize>,
        calibration: Calibration,
    ) -> Result<Self> {
        Self::checked(
            labels,
            vec![VersionSummary::new(Some(origin), positive, calibration, None, None)],
        )
    }

    /// Does what [`Self::new`] does, for a version whose weights are known. `site` is what its manifest
    /// says of the user's site.
    pub(crate) fn with_weights(
        origin: Origin,
        labels: Labels,
        positive: Option<usize>,
        calibration: Calibration,
        weights: Fingerprint,
        site: Option<&NewSite>,
    ) -> Result<Self> {
        Self::checked(
            labels,
            vec![VersionSummary::new(Some(origin), positive, calibration, Some(weights), site)],
        )
    }

    /// A sketch of no rows, ready for opinions that no model made.
    pub fn without_model(classes: usize) -> Result<Self> {
        let labels = Labels::numbered(classes)?;
        let calibration = Calibration::from_prior(&vec![1.0 / classes as f64; classes])?;
        let parts =
            vec![VersionSummary::new(None, (classes == 2).then_some(1), calibration, None, None)];
        Ok(Self { labels, parts, total_rows: 0, adjustment: None })
    }

    /// Adds an opinion whose origin this sketch already knows, from `new` or from a merge.
    pub fn add(&mut self, opinion: &Opinion) -> Result<()> {
        let part = self.places_of(opinion.origin()).next_back().ok_or_else(|| {
            Error::invalid("an opinion's model", "known to the sketch", describe(opinion.origin()))
        })?;
        self.add_to(part, opinion.dirichlet().alpha(), opinion.is_ood())
    }

    pub(super) fn add_to(&mut self, part: usize, alpha: &[f32], ood: bool) -> Result<()> {
        let classes = self.labels.len();
        if alpha.len() != classes {
            return Err(Error::invalid("the number of strengths", classes, alpha.len()));
        }
        if let Some(bad) = alpha.iter().find(|alpha| !(alpha.is_finite() && **alpha > 0.0)) {
            return Err(Error::invalid("a strength", "finite and positive", bad));
        }
        let part = self.parts.get_mut(part).ok_or_else(|| malformed("a row has no version"))?;
        part.add(alpha, ood);
        self.total_rows += 1;
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.labels() != other.labels() {
            let side = |side: &Self| format!("{} of {}", listed(side.labels()), side.owner());
            return Err(Error::unsuitable(
                format!("cannot mix labels {} with labels {}", side(self), side(other)),
                "Group by enn_model() and enn_version(), or score the rows again with one model.",
            ));
        }
        if self.adjustment != other.adjustment {
            return Err(Error::unsuitable(
                "cannot merge sketches unless one audit has adjusted them all, or none",
                "Merge the sketches first, and then call enn_adjust().",
            ));
        }
        let rows = self.total_rows + other.total_rows;
        within_limit("the number of rows in a sketch", rows as usize, MAX_ROWS as usize)?;
        for part in other.parts() {
            let place = self.parts.partition_point(|own| own.key() < part.key());
            match self.parts.get_mut(place).filter(|own| own.key() == part.key()) {
                Some(own) => own.merge(part)?,
                None => {
                    let parts = self.parts().len() + 1;
                    within_limit("the number of model versions in a group", parts, MAX_PARTS)?;
                    self.parts.insert(place, part.clone());
                }
            }
            self.total_rows += part.rows() + part.ood;
        }
        Ok(())
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Counts the rows that are in distribution.
    pub fn rows(&self) -> u64 {
        self.parts().iter().map(VersionSummary::rows).sum()
    }

    /// Counts the rows that were set aside as out of distribution.
    pub fn ood(&self) -> u64 {
        self.parts().iter().map(|part| part.ood).sum()
    }

    /// Finds the class of `label`. By default it is the positive label, on which every version must
    /// agree.
    pub fn class_of(&self, label: Option<&str>) -> Result<usize> {
        let first = self.parts()[0].positive;
        let agreed = first.filter(|_| self.parts().iter().all(|part| part.positive == first));
        match (label, agreed) {
            (Some(label), _) => self.labels().class_of(label, &self.owner()),
            (None, Some(positive)) => Ok(positive),
            (None, None) => Err(Error::unsuitable(
                format!("{} needs a label: one of {}", self.owner(), listed(self.labels())),
                "Name the label to count, or call enn_prevalences() for all of them.",
            )),
        }
    }

    pub(super) fn parts(&self) -> &[VersionSummary] {
        &self.parts
    }

    fn places_of(&self, origin: Option<&Origin>) -> std::ops::Range<usize> {
        let start = self.parts.partition_point(|part| part.origin.as_ref() < origin);
        start..self.parts.partition_point(|part| part.origin.as_ref() <= origin)
    }

    pub(super) fn parts_of(&self, origin: Option<&Origin>) -> &[VersionSummary] {
        &self.parts[self.places_of(origin)]
    }

    /// Gives the sketch as an audit corrects it.
    pub fn adjusted(self, adjustment: Adjustment) -> Result<Self> {
        if self.adjustment.is_some() {
            let hint =
                "Adjust the original sketch. To use two audits, merge them with enn_audit().";
            return Err(Error::unsuitable("the sketch has already been adjusted", hint));
        }
        adjustment.validate(&self.labels)?;
        self.parts.iter().try_for_each(|part| adjustment.accept(part))?;
        Ok(Self { adjustment: Some(Box::new(adjustment)), ..self })
    }

    pub(super) fn adjustment(&self) -> Option<&Adjustment> {
        self.adjustment.as_deref()
    }

    pub fn has_rows_of_format_1(&self) -> bool {
        self.parts.iter().any(|part| part.details.is_none())
    }

    /// Counts the flagged rows of format 1, which it kept nothing else of.
    pub fn uncorrectable_rows(&self) -> u64 {
        self.parts.iter().filter(|part| part.details.is_none()).map(|part| part.ood).sum()
    }

    /// Sums the tallies of all the rows, flagged or not. It gives `None` if some were only counted.
    pub(super) fn tallies_of_all_rows(&self) -> Option<Vec<Tally>> {
        let mut sums = vec![Tally::default(); self.labels.len()];
        for part in &self.parts {
            let flagged = (0..TIERS).filter_map(|tier| Some(&part.tier(tier)?.tallies));
            flagged.chain([&part.tallies]).for_each(|more| Tally::merge_all(&mut sums, more));
        }
        (self.uncorrectable_rows() == 0).then_some(sums)
    }

    fn owner(&self) -> String {
        describe(self.parts()[0].origin.as_ref())
    }

    /// About how much memory its rows take.
    #[cfg(feature = "pg")]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.parts.iter().map(VersionSummary::heap_bytes).sum()
    }

    /// The name of each model that made its opinions.
    #[cfg(feature = "pg")]
    pub(crate) fn model_names(&self) -> impl Iterator<Item = &str> {
        let audited = self.adjustment.iter().flat_map(|adjustment| adjustment.origins());
        self.parts.iter().map(|part| &part.origin).chain(audited).flatten().map(Origin::model)
    }

    /// A sketch of parts that came from anywhere, checking everything.
    pub(super) fn checked(labels: Labels, parts: Vec<VersionSummary>) -> Result<Self> {
        if !(1..=MAX_PARTS).contains(&parts.len()) {
            return Err(malformed(format!("it has {} versions", parts.len())));
        }
        if !parts.is_sorted_by(|a, b| a.key() < b.key()) {
            return Err(malformed("its versions are out of order"));
        }
        parts.iter().try_for_each(|part| part.validate(labels.len())).map_err(malformed)?;
        let total_rows = parts.iter().map(|part| part.rows() + part.ood).sum();
        if total_rows > MAX_ROWS {
            return Err(malformed("it has too many rows"));
        }
        Ok(Self { labels, parts, total_rows, adjustment: None })
    }
}

/// Names the model that made some opinions, for a message.
pub(super) fn describe(origin: Option<&Origin>) -> String {
    match origin {
        Some(origin) => format!("model {} version {}", quoted(origin.model()), origin.version()),
        None => "an opinion without a model".to_owned(),
    }
}

pub(super) fn malformed(cause: impl fmt::Display) -> Error {
    Error::malformed("prevalence sketch", cause)
}
