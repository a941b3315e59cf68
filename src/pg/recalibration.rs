//! `enn_recalibrate`: a stored opinion as another version with the same weights would give it.

use std::collections::HashMap;
use std::rc::Rc;

use super::catalog::{self, Version};
use super::error::{Code, Result};
use super::server::call::export;
use super::server::local::backend_local;
use crate::model::Manifest;
use crate::opinion::{Fingerprint, Opinion};
use crate::support::error::quoted;

const MAX_KNOWN_PAIRS: usize = 1024;

backend_local! {
    /// Whether the manifests with these two fingerprints have the same weights and labels.
    static ALIKE: HashMap<[Fingerprint; 2], bool>;
}

export!(enn_recalibrate, enn_can_recalibrate);

/// Finds the manifest of the opinion's maker, if that has the weights of `version`.
fn alike_maker(opinion: &Opinion, version: &Version) -> Result<Option<Rc<Manifest>>> {
    let is_choice = opinion.question().is_some_and(|it| it.labels().is_some());
    let Some(origin) = opinion.origin().filter(|_| !is_choice) else { return Ok(None) };
    let (maker, own) = (catalog::manifest_of(origin)?, &version.manifest);
    let is_alike = ALIKE.with(|known| {
        let mut known = known.borrow_mut();
        if known.len() > MAX_KNOWN_PAIRS {
            known.clear();
        }
        let pair = [origin.fingerprint(), version.origin.fingerprint()];
        *known
            .entry(pair)
            .or_insert_with(|| maker.weights() == own.weights() && maker.labels == own.labels)
    });
    Ok(is_alike.then_some(maker))
}

pub fn recalibrated(opinion: &Opinion, version: &Version) -> Result<Opinion> {
    let maker = alike_maker(opinion, version)?.ok_or_else(|| {
        let (number, model) = (version.origin.version(), quoted(version.origin.model()));
        crate::Error::unsuitable(
            format!(
                "opinion {} was not made with the weights of version {number} of model {model}",
                quoted(&opinion.to_string())
            ),
            "Score the text again.",
        )
    })?;
    let strengths = version.manifest.recalibrate(&maker, opinion.dirichlet())?;
    Ok(version
        .manifest
        .opinion(strengths, version.origin.clone().asked(opinion.question().cloned()))?)
}

fn enn_recalibrate(
    opinion: Option<Opinion>,
    model: Option<String>,
    version: Option<i32>,
) -> Result<Option<Opinion>> {
    opinion.map(|it| recalibrated(&it, &*Version::resolve(model.as_deref(), version)?)).transpose()
}

/// Released scripts declare this function, and cannot run without it.
fn enn_can_recalibrate(opinion: Opinion, model: String, version: i32) -> Result<bool> {
    can_recalibrate(&opinion, &*Version::resolve(Some(&model), Some(version))?)
}

/// An opinion from a version that this database does not know must be scored again.
pub fn can_recalibrate(opinion: &Opinion, version: &Version) -> Result<bool> {
    match alike_maker(opinion, version) {
        Err(error) if error.code == Code::ERRCODE_UNDEFINED_OBJECT => Ok(false),
        maker => {
            Ok(maker?.is_some() && opinion.dirichlet().classes() == version.manifest.labels.len())
        }
    }
}
