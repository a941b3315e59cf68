//! The type `opinion`, and the functions over it that need no catalog.

use super::error::{Code, Error, Result};
use super::server::array::{Array, NewArray};
use super::server::call::export;
use super::server::text::{Json, Literal, require_storable};
use super::server::value::{Received, varlena_type};
use crate::opinion::{Dirichlet, MAX_CLASSES, Opinion, Origin};
use crate::support::error::within_limit;

varlena_type!(Opinion = "opinion", read_stored, Opinion::to_bytes);

fn read_stored(bytes: &[u8]) -> Result<Opinion> {
    Opinion::from_bytes(bytes).map_err(Error::coded(Code::ERRCODE_DATA_CORRUPTED))
}

export!(enn_opinion_in, enn_opinion_out, enn_opinion_receive, enn_opinion_json);
export!(enn_opinion_from_alpha, enn_vacuity, enn_dissonance, enn_entropy, enn_label, enn_is_ood);
export!(enn_ood_score, enn_alpha, enn_probabilities, enn_model, enn_version);

fn enn_opinion_in(text: Literal) -> Result<Opinion> {
    let malformed = |cause| {
        let error = Error::coded(Code::ERRCODE_INVALID_TEXT_REPRESENTATION)(cause);
        if text.0.trim_start().starts_with('{') {
            return error;
        }
        error.with_hint(
            "A text must be scored first, as in enn_label(enn_opinion('The food was great')).",
        )
    };
    let opinion = text.0.parse().map_err(malformed)?;
    Ok(storable(opinion))
}

fn enn_opinion_out(opinion: Opinion) -> Result<Literal<'static>> {
    Ok(Literal(opinion.to_string().into()))
}

fn enn_opinion_receive(bytes: Received) -> Result<Opinion> {
    let opinion = Opinion::from_bytes(bytes.0)
        .map_err(Error::coded(Code::ERRCODE_INVALID_BINARY_REPRESENTATION))?;
    Ok(storable(opinion))
}

/// An opinion that the database's encoding cannot print would fail every later dump of its table.
fn storable(opinion: Opinion) -> Opinion {
    require_storable(opinion.stored_label());
    opinion.origin().into_iter().flat_map(Origin::names).for_each(require_storable);
    opinion
}

fn enn_opinion_json(opinion: Opinion) -> Result<Json> {
    Ok(Json(opinion.to_string()))
}

fn enn_opinion_from_alpha(alpha: Array<f64>) -> Result<Opinion> {
    if alpha.dimensions() > 1 {
        Err(crate::Error::invalid("the number of dimensions of alpha", 1, alpha.dimensions()))?;
    }
    within_limit("the number of classes", alpha.cardinality(), MAX_CLASSES)?;
    let alpha: Option<Vec<f64>> = alpha.elements().collect::<Result<_>>()?;
    let null = || Error::new(Code::ERRCODE_NULL_VALUE_NOT_ALLOWED, "alpha must not contain NULL");
    Ok(Opinion::from_alpha(&alpha.ok_or_else(null)?)?)
}

pub fn enn_vacuity(opinion: Opinion) -> Result<Option<f64>> {
    Ok(opinion.evidence().map(Dirichlet::vacuity))
}

pub fn enn_dissonance(opinion: Opinion) -> Result<Option<f64>> {
    Ok(opinion.evidence().map(Dirichlet::dissonance))
}

fn enn_ood_score(opinion: Opinion) -> Result<f64> {
    Ok(opinion.ood_score())
}

fn enn_entropy(opinion: Opinion) -> Result<f64> {
    Ok(opinion.dirichlet().entropy())
}

fn enn_label(opinion: Opinion) -> Result<Option<String>> {
    Ok(opinion.label().map(str::to_owned))
}

fn enn_is_ood(opinion: Opinion) -> Result<bool> {
    Ok(opinion.is_ood())
}

fn enn_alpha(opinion: Opinion) -> Result<Option<NewArray<f64>>> {
    Ok(opinion.evidence().map(|evidence| evidence.alpha().iter().copied().map(f64::from).collect()))
}

fn enn_probabilities(opinion: Opinion) -> Result<NewArray<f64>> {
    Ok(opinion.dirichlet().probabilities().into_iter().collect())
}

fn enn_model(opinion: Opinion) -> Result<Option<String>> {
    Ok(opinion.origin().map(|origin| origin.model().to_owned()))
}

fn enn_version(opinion: Opinion) -> Result<Option<i32>> {
    Ok(opinion.origin().map(Origin::version))
}
