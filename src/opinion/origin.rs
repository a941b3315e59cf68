//! Which model made an opinion, in terms that survive a dump and restore.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

pub const MAX_NAME_BYTES: usize = 255;

/// The start of the SHA-256 of a model's manifest, which in turn pins every file of the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint(pub [u8; 8]);

impl Fingerprint {
    pub fn of(content: &[u8]) -> Self {
        let digest = Sha256::digest(content);
        Self(std::array::from_fn(|i| digest[i]))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        hex::FromHex::from_hex(&text)
            .map(Self)
            .map_err(|_| Error::invalid("a fingerprint", "16 hexadecimal digits", quoted(&text)))
    }
}

/// One version of a named model.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "(String, i32, Fingerprint)", into = "(String, i32, Fingerprint)")]
pub struct Origin {
    model: String,
    version: i32,
    fingerprint: Fingerprint,
}

impl Origin {
    pub fn new(model: String, version: i32, fingerprint: Fingerprint) -> Result<Self> {
        if model.is_empty() {
            return Err(Error::invalid("a model's name", "at least one character", "\"\""));
        }
        within_limit("the length of a model's name in bytes", model.len(), MAX_NAME_BYTES)?;
        if version < 1 {
            return Err(Error::invalid("a model's version", "at least 1", version));
        }
        Ok(Self { model, version, fingerprint })
    }

    /// Stands for a version that is still being made, and so has no name.
    pub(crate) fn unnamed() -> Self {
        Self { model: "unnamed".to_owned(), version: 1, fingerprint: Fingerprint::of(&[]) }
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn version(&self) -> i32 {
        self.version
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }
}

impl From<Origin> for (String, i32, Fingerprint) {
    fn from(origin: Origin) -> Self {
        (origin.model, origin.version, origin.fingerprint)
    }
}

impl TryFrom<(String, i32, Fingerprint)> for Origin {
    type Error = Error;

    fn try_from((model, version, fingerprint): (String, i32, Fingerprint)) -> Result<Self> {
        Self::new(model, version, fingerprint)
    }
}
