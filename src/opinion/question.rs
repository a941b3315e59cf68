//! What a model was asked, where it can be asked more than one thing.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::support::bounded;
use crate::support::error::{listed, quoted, within_limit};
use crate::{Error, Result};

/// The most themes or labels that one call can name.
pub const MAX_NAMES: usize = 250;

/// With [`MAX_NAMES`], this keeps an origin's stored form under 65,536 bytes.
const MAX_NAME_BYTES: usize = 255;

/// One name is a theme. Several are the labels among which the model was to choose.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Question(Arc<[String]>);

impl Question {
    pub fn new(names: Vec<String>) -> Result<Self> {
        within_limit("the number of names", names.len(), MAX_NAMES)?;
        if names.is_empty() {
            return Err(Error::invalid("the number of names", "at least 1", 0));
        }
        for name in &names {
            let what = format!("the length in bytes of the name {}", quoted(name));
            within_limit(what, name.len(), MAX_NAME_BYTES)?;
            if name.is_empty() || name.contains('\0') {
                return Err(Error::invalid("a name", "some text", quoted(name)));
            }
        }
        Ok(Self(names.into()))
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn theme(&self) -> Option<&str> {
        if let [theme] = self.names() { Some(theme) } else { None }
    }

    pub fn labels(&self) -> Option<&[String]> {
        self.theme().is_none().then(|| self.names())
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.theme().is_some() { "theme" } else { "labels" };
        write!(f, "the {kind} {}", listed(self.names()))
    }
}

impl Serialize for Question {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.names().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Question {
    fn deserialize<D: Deserializer<'de>>(list: D) -> Result<Self, D::Error> {
        Self::new(bounded::list(list, "the number of names", MAX_NAMES)?).map_err(de::Error::custom)
    }
}
