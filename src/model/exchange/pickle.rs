//! Python's pickle, protocol 2, read as data: a call is recorded, and nothing is ever called.
//!
//! Objects refer to each other by index, so sharing copies nothing, a cycle is harmless, and
//! nothing recurses.

use std::collections::HashMap;

use crate::support::error::within_limit;
use crate::{Error, Result};

/// This bounds a pickle's memory. A state dict needs about 30 instructions for each tensor.
const MAX_INSTRUCTIONS: usize = 500_000;

pub type Id = usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind<'a> {
    Integer(i64),
    Text(&'a str),
    /// A reference to a Python global, as a module and a name in it.
    Global(&'a str, &'a str),
    Call {
        function: Id,
        arguments: Id,
    },
    /// Something stored outside the pickle, described by another object.
    Persistent(Id),
    /// A tuple, list or dict, or a scalar that no tensor needs.
    Plain,
}

pub struct Object<'a> {
    pub kind: Kind<'a>,
    /// The elements of a sequence, or else the keys and the values of a mapping in turn.
    pub items: Vec<Id>,
}

pub struct Pickle<'a> {
    pub objects: Vec<Object<'a>>,
    pub root: Id,
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::malformed("PyTorch file", cause)
}

/// Splits `count` bytes off the front.
pub fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    input.split_off(..count).ok_or_else(|| malformed("it ends too soon"))
}

/// An unsigned little-endian number of at most 8 bytes.
pub fn number(input: &mut &[u8], bytes: usize) -> Result<usize> {
    Ok(take(input, bytes)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

fn text<'a>(input: &mut &'a [u8], length_bytes: usize) -> Result<&'a str> {
    let length = number(input, length_bytes)?;
    str::from_utf8(take(input, length)?).map_err(malformed)
}

fn line<'a>(input: &mut &'a [u8]) -> Result<&'a str> {
    let length = input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len());
    str::from_utf8(&take(input, length + 1)?[..length]).map_err(malformed)
}

#[derive(Default)]
struct Machine<'a> {
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle off the front of `input`.
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        let (mut machine, mut instructions) = (Machine::default(), 0);
        loop {
            instructions += 1;
            within_limit("the number of instructions in a pickle", instructions, MAX_INSTRUCTIONS)?;
            match take(input, 1)?[0] {
                b'.' => return Ok(Self { root: machine.pop()?, objects: machine.objects }),
                opcode => machine.step(opcode, input)?,
            }
        }
    }
}

impl<'a> Machine<'a> {
    /// The comments give the opcodes' names in Python's `pickletools`.
    fn step(&mut self, opcode: u8, input: &mut &'a [u8]) -> Result<()> {
        match opcode {
            0x80 => drop(take(input, 1)?),             // PROTO
            b'(' => self.marks.push(self.stack.len()), // MARK
            b'N' | 0x88 | 0x89 | b')' | b']' | b'}' => self.push(Kind::Plain), // NONE to EMPTY_DICT
            b'K' => self.push(Kind::Integer(number(input, 1)? as i64)), // BININT1
            b'M' => self.push(Kind::Integer(number(input, 2)? as i64)), // BININT2
            b'J' => self.push(Kind::Integer((number(input, 4)? as i32).into())), // BININT
            b'X' => self.push(Kind::Text(text(input, 4)?)), // BINUNICODE
            b'U' => self.push(Kind::Text(text(input, 1)?)), // SHORT_BINSTRING
            b'c' => self.push(Kind::Global(line(input)?, line(input)?)), // GLOBAL
            // BINFLOAT and LONG1
            b'G' | 0x8a => {
                let length = if opcode == b'G' { 8 } else { number(input, 1)? };
                take(input, length)?;
                self.push(Kind::Plain);
            }
            // BINPUT and LONG_BINPUT
            b'q' | b'r' => {
                let key = number(input, if opcode == b'q' { 1 } else { 4 })?;
                self.memo.insert(key, self.top()?);
            }
            // BINGET and LONG_BINGET
            b'h' | b'j' => {
                let key = number(input, if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or_else(inconsistent)?);
            }
            // TUPLE, and TUPLE1 to TUPLE3
            b't' | 0x85..=0x87 => {
                let items = self.pop_many((opcode != b't').then(|| usize::from(opcode - 0x84)))?;
                self.push(Kind::Plain);
                self.extend_top(items)?;
            }
            // APPEND, SETITEM, APPENDS and SETITEMS
            b'a' | b's' | b'e' | b'u' => {
                let items = self.pop_many(match opcode {
                    b'a' => Some(1),
                    b's' => Some(2),
                    _ => None,
                })?;
                self.extend_top(items)?;
            }
            // REDUCE
            b'R' => {
                let (arguments, function) = (self.pop()?, self.pop()?);
                self.push(Kind::Call { function, arguments });
            }
            // BINPERSID
            b'Q' => {
                let description = self.pop()?;
                self.push(Kind::Persistent(description));
            }
            b'b' => drop(self.pop()?), // BUILD
            _ => {
                return Err(Error::unsupported(
                    format!(
                        "the PyTorch file holds more than tensors (pickle opcode {opcode:#04x})"
                    ),
                    "Save it with torch.save(model.state_dict(), path).",
                ));
            }
        }
        Ok(())
    }

    fn push(&mut self, kind: Kind<'a>) {
        self.stack.push(self.objects.len());
        self.objects.push(Object { kind, items: Vec::new() });
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(inconsistent)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(inconsistent)
    }

    /// Pops `count` objects off the stack. Without a count, it pops back to the last mark.
    fn pop_many(&mut self, count: Option<usize>) -> Result<Vec<Id>> {
        let height = self.stack.len();
        let start = count.map_or_else(|| self.marks.pop(), |count| height.checked_sub(count));
        let start = start.filter(|&start| start <= height).ok_or_else(inconsistent)?;
        Ok(self.stack.drain(start..).collect())
    }

    fn extend_top(&mut self, items: Vec<Id>) -> Result<()> {
        let top = self.top()?;
        self.objects[top].items.extend(items);
        Ok(())
    }
}

fn inconsistent() -> Error {
    malformed("its pickle refers to an object that is not there")
}
