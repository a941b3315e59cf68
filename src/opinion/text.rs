//! The text form of an opinion: one JSON object, whose numbers read back exactly.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Basis, Dirichlet, Fingerprint, Opinion, Origin, Question, format_for};
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

/// This holds a thousand classes and the longest names, with every character escaped.
const MAX_TEXT_FORM_BYTES: usize = 1 << 19;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    label: String,
    alpha: Vec<f32>,
    #[serde(default, skip_serializing_if = "Basis::is_evidence")]
    basis: Basis,
    ood: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    theme: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Question>,
    format: u8,
}

impl fmt::Display for Opinion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.origin();
        let fields = Fields {
            label: self.label.clone(),
            alpha: self.dirichlet.alpha().to_vec(),
            basis: self.basis,
            ood: self.ood,
            model: origin.map(|origin| origin.model().to_owned()),
            version: origin.map(Origin::version),
            fingerprint: origin.map(Origin::fingerprint),
            theme: self.question().and_then(Question::theme).map(str::to_owned),
            labels: self.question().filter(|it| it.labels().is_some()).cloned(),
            format: format_for(self.question().is_some()),
        };
        f.write_str(&serde_json::to_string(&fields).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Opinion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        within_limit("the length of an opinion's text in bytes", text.len(), MAX_TEXT_FORM_BYTES)?;
        parse(text).map_err(|cause| Error::malformed(format!("opinion {}", quoted(text)), cause))
    }
}

fn parse(text: &str) -> Result<Opinion, Box<dyn std::error::Error>> {
    let fields: Fields = serde_json::from_str(text)?;
    let question = match (fields.theme, fields.labels) {
        (Some(theme), None) => Some(Question::new(vec![theme])?),
        (None, labels) if labels.iter().all(|it| it.labels().is_some()) => labels,
        _ => return Err("it can have a theme, or several labels".into()),
    };
    let format = format_for(question.is_some());
    if fields.format != format {
        return Err(Error::invalid("format", format, fields.format).into());
    }
    let origin = match (fields.model, fields.version, fields.fingerprint) {
        (Some(model), Some(version), Some(print)) => {
            Some(Origin::new(model, version, print)?.asked(question))
        }
        (None, None, None) if question.is_none() => None,
        _ => return Err("model, version and fingerprint must be given together".into()),
    };
    let opinion = Opinion::new(Dirichlet::new(fields.alpha)?, fields.label, fields.ood, origin)?;
    Ok(opinion.with_basis(fields.basis))
}
