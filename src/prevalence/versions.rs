//! A sketch: the summary of each model version's rows, beside what it takes to read them without the model.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::model::{Adjustment, Calibration, Errors, Prediction, Scope, Source, unexpected_flags};
use super::sketch::{MAX_ROWS, Summary, Tier, Totals, Weight};
use crate::opinion::{Fingerprint, Labels, Opinion, Origin, Question};
use crate::support::error::{listed, quoted, within_limit};
use crate::support::watch::Watch;
use crate::{Error, Result};

/// The most versions in one sketch: ten years of nightly training.
pub(super) const MAX_PARTS: usize = 4000;

/// Equal sets of rows give equal sketches and equal bytes, however they were split and ordered.
#[derive(Clone, Debug, PartialEq)]
pub struct Sketch {
    labels: Labels,
    /// There is at least one part. They are in the order of their origins.
    parts: Vec<Part>,
    /// The rows of all the parts, flagged or not. It keeps a merge from visiting every part.
    total_rows: u64,
    pub(super) adjustment: Option<Box<Adjustment>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    pub origin: Option<Origin>,
    /// This is the same for versions that differ only in their calibration and their flag.
    pub weights: Option<Fingerprint>,
    pub positive: Option<usize>,
    pub calibration: Calibration,
    pub rows: Summary,
}

impl Part {
    pub fn has_the_weights_of(&self, other: &Self) -> bool {
        self.origin == other.origin || self.weights.is_some() && self.weights == other.weights
    }

    pub fn question(&self) -> Option<&Question> {
        self.origin.as_ref()?.question()
    }

    pub fn count(&self) -> u64 {
        Tier::ALL.iter().map(|&tier| self.rows.rows(tier)).sum()
    }

    /// Adds a row by its strengths, which may have come from anywhere.
    pub fn add(&mut self, alpha: &[f32], is_flagged: bool, weight: Weight) -> Result<()> {
        if alpha.len() != self.calibration.classes() {
            return Err(Error::invalid(
                "the number of strengths",
                self.calibration.classes(),
                alpha.len(),
            ));
        }
        if let Some(bad) = alpha.iter().find(|alpha| !(alpha.is_finite() && **alpha > 0.0)) {
            return Err(Error::invalid("a strength", "finite and positive", bad));
        }
        self.rows.add(&self.calibration.scale, alpha, is_flagged, weight);
        Ok(())
    }

    /// Adds the rows of a part with the same origin.
    fn merge(&mut self, other: &Self) -> Result<()> {
        if self.calibration.scale != other.calibration.scale || self.positive != other.positive {
            return Err(malformed("one version has two calibrations"));
        }
        // Two machines may round an old calibration differently as they convert it. Either will do, but the
        // choice must not depend on the order.
        if self.calibration != other.calibration {
            let [own, others] = [&*self, other].map(|it| format!("{:?}", it.calibration));
            if others < own {
                self.calibration = other.calibration.clone();
            }
        }
        self.weights = self.weights.max(other.weights);
        self.rows.merge(&other.rows, self.calibration.classes());
        Ok(())
    }

    pub fn validate(&self, classes: usize) -> Result<()> {
        if self.calibration.classes() != classes || self.positive.is_some_and(|it| it >= classes) {
            return Err(malformed(format!("a version does not have {classes} classes")));
        }
        self.rows.validate(classes).map_err(malformed)
    }
}

impl Sketch {
    /// A sketch of no rows, ready for those of one version of a model.
    pub fn new(
        origin: Origin,
        weights: Fingerprint,
        labels: Labels,
        positive: Option<usize>,
        calibration: Calibration,
    ) -> Result<Self> {
        let (origin, weights) = (Some(origin), Some(weights));
        let part = Part { origin, weights, positive, calibration, rows: Summary::default() };
        part.validate(labels.len())?;
        Self::of_parts(labels, vec![part])
    }

    /// A sketch of no rows, ready for opinions that no model made.
    pub fn without_model(classes: usize) -> Result<Self> {
        let labels = Labels::numbered(classes)?;
        let mut calibration = Calibration::from_prior(&vec![1.0 / classes as f64; classes])?;
        calibration.scale.of_evidence = false;
        let (positive, rows) = ((classes == 2).then_some(1), Summary::default());
        Self::of_parts(
            labels,
            vec![Part { origin: None, weights: None, positive, calibration, rows }],
        )
    }

