//! A stored sketch has its format, its labels, its parts and an audit's adjustment, in that order.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::encoding::{MEMORY_PER_BYTE, check_format, format_of, one_per_part, parse, take};
use super::old_sketch;
use crate::Result;
use crate::opinion::{Labels, MAX_CLASSES};
use crate::prevalence::model::Adjustment;
use crate::prevalence::versions::{MAX_PARTS, Part, Sketch, malformed};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::support::watch::Watch;

const WHAT: &str = "prevalence sketch";

/// This is the limit on the size of the binary form.
const MAX_BYTES: usize = 256 << 20;

#[derive(Serialize)]
pub struct Written<'a> {
    format: u8,
    labels: &'a Labels,
    parts: &'a [Part],
    adjustment: Option<&'a Adjustment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parsed {
    format: u8,
    labels: Labels,
    #[serde(deserialize_with = "one_per_part")]
    pub parts: Vec<Part>,
    adjustment: Option<Adjustment>,
}

impl Parsed {
    /// Reads any format. The parts are valid, and are where they were stored.
    pub fn from_bytes(mut bytes: &[u8], watch: &dyn Watch) -> Result<Self> {
        fn parts<T: DeserializeOwned>(bytes: &mut &[u8], watch: &dyn Watch) -> Result<Vec<T>> {
            let versions = take(bytes, WHAT)?;
            within_limit("the number of model versions in a group", versions, MAX_PARTS)?;
            (0..versions).map(|_| watch.check().and_then(|()| take(bytes, WHAT))).collect()
        }
        within_limit("the size of a sketch in bytes", bytes.len(), MAX_BYTES)?;
        let format = check_format(take(&mut bytes, WHAT)?, WHAT, Sketch::FORMAT)?;
        within_limit("the number of classes", take(&mut { bytes }, WHAT)?, MAX_CLASSES)?;
        memory::require("read the sketch", MEMORY_PER_BYTE * bytes.len())?;
        let labels = take(&mut bytes, WHAT)?;
        let parsed = if format == Sketch::FORMAT {
            Self {
                format,
                labels,
                parts: parts(&mut bytes, watch)?,
                adjustment: take(&mut bytes, WHAT)?,
            }
        } else {
            let parts = parts(&mut bytes, watch)?;
            let more = if format == 1 { None } else { take(&mut bytes, WHAT)? };
            Self::converted(old_sketch::Sketch { format, labels, parts, more })?
        };
        if !bytes.is_empty() {
            return Err(malformed(format!("{} bytes follow its end", bytes.len())));
        }
        parsed.validated()
    }

    pub fn converted(old: old_sketch::Sketch) -> Result<Self> {
        let labels = old.labels.clone();
        let (parts, adjustment) = old.convert().map_err(malformed)?;
        Ok(Self { format: Sketch::FORMAT, labels, parts, adjustment })
    }

    pub fn validated(self) -> Result<Self> {
        if self.format != Sketch::FORMAT {
            return Err(malformed("its fields are not those of its format"));
        }
        self.parts.iter().try_for_each(|part| part.validate(self.labels.len()))?;
        self.adjustment
            .iter()
            .try_for_each(|it| it.validate(self.labels.len()))
            .map_err(malformed)?;
        Ok(self)
    }

    pub fn sketch(self) -> Result<Sketch> {
        let mut sketch = Sketch::of_parts(self.labels, self.parts)?;
        sketch.adjustment = self.adjustment.map(Box::new);
        Ok(sketch)
    }
}

impl Sketch {
    /// The format that is written. It is the first byte of the binary form.
    pub const FORMAT: u8 = 3;

    pub(super) fn written(&self) -> Written<'_> {
        let (labels, adjustment) = (self.labels(), self.adjustment.as_deref());
        Written { format: Self::FORMAT, labels, parts: self.parts(), adjustment }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes =
            postcard::to_extend(&self.written(), Vec::with_capacity(1024)).map_err(malformed)?;
        within_limit("the size of a sketch in bytes", bytes.len(), MAX_BYTES).map(|()| bytes)
    }

    /// Reads bytes from anywhere, checking everything.
    pub fn from_bytes(bytes: &[u8], watch: &dyn Watch) -> Result<Self> {
        Parsed::from_bytes(bytes, watch)?.sketch()
    }

    pub fn from_text(text: &str, watch: &dyn Watch) -> Result<Self> {
        let parsed = match format_of(text, WHAT, Self::FORMAT, watch)? {
            Self::FORMAT => parse(text, WHAT, watch)?,
            _ => Parsed::converted(parse(text, WHAT, watch)?)?,
        };
        // Its binary form is written next, into a buffer that doubles as it grows.
        memory::require("store the sketch", 2 * text.len())?;
        parsed.validated()?.sketch()
    }
}

/// The text form, which reads back exactly.
impl fmt::Display for Sketch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.written()).map_err(|_| fmt::Error)?)
    }
}
