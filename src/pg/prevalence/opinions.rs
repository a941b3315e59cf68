//! The aggregates over opinions, probabilities and sketches. Their state is a packed
//! [`Accumulator`], of a concrete type with a text form, so that it can travel between servers.

use super::request::{Request, answer, merge, require_same};
use super::sketch::read_sketch;
use super::{EstimateRow, empty_sketch, estimate_record};
use crate::opinion::OpinionView;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::aggregate::{Borrowed, FlatState};
use crate::pg::server::call::export;
use crate::pg::server::rows::Record;
use crate::pg::server::value::Bytes;
use crate::prevalence::{Accumulator, Estimate, Row, Sketch, likelihoods};

export!(enn_add_opinion, enn_add_probability, enn_add_sketch, enn_combine_states);
export!(enn_state_estimate, enn_state_positive_estimate, enn_state_sketch);

fn enn_add_opinion(
    state: Option<FlatState>,
    opinion: Option<Borrowed>,
    label: Option<String>,
    level: Option<f64>,
) -> Result<Option<FlatState>> {
    let request = Request { label, level }.to_bytes()?;
    let Some(opinion) = opinion else { return Ok(state) };
    opinion.read(|bytes| {
        let view = OpinionView::new(bytes).map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))?;
        let row = Row { origin_key: view.origin_key(), ood: view.is_ood(), alpha: view.alpha() };
        add_row(state, &request, row, || match view.origin()? {
            Some(origin) => empty_sketch(origin),
            None => Ok(Sketch::without_model(view.alpha().len())?),
        })
    })
}

fn enn_add_probability(
    state: Option<FlatState>,
    probability: Option<f64>,
    train_prior: Option<f64>,
    level: Option<f64>,
) -> Result<Option<FlatState>> {
    let request = Request { label: None, level }.to_bytes()?;
    let Some((probability, train_prior)) = probability.zip(train_prior) else { return Ok(state) };
    let alpha = likelihoods(probability, train_prior)?.into_iter();
    let row = Row { origin_key: &[], ood: false, alpha };
    add_row(state, &request, row, || Ok(Sketch::without_model(2)?))
}

/// `empty` gives a sketch of no rows from the row's model.
#[inline]
fn add_row(
    mut state: Option<FlatState>,
    request: &[u8],
    row: Row<impl ExactSizeIterator<Item = f32> + Clone>,
    empty: impl FnOnce() -> Result<Sketch>,
) -> Result<Option<FlatState>> {
    let in_place = state.as_mut().and_then(FlatState::bytes_mut);
    if in_place.is_some_and(|bytes| Accumulator::append_row(bytes, request, row.clone())) {
        return Ok(state);
    }
    let mut bytes = with_sketch(state, request, empty()?)?;
    if !Accumulator::append_row(&mut bytes, request, row) {
        let message = "an opinion does not have as many strengths as its model has labels";
        return Err(Error::new(Code::ERRCODE_DATA_EXCEPTION, message));
    }
    Ok(Some(FlatState::new(&bytes)))
}

fn enn_add_sketch(
    mut state: Option<FlatState>,
    sketch: Option<Borrowed>,
) -> Result<Option<FlatState>> {
    let Some(sketch) = sketch else { return Ok(state) };
    let in_place = state.as_mut().and_then(FlatState::bytes_mut);
    if in_place.is_some_and(|bytes| sketch.read(|more| Accumulator::append_sketch(bytes, more))) {
        return Ok(state);
    }
    Ok(Some(FlatState::new(&with_sketch(state, &[], read_sketch(&sketch)?)?)))
}

/// The state with `sketch` merged in, packed with new room.
fn with_sketch(state: Option<FlatState>, request: &[u8], sketch: Sketch) -> Result<Vec<u8>> {
    let Some(state) = state else {
        return Ok(Accumulator { request: request.to_vec(), sketch }.pack()?);
    };
    let mut state = state.read(Accumulator::unpack)?;
    require_same(&state, request)?;
    state.sketch.merge(&sketch)?;
    Ok(state.pack()?)
}

fn enn_combine_states(state: Borrowed, other: Borrowed) -> Result<Bytes> {
    let mut state = state.read(Accumulator::unpack)?;
    merge(&mut state, &other.read(Accumulator::unpack)?)?;
    Ok(Bytes(state.pack()?))
}

fn enn_state_estimate(state: Borrowed) -> Result<Record<EstimateRow>> {
    estimate_record(Some(answer(&state.read(Accumulator::unpack)?)))
}

/// Bare probabilities have no names for their classes.
fn enn_state_positive_estimate(state: Borrowed) -> Result<Record<EstimateRow>> {
    let estimate = answer(&state.read(Accumulator::unpack)?)?;
    estimate_record(Some(Ok(Estimate { label: "positive".to_owned(), ..estimate })))
}

fn enn_state_sketch(state: Borrowed) -> Result<Bytes> {
    Ok(Bytes(state.read(Accumulator::unpack)?.sketch.to_bytes()?))
}