    /// Makes a sketch of valid parts, of which neighbours may have one origin.
    pub(super) fn of_parts(labels: Labels, parts: Vec<Part>) -> Result<Self> {
        if parts.is_empty() || !parts.is_sorted_by_key(|part| &part.origin) {
            return Err(malformed("its versions are missing or out of order"));
        }
        if parts.iter().any(|part| part.question() != parts[0].question()) {
            return Err(malformed("it mixes themes"));
        }
        let total_rows = parts.iter().map(Part::count).sum();
        if total_rows > MAX_ROWS {
            return Err(malformed("it has too many rows"));
        }
        let mut distinct: Vec<Part> = Vec::with_capacity(parts.len());
        for part in parts {
            match distinct.last_mut().filter(|last| last.origin == part.origin) {
                Some(last) => last.merge(&part)?,
                None => distinct.push(part),
            }
        }
        Ok(Self { labels, parts: distinct, total_rows, adjustment: None })
    }

    /// Adds an opinion whose origin this sketch already knows, from `new` or from a merge.
    pub fn add(&mut self, opinion: &Opinion, weight: Weight) -> Result<()> {
        let part = self.place_of(opinion.origin()).map_err(|_| {
            Error::invalid("an opinion's model", "known to the sketch", describe(opinion.origin()))
        })?;
        self.add_to(part, opinion.dirichlet().alpha(), opinion.is_ood(), weight)
    }

    pub(super) fn add_to(
        &mut self,
        part: usize,
        alpha: &[f32],
        ood: bool,
        weight: Weight,
    ) -> Result<()> {
        self.parts[part].add(alpha, ood, weight)?;
        self.total_rows += 1;
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.labels != other.labels {
            let side = |side: &Self| format!("{} of {}", listed(side.labels()), side.owner());
            return Err(Error::unsuitable(
                format!("cannot mix labels {} with labels {}", side(self), side(other)),
                "Group by enn_model() and enn_version(), or score the rows again with one model.",
            ));
        }
        self.require_theme_of(other)?;
        match (&mut self.adjustment, &other.adjustment) {
            (None, None) => {}
            (Some(own), Some(more)) if own.is_of_the_audit_of(more) => {
                if [&own.scope, &more.scope] != [&Scope::WholeTable; 2] {
                    own.scope = Scope::Unstated;
                }
            }
            _ => {
                return Err(Error::unsuitable(
                    "cannot merge sketches unless one audit has adjusted them all, or none",
                    "Merge the sketches first, and then call enn_adjust().",
                ));
            }
        }
        let rows = self.total_rows + other.total_rows;
        within_limit("the number of rows in a sketch", rows as usize, MAX_ROWS as usize)?;
        for part in &other.parts {
            match self.place_of(part.origin.as_ref()) {
                Ok(place) => self.parts[place].merge(part)?,
                Err(place) => {
                    within_limit(
                        "the number of model versions in a group",
                        self.parts.len() + 1,
                        MAX_PARTS,
                    )?;
                    self.parts.insert(place, part.clone());
                }
            }
            self.total_rows += part.count();
        }
        Ok(())
    }

