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
//! | | the origin of each of the sketch's parts, after its length in 2 bytes |
//! | | the sketch |
//! | | records: a part's index in 2 bytes and K f32; or `SKETCH`, 4 bytes of length, a sketch |
//! | | room |

use super::Sketch;
use super::sketch::MAX_PARTS;
use crate::error::within_limit;
use crate::opinion::Origin;
use crate::{Error, Result};

const FORMAT: usize = 1;
const HEADER_WORDS: usize = 6;
const HEADER: usize = 4 * HEADER_WORDS;

/// Set in a record's tag when its row is out of distribution.
const OOD: u16 = 1 << 15;
/// The tag of a record that is a whole sketch.
const SKETCH: u16 = OOD - 1;
const _: () = assert!(MAX_PARTS < SKETCH as usize);

/// A buffer is this much less than a power of two, which leaves an allocator room for a length.
const FRAMING: usize = 4;
const MIN_BYTES: usize = 2048;
const MAX_BYTES: usize = 1 << 28;

/// The unpacked state.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    /// What the aggregate's other arguments asked for. It is only carried and compared.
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
}

impl Accumulator {
    /// Packs the state, with room for at least one row and in proportion to its size.
    pub fn pack(&self) -> Result<Vec<u8>> {
        let classes = self.sketch.labels().len();
        let mut bytes = vec![0; HEADER];
        bytes.extend(&self.request);
        let request_end = bytes.len();
        for part in self.sketch.parts() {
            let key = part.origin.as_ref().map(Origin::key).unwrap_or_default();
            bytes.extend((key.len() as u16).to_le_bytes());
            bytes.extend(key);
        }
        let keys_end = bytes.len();
        bytes.extend(self.sketch.to_bytes()?);
        let end = bytes.len();
        within_limit("the size of a sketch in bytes", end, MAX_BYTES)?;
        let header = [FORMAT, classes, request_end, keys_end, end, end];
        for (word, value) in bytes.as_chunks_mut().0.iter_mut().zip(header) {
            *word = (value as u32).to_le_bytes();
        }
        let wanted = (end + end / 4 + 4 * classes + 2 + FRAMING).max(MIN_BYTES);
        bytes.resize(wanted.next_power_of_two() - FRAMING, 0);
        Ok(bytes)
    }

    /// Reads bytes from anywhere, checking everything, and counts the waiting records.
    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        let packed = Packed::new(bytes).ok_or_else(|| malformed("its header is wrong"))?;
        let mut sketch = Sketch::from_bytes(packed.sketch)?;
        // Merged last, because a merge can move the parts to which the rows point.
        let mut sketches = Vec::new();
        let mut alpha = Vec::new();
        let mut records = packed.records;
        while !records.is_empty() {
            let (tag, body) =
                next_record(&mut records, packed.classes).ok_or_else(|| malformed("it is cut"))?;
            if tag == SKETCH {
                sketches.push(body);
                continue;
            }
            alpha.clear();
            alpha.extend(body.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)));
            sketch.add_to((tag & !OOD).into(), &alpha, tag & OOD != 0)?;
        }
        sketches.into_iter().try_for_each(|more| sketch.merge(&Sketch::from_bytes(more)?))?;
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
            .filter(|packed| packed.request == request && packed.classes == row.alpha.len())
            .and_then(|packed| packed.part_of(row.origin_key));
        let tag = part.map(|part| if row.ood { part | OOD } else { part });
        let Some(body) = tag.and_then(|tag| reserve(bytes, tag, 4 * row.alpha.len())) else {
            return false;
        };
        for (word, strength) in body.as_chunks_mut().0.iter_mut().zip(row.alpha) {
            *word = strength.to_le_bytes();
        }
        true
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
    classes: usize,
    request: &'a [u8],
    keys: &'a [u8],
    sketch: &'a [u8],
    records: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline]
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let [classes, request_end, keys_end, sketch_end, end] = header(bytes)?;
        Some(Self {
            classes,
            request: bytes.get(HEADER..request_end)?,
            keys: bytes.get(request_end..keys_end)?,
            sketch: bytes.get(keys_end..sketch_end)?,
            records: bytes.get(sketch_end..end)?,
        })
    }

    #[inline]
    fn part_of(&self, origin_key: &[u8]) -> Option<u16> {
        let mut rest = self.keys;
        let mut keys = std::iter::from_fn(|| {
            let length = u16::from_le_bytes(take_array(&mut rest)?);
            rest.split_off(..usize::from(length))
        });
        keys.position(|key| key == origin_key).map(|part| part as u16)
    }
}

/// The header's words after the format.
#[inline]
fn header(bytes: &[u8]) -> Option<[usize; HEADER_WORDS - 1]> {
    let words: &[[u8; 4]; HEADER_WORDS] = bytes.as_chunks().0.first_chunk()?;
    let [format, rest @ ..] = words.map(|word| u32::from_le_bytes(word) as usize);
    (format == FORMAT).then_some(rest)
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
    let length =
        if tag == SKETCH { u32::from_le_bytes(take_array(records)?) as usize } else { 4 * classes };
    Some((tag, records.split_off(..length)?))
}

#[inline]
fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn malformed(cause: &str) -> Error {
    Error::malformed("prevalence state", cause)
}
