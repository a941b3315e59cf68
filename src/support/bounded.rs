//! Deserialising untrusted input in bounded time and memory.

use std::fmt;
use std::io::{self, Read};
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, SeqAccess, Visitor};

use crate::support::error::within_limit;
use crate::support::memory;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// A list that is refused as soon as it has more than `limit` items. `what` names their number.
pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    what: &'static str,
    limit: usize,
) -> Result<Vec<T>, D::Error> {
    weighted_list(deserializer, what, limit, |_| 1)
}

/// A list that is refused as soon as the weights of its items add up to more than `limit`.
pub fn weighted_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    what: &'static str,
    limit: usize,
    weight: fn(&T) -> usize,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(List { what, limit, weight, items: PhantomData })
}

struct List<T> {
    what: &'static str,
    limit: usize,
    weight: fn(&T) -> usize,
    items: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
        let mut items =
            Vec::with_capacity(sequence.size_hint().unwrap_or(0).min(self.limit).min(1024));
        let mut total = 0;
        while let Some(item) = sequence.next_element()? {
            total += (self.weight)(&item);
            if total > self.limit {
                let Self { what, limit, .. } = self;
                return Err(de::Error::custom(format!("{what} is above the limit of {limit}")));
            }
            items.push(item);
        }
        Ok(items)
    }
}

/// Parses JSON of any length, whose lists `T` bounds. `watch` can stop it, and no string may be so
/// long that an error which quotes it would need much memory. The inner error is the parser's.
pub fn from_json<T: DeserializeOwned>(
    json: &str,
    watch: &dyn Watch,
) -> Result<Result<T, serde_json::Error>> {
    if json.len() <= CHUNK_BYTES {
        return Ok(serde_json::from_str(json));
    }
    let mut reader = Checked { rest: json.as_bytes(), string: None, watch, failure: None };
    let parsed = serde_json::from_reader(io::BufReader::with_capacity(CHUNK_BYTES, &mut reader));
    reader.failure.map_or(Ok(parsed), Err)
}

/// This much is parsed between two checks for a cancel. It is also the limit on a string's length.
const CHUNK_BYTES: usize = 1 << 16;

struct Checked<'a> {
    rest: &'a [u8],
    /// Inside a string, this holds its length so far and whether its last byte escapes the next.
    string: Option<(usize, bool)>,
    watch: &'a dyn Watch,
    failure: Option<Error>,
}

impl Checked<'_> {
    fn check(&mut self, chunk: &[u8]) -> Result<()> {
        self.watch.check()?;
        // The longest list can double its capacity, or be copied, within one chunk.
        memory::require("parse the text", 256 << 20)?;
        for &byte in chunk {
            self.string = match (self.string, byte) {
                (None, b'"') => Some((0, false)),
                (None, _) | (Some((_, false)), b'"') => None,
                (Some((length, is_escaped)), _) => {
                    within_limit("the length of a JSON string in bytes", length, CHUNK_BYTES)?;
                    Some((length + 1, byte == b'\\' && !is_escaped))
                }
            };
        }
        Ok(())
    }
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.rest.read(buffer)?;
        self.failure = self.failure.take().or_else(|| self.check(&buffer[..length]).err());
        if self.failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(length) }
    }
}
