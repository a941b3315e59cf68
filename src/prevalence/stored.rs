//! The two stored forms of a sketch. Both hold its format, its labels and its parts, in that order:
//! the text form as one JSON object, and the binary form in the encoding of the `postcard` crate.

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::sketch::{MAX_PARTS, Sketch, malformed};
use super::summary::VersionSummary;
use crate::error::{quoted, within_limit};
use crate::opinion::{Labels, MAX_CLASSES};
use crate::watch::{Unwatched, Watch};
use crate::{Error, Result, bounded, memory};

const FORMAT: u8 = 1;

/// This is the limit on the size of the binary form.
const MAX_BYTES: usize = 256 << 20;

/// The most memory that it takes to read a sketch and work on it, for each byte of its binary
/// form. A sketch of real rows takes about a quarter of this.
pub(super) const MEMORY_PER_BYTE: usize = 32;

#[derive(Serialize)]
struct Written<'a> {
    format: u8,
    labels: &'a Labels,
    parts: &'a [VersionSummary],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parsed {
    format: u8,
    labels: Labels,
    #[serde(deserialize_with = "parts")]
    parts: Vec<VersionSummary>,
}

fn parts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<VersionSummary>, D::Error> {
    bounded::list(deserializer, "the number of model versions", MAX_PARTS)
}

impl Sketch {
    fn written(&self) -> Written<'_> {
        Written { format: FORMAT, labels: self.labels(), parts: self.parts() }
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
        check_format(take(&mut bytes)?)?;
        within_limit("the number of classes", take(&mut { bytes })?, MAX_CLASSES)?;
        memory::require("read the sketch", MEMORY_PER_BYTE * bytes.len())?;
        let (labels, versions) = (take(&mut bytes)?, take(&mut bytes)?);
        within_limit("the number of model versions in a group", versions, MAX_PARTS)?;
        let part = |_| watch.check().and_then(|()| take(&mut bytes));
        let parts = (0..versions).map(part).collect::<Result<_>>()?;
        if !bytes.is_empty() {
            return Err(malformed(format!("{} bytes follow its end", bytes.len())));
        }
        Self::checked(labels, parts)
    }

    pub(crate) fn from_text_watched(text: &str, watch: &dyn Watch) -> Result<Self> {
        let unreadable = |cause: serde_json::Error| {
            let cause = cause.to_string().replace(char::is_control, " ");
            Error::malformed(format!("prevalence sketch {}", quoted(text)), cause)
        };
        let Parsed { format, labels, parts } =
            bounded::from_json(text, watch)?.map_err(unreadable)?;
        check_format(format)?;
        // Its binary form is written next, into a buffer that doubles as it grows.
        memory::require("store the sketch", 2 * text.len())?;
        Self::checked(labels, parts)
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

/// Reads one value off the front of `bytes`.
fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).map_err(|cause| match cause {
        // postcard drops the message of a check that failed.
        postcard::Error::SerdeDeCustom => {
            malformed("a value or the length of a list is outside its limits")
        }
        cause => malformed(cause),
    })?;
    Ok(value)
}

fn check_format(format: u8) -> Result<()> {
    if format == FORMAT { Ok(()) } else { Err(malformed(Error::invalid("format", FORMAT, format))) }
}
