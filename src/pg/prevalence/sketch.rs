//! The types `prevalence_sketch` and `enn.prevalence_state`.

use crate::pg::error::{Code, Error, Result};
use crate::pg::runtime::Interrupts;
use crate::pg::server::call::export;
use crate::pg::server::text::{Literal, require_storable};
use crate::pg::server::value::{Borrowed, Encoded, Received, sql_type};
use crate::prevalence::{Accumulator, Sketch};
use crate::support::error::{quoted, within_limit};

sql_type!(Sketch = "prevalence_sketch", Accumulator = "enn.prevalence_state");

export!(enn_sketch_in, enn_sketch_out, enn_sketch_receive, enn_state_in, enn_state_out);

pub fn read_sketch(stored: &Borrowed<Sketch>) -> Result<Sketch> {
    let sketch = stored.read(|bytes| Sketch::from_bytes(bytes, &Interrupts));
    sketch.map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))
}

pub fn write_sketch(sketch: &Sketch) -> Result<Encoded<Sketch>> {
    Ok(Encoded::new(sketch.to_bytes()?))
}

pub fn unpack(state: &[u8]) -> Result<Accumulator> {
    Ok(Accumulator::unpack(state, &Interrupts)?)
}

fn enn_sketch_in(text: Literal) -> Result<Encoded<Sketch>> {
    write_sketch(&parse(&text.0)?)
}

fn enn_sketch_out(stored: Borrowed<Sketch>) -> Result<Literal<'static>> {
    Ok(Literal(read_sketch(&stored)?.to_string().into()))
}

fn enn_sketch_receive(bytes: Received) -> Result<Encoded<Sketch>> {
    let sketch = Sketch::from_bytes(bytes.0, &Interrupts)
        .map_err(Error::coded(Code::ERRCODE_INVALID_BINARY_REPRESENTATION))?;
    write_sketch(storable(&sketch))
}

/// A state is written as its request in hexadecimal, a colon, and its sketch.
fn enn_state_out(stored: Borrowed<Accumulator>) -> Result<Literal<'static>> {
    let Accumulator { request, sketch } = stored.read(unpack)?;
    Ok(Literal(format!("{}:{sketch}", hex::encode(request)).into()))
}

fn enn_state_in(Literal(text): Literal) -> Result<Encoded<Accumulator>> {
    let malformed = || {
        let message = format!("malformed prevalence state {}", quoted(&text));
        Error::new(Code::ERRCODE_INVALID_TEXT_REPRESENTATION, message)
    };
    let (request, sketch) = text.split_once(':').ok_or_else(malformed)?;
    within_limit(
        "the size of a request in bytes",
        request.len() / 2,
        Accumulator::MAX_REQUEST_BYTES,
    )?;
    let request = hex::decode(request).map_err(|_| malformed())?;
    Ok(Encoded::new(Accumulator { request, sketch: parse(sketch)? }.pack()?))
}

fn parse(text: &str) -> Result<Sketch> {
    let sketch = Sketch::from_text(text, &Interrupts);
    let sketch = sketch.map_err(Error::coded(Code::ERRCODE_INVALID_TEXT_REPRESENTATION))?;
    storable(&sketch);
    Ok(sketch)
}

/// A sketch that the database's encoding cannot print would fail every later dump of its table.
pub fn storable(sketch: &Sketch) -> &Sketch {
    let labels = sketch.labels().iter().map(String::as_str);
    labels.chain(sketch.origins().flat_map(|origin| origin.names())).for_each(require_storable);
    sketch
}
