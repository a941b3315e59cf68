//! The state of an aggregate: a sketch, and room after it for rows that are not yet counted.
//!
//! It is one flat buffer, so that a server can measure it, copy it and send it elsewhere. A row is
//! appended in place. Only when the room runs out is the buffer unpacked and packed again.
//!
//! | Bytes | Content, little-endian |
//! | --- | --- |
//! | 4 | format |
//! | 4 | the number of classes, K |
//! | 4 × 4 | where each of the next four sections ends |
//! | | the request |
//! | | the index of origins: see below |
//! | | the sketch |
//! | | records: a part's index in 2 bytes, K f32 and perhaps an f64 weight; or `SKETCH`, 4 bytes of length, a sketch |
//! | | room |
//!
//! The index lets a row find its part by binary search. It has the number of parts in 4 bytes, an
//! entry for each in the order of their keys, and then the keys. An entry has the key's offset among
//! the keys in 4 bytes, its length in 2, and the part's index in 2. Format 1 had a plain list of
//! keys there, and formats 1 and 2 no weights. Rows are appended to those only once they were packed again.

use super::encoding::MEMORY_PER_BYTE;
use super::sketch::Parsed;
use crate::opinion::Origin;
use crate::prevalence::sketch::Weight;
use crate::prevalence::versions::{MAX_PARTS, Part, Sketch};
use crate::support::error::within_limit;
use crate::support::memory;
use crate::support::watch::Watch;
use crate::{Error, Result};

const FORMAT: usize = 3;
const HEADER_WORDS: usize = 6;
const HEADER: usize = 4 * HEADER_WORDS;

/// Set in a record's tag when its row is out of distribution, and when it has a weight.
const OOD: u16 = 1 << 15;
const WEIGHTED: u16 = 1 << 14;
/// The tag of a record that is a whole sketch.
const SKETCH: u16 = OOD - 1;
const _: () = assert!(MAX_PARTS < (SKETCH & !WEIGHTED) as usize);

/// A buffer is this much less than a power of two, which leaves an allocator room for a length.
const FRAMING: usize = 4;
const MIN_BYTES: usize = 2048;

/// The unpacked state.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    /// The aggregate's other arguments, in encoded form. They are only carried and compared.
    pub request: Vec<u8>,
    pub sketch: Sketch,
}

/// One opinion, as the aggregate sees it.
#[derive(Clone, Copy)]
pub struct Row<'a, Alpha> {
    /// See [`Origin::key`].
    pub origin_key: &'a [u8],
    pub ood: bool,
    pub alpha: Alpha,
    pub weight: Weight,
}

impl Accumulator {
    /// The longest request, which is far longer than any label.
    pub(crate) const MAX_REQUEST_BYTES: usize = 1 << 20;

    /// Packs the state, with room for at least one row and in proportion to its size.
    pub fn pack(&self) -> Result<Vec<u8>> {
        let classes = self.sketch.labels().len();
        within_limit(
            "the size of a request in bytes",
            self.request.len(),
            Self::MAX_REQUEST_BYTES,
        )?;
        let mut bytes = vec![0; HEADER];
        bytes.extend(&self.request);
        let request_end = bytes.len();
        self.write_index(&mut bytes);
        let keys_end = bytes.len();
        bytes.extend(self.sketch.to_bytes()?);
        let end = bytes.len();
        let header = [FORMAT, classes, request_end, keys_end, end, end];
        for (word, value) in bytes.as_chunks_mut().0.iter_mut().zip(header) {
            *word = (value as u32).to_le_bytes();
        }
        let wanted = (end + end / 4 + 4 * classes + 10 + FRAMING).max(MIN_BYTES);
        memory::require("keep the aggregate's state", wanted.next_power_of_two())?;
        bytes.resize(wanted.next_power_of_two() - FRAMING, 0);
        Ok(bytes)
    }

