//! Equality of sketches and of audits, and an order that means nothing but lets GROUP BY work.
//!
//! A value of an older format is compared as it would be written today.

use std::borrow::Cow;

use super::audit::read_audit;
use crate::pg::error::Result;
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::{Call, export};
use crate::pg::server::value::Borrowed;
use crate::prevalence::{Audit, Sketch};

export!(enn_sketch_eq, enn_sketch_compare, enn_sketch_hash);
export!(enn_audit_eq, enn_audit_compare, enn_audit_hash);

trait Stored {
    fn in_newest_format(bytes: &[u8]) -> Result<Cow<'_, [u8]>>;
}

impl Stored for Sketch {
    fn in_newest_format(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        Ok(match bytes {
            [Self::FORMAT, ..] => bytes.into(),
            _ => Self::from_bytes(bytes, &Interrupts)?.to_bytes()?.into(),
        })
    }
}

impl Stored for Audit {
    fn in_newest_format(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        Ok(match bytes {
            [Self::FORMAT, ..] => bytes.into(),
            _ => read_audit(bytes)?.to_bytes()?.into(),
        })
    }
}

fn compare<T: Stored>(a: &Borrowed<T>, b: &Borrowed<T>) -> Result<i32> {
    a.read(|a| {
        b.read(|b| {
            Ok(if a == b {
                0
            } else {
                T::in_newest_format(a)?.cmp(&T::in_newest_format(b)?) as i32
            })
        })
    })
}

fn hash<T: Stored>(call: &Call, value: &Borrowed<T>) -> Result<i32> {
    let checksum = |bytes: &[u8]| Ok(crc32fast::hash(&T::in_newest_format(bytes)?) as i32);
    value.read(|bytes| call.remembered(bytes, checksum)).map(|hash| *hash)
}

fn enn_sketch_eq(a: Borrowed<Sketch>, b: Borrowed<Sketch>) -> Result<bool> {
    Ok(compare(&a, &b)? == 0)
}

fn enn_sketch_compare(a: Borrowed<Sketch>, b: Borrowed<Sketch>) -> Result<i32> {
    compare(&a, &b)
}

fn enn_sketch_hash(call: &Call, sketch: Borrowed<Sketch>) -> Result<i32> {
    hash(call, &sketch)
}

fn enn_audit_eq(a: Borrowed<Audit>, b: Borrowed<Audit>) -> Result<bool> {
    Ok(compare(&a, &b)? == 0)
}

fn enn_audit_compare(a: Borrowed<Audit>, b: Borrowed<Audit>) -> Result<i32> {
    compare(&a, &b)
}

fn enn_audit_hash(call: &Call, audit: Borrowed<Audit>) -> Result<i32> {
    hash(call, &audit)
}
