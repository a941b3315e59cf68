//! The triggers `enn_score` and `enn_score_missing`.

use super::catalog::Version;
use super::error::{Code, Error, Result};
use super::scorer::{self, TextPrefix};
use super::server::call::{Call, export};
use super::server::trigger::{NewRow, RowTrigger};
use super::tables::{BETWEEN_COLUMNS, column_names};
use crate::opinion::Opinion;

export!(enn_score, enn_score_missing);

/// What a trigger does with an opinion that the statement itself has written.
#[derive(PartialEq)]
enum Supplied {
    /// It is replaced if the text is new.
    Replaced,
    Kept,
}

fn enn_score(call: &Call) -> Result<NewRow> {
    score(call, "enn_score", Supplied::Replaced)
}

fn enn_score_missing(call: &Call) -> Result<NewRow> {
    score(call, "enn_score_missing", Supplied::Kept)
}

/// An update that leaves the text alone keeps the opinion that it finds or sets, unless it is NULL.
fn score(call: &Call, name: &str, supplied: Supplied) -> Result<NewRow> {
    let misuse = |problem| {
        Error::new(Code::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, format!("{name} {problem}"))
    };
    let trigger = RowTrigger::of(call)
        .ok_or_else(|| misuse("must be fired BEFORE INSERT OR UPDATE, FOR EACH ROW"))?;
    let arguments = trigger.arguments()?;
    let (text, opinion, model) = match &arguments[..] {
        [text, opinion] => (text, opinion, None),
        [text, opinion, model] => (text, opinion, Some(model.as_str())),
        _ => return Err(misuse("takes the arguments (text_column, opinion_column [, model])")),
    };
    let names = column_names(text, trigger.has_column(text));
    let columns = names.iter().map(|name| trigger.text_column(name)).collect::<Result<Vec<_>>>()?;
    let opinion = trigger.column_of::<Opinion>(opinion)?;
    let body = joined(columns.iter().map(|column| trigger.text(column)))?;
    let is_current = || -> Result<bool> {
        let is_supplied = supplied == Supplied::Kept
            && trigger.value(&opinion)? != trigger.old_value(&opinion)?;
        Ok(is_supplied
            || body.is_some()
                && body == joined(columns.iter().map(|column| trigger.old_text(column)))?)
    };
    if trigger.has_value(&opinion) && is_current()? {
        return Ok(trigger.unchanged());
    }
    let fresh = body.map(|body| scorer::opinion(&*Version::resolve(model, None)?, &body));
    Ok(trigger.with_value(&opinion, fresh.transpose()?))
}

/// Joins the texts that are not NULL. It gives `None` if all are.
fn joined(texts: impl Iterator<Item = Result<Option<TextPrefix>>>) -> Result<Option<String>> {
    let texts =
        texts.filter_map(Result::transpose).map(|text| Ok(text?.0)).collect::<Result<Vec<_>>>()?;
    Ok((!texts.is_empty()).then(|| texts.join(BETWEEN_COLUMNS)))
}