    fn write_index(&self, bytes: &mut Vec<u8>) {
        let key = |part: &Part| part.origin.as_ref().map(Origin::key).unwrap_or_default();
        let mut keys: Vec<(Vec<u8>, u16)> = self.sketch.parts().iter().map(key).zip(0..).collect();
        keys.sort_unstable();
        bytes.extend((keys.len() as u32).to_le_bytes());
        let mut offset = 0;
        for (key, part) in &keys {
            bytes.extend((offset as u32).to_le_bytes());
            bytes.extend((key.len() as u16).to_le_bytes());
            bytes.extend(part.to_le_bytes());
            offset += key.len();
        }
        bytes.extend(keys.into_iter().flat_map(|(key, _)| key));
    }

    /// Reads bytes from anywhere, checking everything, and counts the waiting records.
    pub fn unpack(bytes: &[u8], watch: &dyn Watch) -> Result<Self> {
        let packed = Packed::new(bytes).ok_or_else(|| malformed("its header is wrong"))?;
        let mut parsed = Parsed::from_bytes(packed.sketch, watch)?;
        // Merged last, because a merge can move the parts to which the rows point.
        let mut sketches = Vec::new();
        let mut alpha = Vec::new();
        let mut records = packed.records;
        memory::require("count the aggregate's rows", MEMORY_PER_BYTE * records.len())?;
        while !records.is_empty() {
            watch.check()?;
            let (tag, body) =
                next_record(&mut records, packed.classes).ok_or_else(|| malformed("it is cut"))?;
            if tag == SKETCH {
                sketches.push(body);
                continue;
            }
            let (strengths, weight) = body.split_at(4 * packed.classes);
            let weight = weight
                .try_into()
                .map_or(Ok(Some(Weight::ONE)), |it| Weight::new(f64::from_le_bytes(it)))?;
            let part = parsed.parts.get_mut(usize::from(tag & !(OOD | WEIGHTED)));
            let (part, weight) =
                part.zip(weight).ok_or_else(|| malformed("a row has no version or no weight"))?;
            alpha.clear();
            alpha.extend(strengths.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)));
            part.add(&alpha, tag & OOD != 0, weight)?;
        }
        let mut sketch = parsed.sketch()?;
        for more in sketches {
            sketch.merge(&Sketch::from_bytes(more, watch)?)?;
        }
        Ok(Self { request: packed.request.to_vec(), sketch })
    }

    /// Appends a row to a packed state. False, with nothing changed, when there is no room or the
    /// request, the origin or the number of classes is new.
    #[inline]
    pub fn append_row(
        bytes: &mut [u8],
        request: &[u8],
        row: Row<impl ExactSizeIterator<Item = f32>>,
    ) -> bool {
        let part = Packed::new(bytes)
            .filter(|packed| packed.accepts(request) && packed.classes == row.alpha.len())
            .and_then(|packed| packed.part_of(row.origin_key));
        let marks =
            if row.ood { OOD } else { 0 } | if row.weight == Weight::ONE { 0 } else { WEIGHTED };
        let length = row_length(marks, row.alpha.len());
        let Some(body) = part.and_then(|part| reserve(bytes, part | marks, length)) else {
            return false;
        };
        let (strengths, weight) = body.split_at_mut(4 * row.alpha.len());
        if !weight.is_empty() {
            weight.copy_from_slice(&row.weight.get().to_le_bytes());
        }
        for (word, strength) in strengths.as_chunks_mut().0.iter_mut().zip(row.alpha) {
            *word = strength.to_le_bytes();
        }
        true
    }

    /// Appends a row as a sketch of its own, which is how a new origin joins a state without
    /// packing all the others again. `empty` has no rows, and is of the row's origin. False, with
    /// nothing changed, when there is no room or the request is new.
    #[cfg(feature = "pg")]
    pub(crate) fn append_first_row(
        bytes: &mut [u8],
        request: &[u8],
        row: Row<impl ExactSizeIterator<Item = f32>>,
        empty: &Sketch,
    ) -> Result<bool> {
        let is_new = |packed: Packed| {
            packed.accepts(request)
                && packed.classes == row.alpha.len()
                && packed.classes == empty.labels().len()
                && packed.part_of(row.origin_key).is_none()
        };
        if !Packed::new(bytes).is_some_and(is_new) {
            return Ok(false);
        }
        let mut sketch = empty.clone();
        sketch.add_to(0, &Vec::from_iter(row.alpha), row.ood, row.weight)?;
        Ok(Self::append_sketch(bytes, &sketch.to_bytes()?))
    }

    /// Appends the bytes of a sketch to a packed state. False when there is no room.
    pub fn append_sketch(bytes: &mut [u8], sketch: &[u8]) -> bool {
        let Some(body) = reserve(bytes, SKETCH, 4 + sketch.len()) else { return false };
        body[..4].copy_from_slice(&(sketch.len() as u32).to_le_bytes());
        body[4..].copy_from_slice(sketch);
        true
    }
}

