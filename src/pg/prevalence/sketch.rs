//! The types `prevalence_sketch` and `enn.prevalence_state`.

use crate::error::quoted;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::aggregate::Borrowed;
use crate::pg::server::call::export;
use crate::pg::server::text::{Literal, require_storable};
use crate::pg::server::value::{Bytes, Received};
use crate::prevalence::{Accumulator, Sketch};

export!(enn_sketch_in, enn_sketch_out, enn_sketch_receive, enn_state_in, enn_state_out);

pub fn read_sketch(stored: &Borrowed) -> Result<Sketch> {
    stored.read(Sketch::from_bytes).map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))
}

fn enn_sketch_in(text: Literal) -> Result<Bytes> {
    Ok(Bytes(parse(&text.0)?.to_bytes()?))
}

fn enn_sketch_out(stored: Borrowed) -> Result<Literal> {
    Ok(Literal(read_sketch(&stored)?.to_string()))
}

fn enn_sketch_receive(bytes: Received) -> Result<Bytes> {
    let sketch = Sketch::from_bytes(&bytes.0)
        .map_err(Error::coded(Code::ERRCODE_INVALID_BINARY_REPRESENTATION))?;
    Ok(Bytes(storable(sketch).to_bytes()?))
}

/// A state is written as its request in hexadecimal, a colon, and its sketch.
fn enn_state_out(stored: Borrowed) -> Result<Literal> {
    let Accumulator { request, sketch } = stored.read(Accumulator::unpack)?;
    Ok(Literal(format!("{}:{sketch}", hex::encode(request))))
}

fn enn_state_in(text: Literal) -> Result<Bytes> {
    let halves = text.0.split_once(':');
    let Some((Ok(request), sketch)) = halves.map(|(request, rest)| (hex::decode(request), rest))
    else {
        let message = format!("malformed prevalence state {}", quoted(&text.0));
        return Err(Error::new(Code::ERRCODE_INVALID_TEXT_REPRESENTATION, message));
    };
    Ok(Bytes(Accumulator { request, sketch: parse(sketch)? }.pack()?))
}

fn parse(text: &str) -> Result<Sketch> {
    text.parse().map(storable).map_err(Error::coded(Code::ERRCODE_INVALID_TEXT_REPRESENTATION))
}

/// A sketch that the database's encoding cannot print would fail every later dump of its table.
fn storable(sketch: Sketch) -> Sketch {
    require_storable(&sketch.to_string());
    sketch
}