    pub(super) fn require_theme_of(&self, other: &Self) -> Result<()> {
        if self.parts[0].question() == other.parts[0].question() {
            return Ok(());
        }
        Err(Error::unsuitable(
            format!("cannot mix {} with {}", self.owner(), other.owner()),
            "Each theme has its own shares and its own audit, so group by the theme.",
        ))
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Counts the rows that are in distribution.
    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows.rows(Tier::Kept)).sum()
    }

    /// Counts the rows that were flagged as out of distribution.
    pub fn ood(&self) -> u64 {
        self.total_rows - self.rows()
    }

    /// Finds the class of `label`. By default it is the positive label, on which every version must
    /// agree.
    pub fn class_of(&self, label: Option<&str>) -> Result<usize> {
        let first = self.parts[0].positive;
        let agreed = first.filter(|_| self.parts.iter().all(|part| part.positive == first));
        match (label, agreed) {
            (Some(label), _) => self.labels.class_of(label, &self.owner()),
            (None, Some(positive)) => Ok(positive),
            (None, None) => Err(Error::unsuitable(
                format!("{} needs a label: one of {}", self.owner(), listed(self.labels())),
                "Name the label to count, or call enn_prevalences() for all of them.",
            )),
        }
    }

    pub(super) fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub(super) fn place_of(&self, origin: Option<&Origin>) -> Result<usize, usize> {
        self.parts.binary_search_by(|part| part.origin.as_ref().cmp(&origin))
    }

    pub(super) fn totals(&self, tiers: &[Tier]) -> Totals {
        Summary::totals(self.parts.iter().map(|part| &part.rows), tiers, self.labels.len())
    }

    /// Gives each version's rows with these `errors`, or else with those of its own calibration.
    pub(super) fn sources<'a>(&'a self, errors: Option<Errors<'a>>) -> Vec<Source<'a>> {
        let source = |Part { rows, calibration, .. }: &'a Part| Source {
            summary: rows,
            scale: &calibration.scale,
            prior: calibration.prior.get(),
            errors: errors.unwrap_or_else(|| calibration.errors()),
        };
        self.parts.iter().map(source).collect()
    }

    /// Applies the model of error. The sketch has a row that is not flagged.
    pub(super) fn prediction(&self, watch: &dyn Watch) -> Result<Prediction<'_>> {
        let (errors, known) =
            self.adjustment.as_ref().map(|it| it.errors(&self.totals(&Tier::ALL))).unzip();
        Prediction::new(&self.sources(errors), known.flatten(), watch)
    }

    /// Without a model or an audit there is nothing to calibrate, and nothing to doubt.
    pub(super) fn is_read_at_face_value(&self) -> bool {
        self.adjustment.is_none() && self.parts.iter().all(|part| part.origin.is_none())
    }

    /// Whether far more rows are flagged than the model's false alarms can explain.
    pub fn has_unexpected_flags(&self) -> bool {
        const MIN_ROWS: f64 = 5.0;
        const MIN_SHARE: f64 = 0.15;
        let least = MIN_ROWS.max(MIN_SHARE * self.total_rows as f64);
        let errors = self.adjustment.as_ref().map(|it| Errors::OfSite(&it.site));
        self.ood() as f64 >= least
            && !self.is_read_at_face_value()
            && unexpected_flags(&self.sources(errors)) >= least
    }

    /// Whether the reader is in doubt about many rows, and no labeled row has shown how it errs on them.
    pub fn is_hard(&self) -> bool {
        const MIN_ROWS: u64 = 30;
        const MIN_CONFLICT: f64 = 0.2;
        let is_unmeasured = |part: &Part| part.origin.is_some() && part.calibration.fit.is_none();
        self.adjustment.is_none()
            && self.rows() >= MIN_ROWS
            && self.parts.iter().all(is_unmeasured)
            && self.totals(&[Tier::Kept, Tier::Near]).conflict()
                > self.parts[0].calibration.prior.get().usual_conflict + MIN_CONFLICT
    }

    pub(super) fn owner(&self) -> String {
        describe(self.parts[0].origin.as_ref())
    }

    /// About how much memory it takes.
    #[cfg(feature = "pg")]
    pub(crate) fn heap_bytes(&self) -> usize {
        let of_calibration = 320 * self.labels.len();
        self.parts.iter().map(|part| of_calibration + part.rows.heap_bytes()).sum()
    }

    #[cfg(feature = "pg")]
    pub(crate) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.parts.iter().flat_map(|part| &part.origin)
    }
}

/// Names the model that made some opinions, for a message.
pub(super) fn describe(origin: Option<&Origin>) -> String {
    match origin {
        Some(origin) => {
            let on = origin.question().map_or(String::new(), |it| format!(" on {it}"));
            format!("model {} version {}{on}", quoted(origin.model()), origin.version())
        }
        None => "an opinion without a model".to_owned(),
    }
}

pub(super) fn malformed(cause: impl fmt::Display) -> Error {
    Error::malformed("prevalence sketch", cause)
}