struct Packed<'a> {
    format: usize,
    classes: usize,
    request: &'a [u8],
    keys: &'a [u8],
    sketch: &'a [u8],
    records: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline]
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let [format, classes, request_end, keys_end, sketch_end, end] = header(bytes)?;
        Some(Self {
            format,
            classes,
            request: bytes.get(HEADER..request_end)?,
            keys: bytes.get(request_end..keys_end)?,
            sketch: bytes.get(keys_end..sketch_end)?,
            records: bytes.get(sketch_end..end)?,
        })
    }

    #[inline]
    fn accepts(&self, request: &[u8]) -> bool {
        self.format == FORMAT && self.request == request
    }

    #[inline]
    fn part_of(&self, origin_key: &[u8]) -> Option<u16> {
        let (count, rest) = self.keys.split_first_chunk()?;
        let (entries, keys) = rest.split_at_checked(8 * u32::from_le_bytes(*count) as usize)?;
        let entries: &[[u8; 8]] = entries.as_chunks().0;
        let key = |&[o0, o1, o2, o3, l0, l1, ..]: &[u8; 8]| {
            let offset = u32::from_le_bytes([o0, o1, o2, o3]) as usize;
            keys.get(offset..offset + usize::from(u16::from_le_bytes([l0, l1])))
        };
        let found = entries.binary_search_by(|entry| key(entry).cmp(&Some(origin_key))).ok()?;
        let [.., p0, p1] = entries[found];
        Some(u16::from_le_bytes([p0, p1]))
    }
}

#[inline]
fn header(bytes: &[u8]) -> Option<[usize; HEADER_WORDS]> {
    let words: &[[u8; 4]; HEADER_WORDS] = bytes.as_chunks().0.first_chunk()?;
    let words = words.map(|word| u32::from_le_bytes(word) as usize);
    (1..=FORMAT).contains(&words[0]).then_some(words)
}

/// Starts a record, and returns its body to be filled.
#[inline]
fn reserve(bytes: &mut [u8], tag: u16, length: usize) -> Option<&mut [u8]> {
    let [.., start] = header(bytes)?;
    let end = start + 2 + length;
    bytes.get_mut(start..end)?[..2].copy_from_slice(&tag.to_le_bytes());
    bytes[HEADER - 4..HEADER].copy_from_slice(&(end as u32).to_le_bytes());
    Some(&mut bytes[start + 2..end])
}

fn next_record<'a>(records: &mut &'a [u8], classes: usize) -> Option<(u16, &'a [u8])> {
    let tag = u16::from_le_bytes(take_array(records)?);
    let length = match tag {
        SKETCH => u32::from_le_bytes(take_array(records)?) as usize,
        _ => row_length(tag, classes),
    };
    Some((tag, records.split_off(..length)?))
}

#[inline]
fn row_length(tag: u16, classes: usize) -> usize {
    4 * classes + if tag & WEIGHTED == 0 { 0 } else { 8 }
}

#[inline]
fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn malformed(cause: &str) -> Error {
    Error::malformed("prevalence state", cause)
}
