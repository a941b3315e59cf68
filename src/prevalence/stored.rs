//! The two stored forms of a sketch. Both hold its format, its labels and its parts, in that order:
//! the text form as one JSON object, and the binary form in the encoding of the `postcard` crate.
//!
//! Format 2 goes on with the details of each part, which a part from format 1 lacks, and an audit's
//! adjustment. A sketch that has neither is still written in format 1.

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::Adjustment;
use super::sketch::{MAX_PARTS, Sketch, malformed};
use super::summary::{Details, VersionSummary};
use crate::opinion::{Labels, MAX_CLASSES};
use crate::support::error::{quoted, within_limit};
use crate::support::watch::{Unwatched, Watch};
use crate::support::{bounded, memory};
use crate::{Error, Result};

const NEWEST_FORMAT: u8 = 2;
const WHAT: &str = "prevalence sketch";

/// This is the limit on the size of the binary form.
const MAX_BYTES: usize = 256 << 20;

/// The most memory that it takes to read a sketch and work on it, for each byte of its binary
/// form. A sketch of real rows takes about a quarter of this.
pub(super) const MEMORY_PER_BYTE: usize = 32;

#[derive(Serialize)]
pub(super) struct Written<'a> {
    format: u8,
    labels: &'a Labels,
    parts: &'a [VersionSummary],
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<WrittenMore<'a>>,
}

#[derive(Serialize)]
struct WrittenMore<'a> {
    details: Vec<Option<&'a Details>>,
    adjustment: Option<&'a Adjustment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Parsed {
    format: u8,
    labels: Labels,
    #[serde(deserialize_with = "one_per_part")]
    parts: Vec<VersionSummary>,
    #[serde(default)]
    more: Option<More>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct More {
    #[serde(deserialize_with = "one_per_part")]
    details: Vec<Option<Box<Details>>>,
    adjustment: Option<Adjustment>,
}

pub(super) fn one_per_part<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    list: D,
) -> Result<Vec<T>, D::Error> {
    bounded::list(list, "the number of model versions", MAX_PARTS)
}

impl Parsed {
    pub fn checked(self) -> Result<Sketch> {
        let Self { format, labels, mut parts, more } = self;
        check_format(format)?;
        let Some(More { details, adjustment }) = more else {
            return if format == 1 {
                Sketch::checked(labels, parts)
            } else {
                Err(malformed("it lacks its details"))
            };
        };
        if format == 1 || details.len() != parts.len() {
            return Err(malformed("its details do not match its format and its versions"));
        }
        parts.iter_mut().zip(details).for_each(|(part, details)| part.details = details);
        adjustment.into_iter().try_fold(Sketch::checked(labels, parts)?, |sketch, adjustment| {
            sketch.adjusted(adjustment).map_err(malformed)
        })
    }
}

impl Sketch {
    pub(super) fn written(&self) -> Written<'_> {
        let details = Vec::from_iter(self.parts().iter().map(|part| part.details.as_deref()));
        let is_old = details.iter().all(Option::is_none) && self.adjustment().is_none();
        let more = (!is_old).then(|| WrittenMore { details, adjustment: self.adjustment() });
        Written {
            format: if is_old { 1 } else { NEWEST_FORMAT },
            labels: self.labels(),
            parts: self.parts(),
            more,
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = postcard::to_extend(&self.written(), Vec::with_capacity(1024));
        let bytes = bytes.map_err(malformed)?;
        within_limit("the size of a sketch in bytes", bytes.len(), MAX_BYTES).map(|()| bytes)
    }

    /// Reads bytes from anywhere, checking everything.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_bytes_watched(bytes, &Unwatched)
    }

    pub(crate) fn from_bytes_watched(mut bytes: &[u8], watch: &dyn Watch) -> Result<Self> {
        within_limit("the size of a sketch in bytes", bytes.len(), MAX_BYTES)?;
        // Another format is laid out differently, and would be reported as nonsense.
        let format = take(&mut bytes, WHAT)?;
        check_format(format)?;
        within_limit("the number of classes", take(&mut { bytes }, WHAT)?, MAX_CLASSES)?;
        memory::require("read the sketch", MEMORY_PER_BYTE * bytes.len())?;
        let (labels, versions) = (take(&mut bytes, WHAT)?, take(&mut bytes, WHAT)?);
        within_limit("the number of model versions in a group", versions, MAX_PARTS)?;
        let part = |_| watch.check().and_then(|()| take(&mut bytes, WHAT));
        let parts = (0..versions).map(part).collect::<Result<_>>()?;
        let more = if format == 1 { None } else { take(&mut bytes, WHAT)? };
        if !bytes.is_empty() {
            return Err(malformed(format!("{} bytes follow its end", bytes.len())));
        }
        Parsed { format, labels, parts, more }.checked()
    }

    pub(crate) fn from_text_watched(text: &str, watch: &dyn Watch) -> Result<Self> {
        let parsed: Parsed = parse(text, WHAT, watch)?;
        // Its binary form is written next, into a buffer that doubles as it grows.
        memory::require("store the sketch", 2 * text.len())?;
        parsed.checked()
    }
}

/// The text form, which reads back exactly.
impl fmt::Display for Sketch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.written()).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Sketch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_text_watched(text, &Unwatched)
    }
}

/// Parses the text form of a `what`.
pub(super) fn parse<T: DeserializeOwned>(text: &str, what: &str, watch: &dyn Watch) -> Result<T> {
    bounded::from_json(text, watch)?.map_err(|cause: serde_json::Error| {
        let cause = cause.to_string().replace(char::is_control, " ");
        Error::malformed(format!("{what} {}", quoted(text)), cause)
    })
}

/// Reads one value off the front of `bytes`, which are those of a `what`.
pub(super) fn take<T: DeserializeOwned>(bytes: &mut &[u8], what: &str) -> Result<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).map_err(|cause| match cause {
        // postcard drops the message of a check that failed.
        postcard::Error::SerdeDeCustom => {
            Error::malformed(what, "a value or the length of a list is outside its limits")
        }
        cause => Error::malformed(what, cause),
    })?;
    Ok(value)
}

fn check_format(format: u8) -> Result<()> {
    let refused = || malformed(Error::invalid("format", format!("1 or {NEWEST_FORMAT}"), format));
    (1..=NEWEST_FORMAT).contains(&format).then_some(()).ok_or_else(refused)
}
