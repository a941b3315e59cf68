//! Which model made an opinion, in terms that survive a dump and restore.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Question;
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

type Fields = (String, i32, Fingerprint, Option<Question>);

/// One version of a named model, and for a model of themes what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Fields", into = "Fields")]
pub struct Origin {
    model: String,
    version: i32,
    fingerprint: Fingerprint,
    question: Option<Question>,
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
        Ok(Self { model, version, fingerprint, question: None })
    }

    pub fn asked(self, question: Option<Question>) -> Self {
        Self { question, ..self }
    }

    pub fn question(&self) -> Option<&Question> {
        self.question.as_ref()
    }

    /// Stands for a version that is still being made, and so has no name.
    pub(crate) fn unnamed() -> Self {
        let fingerprint = Fingerprint::of(&[]);
        Self { model: "unnamed".to_owned(), version: 1, fingerprint, question: None }
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    /// Gives all the text in it that users chose.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let asked = self.question.iter().flat_map(Question::names);
        asked.chain([&self.model]).map(String::as_str)
    }

    pub fn version(&self) -> i32 {
        self.version
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }
}

impl From<Origin> for Fields {
    fn from(origin: Origin) -> Self {
        (origin.model, origin.version, origin.fingerprint, origin.question)
    }
}

impl TryFrom<Fields> for Origin {
    type Error = Error;

    fn try_from((model, version, fingerprint, question): Fields) -> Result<Self> {
        Ok(Self::new(model, version, fingerprint)?.asked(question))
    }
}
