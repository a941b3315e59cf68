//! A bounded, mergeable and self-contained summary of a group's opinions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Calibration;
use super::part::{MAX_ROWS, Part};
use crate::error::{listed, quoted, within_limit};
use crate::opinion::{Labels, Opinion, Origin};
use crate::{Error, Result};

/// Written first in both stored forms.
const FORMAT: u8 = 1;

/// The most versions in one sketch: ten years of nightly training.
pub(super) const MAX_PARTS: usize = 4000;

/// Equal sets of rows give equal sketches and equal bytes, however they were split and ordered.
#[derive(Clone, Debug, PartialEq)]
pub struct Sketch(Fields);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    format: u8,
    labels: Labels,
    /// At least one, in order of origin.
    parts: Vec<Part>,
}

impl Sketch {
    /// A sketch of no rows, ready for those of one version of a model.
    pub fn new(
        origin: Origin,
        labels: Labels,
        positive: Option<usize>,
        calibration: Calibration,
    ) -> Result<Self> {
        let parts = vec![Part::new(Some(origin), positive, calibration)];
        Self::checked(Fields { format: FORMAT, labels, parts })
    }

    /// A sketch of no rows, ready for opinions that no model made.
    pub fn without_model(classes: usize) -> Result<Self> {
        let labels = Labels::numbered(classes)?;
        let calibration = Calibration::from_prior(&vec![1.0 / classes as f64; classes])?;
        let parts = vec![Part::new(None, (classes == 2).then_some(1), calibration)];
        Ok(Self(Fields { format: FORMAT, labels, parts }))
    }

    /// Adds an opinion whose origin this sketch already knows, from `new` or from a merge.
    pub fn add(&mut self, opinion: &Opinion) -> Result<()> {
        let part = self.find(opinion.origin()).map_err(|_| {
            Error::invalid("an opinion's model", "known to the sketch", describe(opinion.origin()))
        })?;
        self.add_to(part, opinion.dirichlet().alpha(), opinion.is_ood())
    }

    pub(super) fn add_to(&mut self, part: usize, alpha: &[f32], ood: bool) -> Result<()> {
        let classes = self.0.labels.len();
        if alpha.len() != classes {
            return Err(Error::invalid("the number of strengths", classes, alpha.len()));
        }
        if let Some(bad) = alpha.iter().find(|alpha| !(alpha.is_finite() && **alpha > 0.0)) {
            return Err(Error::invalid("a strength", "finite and positive", bad));
        }
        let part = self.0.parts.get_mut(part).ok_or_else(|| malformed("a row has no version"))?;
        part.add(alpha, ood);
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
        let rows = self.rows() + self.ood() + other.rows() + other.ood();
        within_limit("the number of rows in a sketch", rows as usize, MAX_ROWS as usize)?;
        for part in other.parts() {
            match self.find(part.origin.as_ref()) {
                Ok(at) => self.0.parts[at].merge(part)?,
                Err(at) => {
                    let parts = self.parts().len() + 1;
                    within_limit("the number of model versions in a group", parts, MAX_PARTS)?;
                    self.0.parts.insert(at, part.clone());
                }
            }
        }
        Ok(())
    }

    pub fn labels(&self) -> &Labels {
        &self.0.labels
    }

    /// The rows in distribution.
    pub fn rows(&self) -> u64 {
        self.parts().iter().map(Part::rows).sum()
    }

    /// The rows set aside as out of distribution.
    pub fn ood(&self) -> u64 {
        self.parts().iter().map(|part| part.ood).sum()
    }

    /// The class of `label`; by default the positive one, on which every version must agree.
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

    pub(super) fn parts(&self) -> &[Part] {
        &self.0.parts
    }

    pub(super) fn find(&self, origin: Option<&Origin>) -> Result<usize, usize> {
        self.parts().binary_search_by(|part| part.origin.as_ref().cmp(&origin))
    }

    fn owner(&self) -> String {
        describe(self.parts()[0].origin.as_ref())
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_extend(&self.0, Vec::with_capacity(1024)).map_err(malformed)
    }

    /// Reads bytes from anywhere, checking everything.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        // Another format is laid out differently, and would be reported as nonsense.
        bytes.first().map_or(Ok(()), |&format| check_format(format))?;
        match postcard::take_from_bytes(bytes).map_err(malformed)? {
            (fields, []) => Self::checked(fields),
            (_, rest) => Err(malformed(format!("{} bytes follow its end", rest.len()))),
        }
    }

    fn checked(fields: Fields) -> Result<Self> {
        check_format(fields.format)?;
        let (parts, classes) = (&fields.parts, fields.labels.len());
        if !(1..=MAX_PARTS).contains(&parts.len()) {
            return Err(malformed(format!("it has {} versions", parts.len())));
        }
        if !parts.is_sorted_by(|a, b| a.origin < b.origin) {
            return Err(malformed("its versions are out of order"));
        }
        parts.iter().try_for_each(|part| part.validate(classes)).map_err(malformed)?;
        let sketch = Self(fields);
        if sketch.rows() + sketch.ood() > MAX_ROWS {
            return Err(malformed("it has too many rows"));
        }
        Ok(sketch)
    }
}

/// The text form: one JSON object, which reads back exactly.
impl fmt::Display for Sketch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Sketch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unreadable = |cause: serde_json::Error| {
            let cause = cause.to_string().replace(char::is_control, " ");
            Error::malformed(format!("prevalence sketch {}", quoted(text)), cause)
        };
        Self::checked(serde_json::from_str(text).map_err(unreadable)?)
    }
}

/// Who made some opinions, for a message.
pub(super) fn describe(origin: Option<&Origin>) -> String {
    match origin {
        Some(origin) => format!("model {} version {}", quoted(origin.model()), origin.version()),
        None => "an opinion without a model".to_owned(),
    }
}

fn check_format(format: u8) -> Result<()> {
    if format == FORMAT { Ok(()) } else { Err(malformed(Error::invalid("format", FORMAT, format))) }
}

fn malformed(cause: impl fmt::Display) -> Error {
    Error::malformed("prevalence sketch", cause)
}
