//! The aggregates over opinions, probabilities and sketches. Their state is a packed
//! [`Accumulator`], of a concrete type with a text form, so that it can travel between servers.

use super::request::{Request, answer, merge, require_same};
use super::sketch::{read_sketch, unpack, write_sketch};
use super::{EstimateRow, estimate_record, sketch_for};
use crate::opinion::{Opinion, OpinionView};
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::aggregate::FlatState;
use crate::pg::server::call::{Call, export};
use crate::pg::server::rows::Record;
use crate::pg::server::value::{Borrowed, Encoded};
use crate::prevalence::{Accumulator, Estimate, Row, Sketch, Weight, likelihoods};

/// An aggregate's state, which is NULL before its first row.
type State<'call> = Option<FlatState<'call, Accumulator>>;

export!(
    enn_add_opinion,
    enn_add_weighted_opinion,
    enn_add_probability,
    enn_add_sketch,
    enn_combine_states
);
export!(enn_state_estimate, enn_state_positive_estimate, enn_state_sketch);

fn enn_add_opinion<'call>(
    call: &'call Call,
    state: State<'call>,
    opinion: Option<Borrowed<Opinion>>,
    label: Option<String>,
    level: Option<f64>,
) -> Result<State<'call>> {
    let request = Request { label, level }.to_bytes()?;
    add_opinion(call, state, &request, opinion.zip(Some(Weight::ONE)))
}

fn enn_add_weighted_opinion<'call>(
    call: &'call Call,
    state: State<'call>,
    opinion: Option<Borrowed<Opinion>>,
    weight: Option<f64>,
) -> Result<State<'call>> {
    add_opinion(call, state, &[], opinion.zip(Weight::new(weight.unwrap_or(0.0))?))
}

#[inline]
fn add_opinion<'call>(
    call: &'call Call,
    state: State<'call>,
    request: &[u8],
    row: Option<(Borrowed<Opinion>, Weight)>,
) -> Result<State<'call>> {
    let Some((opinion, weight)) = row else { return Ok(state) };
    opinion.read(|bytes| {
        let view = OpinionView::new(bytes).map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))?;
        let row =
            Row { origin_key: view.origin_key(), ood: view.is_ood(), alpha: view.alpha(), weight };
        add_row(call, state, request, row, || sketch_for(view.origin()?, view.alpha().len()))
    })
}

fn enn_add_probability<'call>(
    call: &'call Call,
    state: State<'call>,
    probability: Option<f64>,
    train_prior: Option<f64>,
    level: Option<f64>,
) -> Result<State<'call>> {
    let request = Request { label: None, level }.to_bytes()?;
    let Some((probability, train_prior)) = probability.zip(train_prior) else { return Ok(state) };
    let alpha = likelihoods(probability, train_prior)?.into_iter();
    let row = Row { origin_key: &[], ood: false, alpha, weight: Weight::ONE };
    add_row(call, state, &request, row, || Ok(Sketch::without_model(2)?))
}

/// `empty` gives a sketch of no rows from the row's model.
#[inline]
fn add_row<'call>(
    call: &'call Call,
    mut state: State<'call>,
    request: &[u8],
    row: Row<impl ExactSizeIterator<Item = f32> + Clone>,
    empty: impl FnOnce() -> Result<Sketch>,
) -> Result<State<'call>> {
    let in_place = state.as_mut().and_then(FlatState::bytes_mut);
    if in_place.is_some_and(|bytes| Accumulator::append_row(bytes, request, row.clone())) {
        return Ok(state);
    }
    let empty = empty()?;
    if let Some(bytes) = state.as_mut().and_then(FlatState::bytes_mut)
        && Accumulator::append_first_row(bytes, request, row.clone(), &empty)?
    {
        return Ok(state);
    }
    let mut bytes = with_sketch(state, request, empty)?;
    if !Accumulator::append_row(&mut bytes, request, row) {
        let message = "an opinion does not have as many strengths as its model has labels";
        return Err(Error::new(Code::ERRCODE_DATA_EXCEPTION, message));
    }
    Ok(Some(FlatState::new(call, &bytes)))
}

fn enn_add_sketch<'call>(
    call: &'call Call,
    mut state: State<'call>,
    sketch: Option<Borrowed<Sketch>>,
) -> Result<State<'call>> {
    let Some(sketch) = sketch else { return Ok(state) };
    let in_place = state.as_mut().and_then(FlatState::bytes_mut);
    if in_place.is_some_and(|bytes| sketch.read(|more| Accumulator::append_sketch(bytes, more))) {
        return Ok(state);
    }
    Ok(Some(FlatState::new(call, &with_sketch(state, &[], read_sketch(&sketch)?)?)))
}

/// The state with `sketch` merged in, packed with new room.
fn with_sketch(state: State, request: &[u8], sketch: Sketch) -> Result<Vec<u8>> {
    let Some(state) = state else {
        return Ok(Accumulator { request: request.to_vec(), sketch }.pack()?);
    };
    let mut state = state.read(unpack)?;
    require_same(&state, request)?;
    state.sketch.merge(&sketch)?;
    Ok(state.pack()?)
}

fn enn_combine_states(
    state: Borrowed<Accumulator>,
    other: Borrowed<Accumulator>,
) -> Result<Encoded<Accumulator>> {
    let mut state = state.read(unpack)?;
    merge(&mut state, &other.read(unpack)?)?;
    Ok(Encoded::new(state.pack()?))
}

fn enn_state_estimate(state: Borrowed<Accumulator>) -> Result<Record<EstimateRow>> {
    estimate_record(Some(answer(&state.read(unpack)?)))
}

/// Bare probabilities have no names for their classes.
fn enn_state_positive_estimate(state: Borrowed<Accumulator>) -> Result<Record<EstimateRow>> {
    let estimate = answer(&state.read(unpack)?)?;
    estimate_record(Some(Ok(Estimate { label: "positive".to_owned(), ..estimate })))
}

fn enn_state_sketch(state: Borrowed<Accumulator>) -> Result<Encoded<Sketch>> {
    write_sketch(&state.read(unpack)?.sketch)
}
