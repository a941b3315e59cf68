//! Reading JSON and postcard from anywhere, in bounded time and memory.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::prevalence::versions::MAX_PARTS;
use crate::support::bounded;
use crate::support::error::quoted;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// The most memory that it takes to read a sketch and work on it, for each byte of its binary
/// form. A sketch of real rows takes about a quarter of this.
pub const MEMORY_PER_BYTE: usize = 48;

pub fn one_per_part<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    list: D,
) -> Result<Vec<T>, D::Error> {
    bounded::list(list, "the number of model versions", MAX_PARTS)
}

/// Parses the text form of a `what`.
pub fn parse<T: DeserializeOwned>(text: &str, what: &str, watch: &dyn Watch) -> Result<T> {
    bounded::from_json(text, watch)?.map_err(|cause: serde_json::Error| {
        let cause = cause.to_string().replace(char::is_control, " ");
        Error::malformed(format!("{what} {}", quoted(text)), cause)
    })
}

/// Finds the format of a text form. `jsonb` reorders keys, so it may be anywhere.
pub fn format_of(text: &str, what: &str, newest: u8, watch: &dyn Watch) -> Result<u8> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u8,
    }
    check_format(parse::<Versioned>(text, what, watch)?.format, what, newest)
}

pub fn check_format(format: u8, what: &str, newest: u8) -> Result<u8> {
    let refused =
        || Error::malformed(what, Error::invalid("format", format!("from 1 to {newest}"), format));
    (1..=newest).contains(&format).then_some(format).ok_or_else(refused)
}

/// Reads one value off the front of `bytes`, which are those of a `what`.
pub fn take<T: DeserializeOwned>(bytes: &mut &[u8], what: &str) -> Result<T> {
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
