//! The text form of an opinion: one JSON object, whose numbers read back exactly.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Basis, Dirichlet, FORMAT, Fingerprint, Opinion, Origin};
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

/// Ten times what a thousand classes and the longest names take.
const MAX_TEXT_FORM_BYTES: usize = 1 << 18;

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
            format: FORMAT,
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
    if fields.format != FORMAT {
        return Err(Error::invalid("format", FORMAT, fields.format).into());
    }
    let origin = match (fields.model, fields.version, fields.fingerprint) {
        (Some(model), Some(version), Some(print)) => Some(Origin::new(model, version, print)?),
        (None, None, None) => None,
        _ => return Err("model, version and fingerprint must be given together".into()),
    };
    let opinion = Opinion::new(Dirichlet::new(fields.alpha)?, fields.label, fields.ood, origin)?;
    Ok(opinion.with_basis(fields.basis))
}
