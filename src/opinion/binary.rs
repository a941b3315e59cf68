//! The binary form of an opinion, on disk and on the wire. Equal opinions have equal bytes.
//!
//! | Bytes | Content, little-endian |
//! | --- | --- |
//! | 1 | format |
//! | 1 | flags: 1 out of distribution, 2 a softmax basis |
//! | 2 | K, the number of classes |
//! | 1 | N, the length of the model's name; 0 without a model |
//! | 2 | Q, the length of the question; only in format 2 |
//! | 12 + N | version, fingerprint and name; absent without a model |
//! | Q | the theme or the labels that the model was asked about, each after a zero byte |
//! | 4 K | strengths, as f32 |
//! | the rest | the winning label |

use super::{
    Basis, Dirichlet, Fingerprint, MAX_LABEL_BYTES, Opinion, Origin, Question, format_for,
};
use crate::support::error::within_limit;
use crate::{Error, Result};

const ORIGIN_NUMBERS: usize = 12;
const OOD: u8 = 1;
const SOFTMAX: u8 = 2;

impl Origin {
    /// Its bytes within a stored opinion, as [`OpinionView::origin_key`] finds them.
    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(&mut key);
        key
    }

    fn write_key(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.version().to_le_bytes());
        bytes.extend(self.fingerprint().0);
        bytes.extend(self.model().as_bytes());
        for name in self.question().map_or(&[][..], Question::names) {
            bytes.push(0);
            bytes.extend(name.as_bytes());
        }
    }
}

impl Opinion {
    /// The length of the binary form of an opinion with this origin and a label of `label_bytes`.
    #[cfg(feature = "pg")]
    pub(crate) fn stored_bytes(origin: &Origin, classes: usize, label_bytes: usize) -> usize {
        5 + ORIGIN_NUMBERS + origin.model().len() + 4 * classes + label_bytes
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let flags = OOD * u8::from(self.ood) + SOFTMAX * u8::from(self.basis == Basis::Softmax);
        let mut bytes = Vec::with_capacity(96);
        bytes.extend([format_for(self.question().is_some()), flags]);
        bytes.extend((self.dirichlet.classes() as u16).to_le_bytes());
        bytes.push(self.origin().map_or(0, |origin| origin.model().len() as u8));
        if let Some(question) = self.question() {
            let length: usize = question.names().iter().map(|name| 1 + name.len()).sum();
            bytes.extend((length as u16).to_le_bytes());
        }
        self.origin().inspect(|origin| origin.write_key(&mut bytes));
        bytes.extend(self.dirichlet.alpha().iter().flat_map(|alpha| alpha.to_le_bytes()));
        bytes.extend(self.label.as_bytes());
        bytes
    }

    /// Reads bytes from anywhere, checking everything.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let view = OpinionView::new(bytes)?;
        within_limit("the length of a label in bytes", view.label.len(), MAX_LABEL_BYTES)?;
        let dirichlet = Dirichlet::new(view.alpha().collect())?;
        let basis = if view.flags & SOFTMAX == 0 { Basis::Evidence } else { Basis::Softmax };
        Ok(Self::new(dirichlet, utf8(view.label)?, view.is_ood(), view.origin()?)?
            .with_basis(basis))
    }
}

/// A stored opinion, read in place for aggregates over millions of rows. Only its framing is
/// checked: its values were checked when it was made.
#[derive(Clone, Copy)]
pub struct OpinionView<'a> {
    flags: u8,
    origin: &'a [u8],
    name_bytes: u8,
    alpha: &'a [[u8; 4]],
    label: &'a [u8],
}

impl<'a> OpinionView<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let short = || malformed("it ends too soon");
        let (&[format, flags, k0, k1, name], rest) = bytes.split_first_chunk().ok_or_else(short)?;
        let (question, rest) = match format {
            1 => (0, rest),
            2 => (rest.split_first_chunk().map(|(it, rest)| (u16::from_le_bytes(*it), rest)))
                .filter(|it| it.0 > 0 && name > 0)
                .ok_or_else(|| malformed("its question or its model is missing"))?,
            _ => return Err(malformed(Error::invalid("format", "1 or 2", format))),
        };
        if flags > OOD | SOFTMAX {
            return Err(malformed(Error::invalid("the flags", "from 0 to 3", flags)));
        }
        let origin_bytes = if name == 0 { 0 } else { ORIGIN_NUMBERS + usize::from(name) };
        let (origin, rest) =
            rest.split_at_checked(origin_bytes + usize::from(question)).ok_or_else(short)?;
        let classes = usize::from(u16::from_le_bytes([k0, k1]));
        let (alpha, label) = rest.split_at_checked(4 * classes).ok_or_else(short)?;
        Ok(Self { flags, origin, name_bytes: name, alpha: alpha.as_chunks().0, label })
    }

    pub fn is_ood(&self) -> bool {
        self.flags & OOD != 0
    }

    pub fn alpha(&self) -> impl ExactSizeIterator<Item = f32> + Clone + use<'a> {
        self.alpha.iter().map(|&bytes| f32::from_le_bytes(bytes))
    }

    /// Equal for opinions of the same origin, and empty without a model.
    pub fn origin_key(&self) -> &'a [u8] {
        self.origin
    }

    pub fn origin(&self) -> Result<Option<Origin>> {
        let Some((&[v0, v1, v2, v3, fingerprint @ ..], names)) =
            self.origin.split_first_chunk::<ORIGIN_NUMBERS>()
        else {
            return Ok(None);
        };
        let version = i32::from_le_bytes([v0, v1, v2, v3]);
        let (name, question) = names.split_at(self.name_bytes.into());
        let question = match question {
            [] => None,
            [0, names @ ..] => {
                Some(Question::new(names.split(|&it| it == 0).map(utf8).collect::<Result<_>>()?)?)
            }
            _ => return Err(malformed("its question does not start with a zero byte")),
        };
        Ok(Some(Origin::new(utf8(name)?, version, Fingerprint(fingerprint))?.asked(question)))
    }
}

fn utf8(bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map(str::to_owned).map_err(malformed)
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::malformed("opinion", cause)
}
