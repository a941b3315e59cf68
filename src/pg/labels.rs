//! The functions of a stored opinion that need its model's labels, and so the catalog.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::catalog;
use super::error::{Code, Error, Result};
use super::server::array::NewArray;
use super::server::call::{Call, export};
use super::server::text::Json;
use crate::model::{Acceptance, ErrorBound, LabelScores, Manifest};
use crate::opinion::{Dirichlet, Labels, Opinion, Origin};
use crate::prevalence::Level;
use crate::support::error::{listed, quoted};

export!(enn_probability, enn_mean, enn_label_set, enn_accept, enn_json);

/// Converts an error, and sees whether the label that it could not find is the name of a model.
pub fn with_hint_on_models(error: crate::Error) -> Error {
    let is_model = |name: &str| catalog::Version::find(name, None).is_ok_and(|it| it.is_some());
    match &error {
        crate::Error::UnknownLabel { label, labels, .. } if is_model(label) => {
            let hint = format!(
                "{} is a model, and this argument is one of the labels {}. Choose the model with enn_opinion(text, model), or SET enn.model.",
                quoted(label),
                listed(labels)
            );
            Error::from(error).with_hint(hint)
        }
        _ => error.into(),
    }
}

/// The version that made an opinion, if one did.
struct Maker<'a> {
    opinion: &'a Opinion,
    manifest: Option<Rc<Manifest>>,
}

impl<'a> Maker<'a> {
    fn of(opinion: &'a Opinion) -> Result<Self> {
        let maker =
            Self { opinion, manifest: opinion.origin().map(catalog::manifest_of).transpose()? };
        let classes = maker.labels()?.len();
        if classes != opinion.dirichlet().classes() {
            Err(crate::Error::malformed(
                "opinion",
                format!("{} has {classes} labels", maker.name()),
            ))?;
        }
        Ok(maker)
    }

    fn name(&self) -> String {
        self.opinion
            .origin()
            .map_or("the opinion".to_owned(), |it| format!("model {}", quoted(it.model())))
    }

    fn labels(&self) -> Result<Cow<'_, Labels>> {
        Ok(match &self.manifest {
            Some(manifest) => Cow::Borrowed(&manifest.labels),
            None => Cow::Owned(Labels::numbered(self.opinion.dirichlet().classes())?),
        })
    }

    fn label_scores(&self) -> Option<&LabelScores> {
        self.manifest.as_ref()?.label_scores.as_ref()
    }

    fn too_few_rows(&self, needs: &str, rows: u32) -> Error {
        let version = self
            .opinion
            .origin()
            .map_or(String::new(), |it| format!("version {} of ", it.version()));
        let message = format!("{needs}, and {version}{} has {rows}", self.name());
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(
            "Call enn_calibrate() on labeled rows, and then enn_recalibrate() on stored opinions.",
        )
    }

    /// Finds the class of `label`, which is the positive label by default.
    fn class_of(&self, label: Option<&str>) -> Result<usize> {
        let labels = self.labels()?;
        if let Some(label) = label {
            return labels.class_of(label, &self.name()).map_err(with_hint_on_models);
        }
        self.manifest
            .as_ref()
            .map_or((labels.len() == 2).then_some(1), |it| it.positive)
            .ok_or_else(|| {
                Error::new(
                    Code::ERRCODE_INVALID_PARAMETER_VALUE,
                    format!("{} has no default label", self.name()),
                )
                .with_hint(format!("Name one of {}.", listed(&labels)))
            })
    }
}

fn enn_probability(opinion: Option<Opinion>, label: Option<String>) -> Result<Option<f64>> {
    let Some(opinion) = opinion else { return Ok(None) };
    Ok(Some(opinion.dirichlet().probabilities()[Maker::of(&opinion)?.class_of(label.as_deref())?]))
}

/// A blank text has no label, and so no mean.
fn enn_mean(opinion: Opinion) -> Result<Option<f64>> {
    let maker = Maker::of(&opinion)?;
    let numbers = maker.labels()?.numbers(&maker.name())?;
    let terms = numbers.iter().zip(opinion.dirichlet().probabilities()).map(|(it, p)| it * p);
    Ok(opinion.label().map(|_| terms.sum()))
}

fn enn_label_set(opinion: Option<Opinion>, level: Option<f64>) -> Result<Option<NewArray<String>>> {
    let level = level.map_or(Ok(Level::DEFAULT), Level::new)?;
    let Some(opinion) = opinion else { return Ok(None) };
    let maker = Maker::of(&opinion)?;
    let scores = maker.label_scores();
    let classes =
        scores.and_then(|scores| scores.set(opinion.dirichlet(), level)).ok_or_else(|| {
            let needs = format!(
                "a set at level {} needs {} held-out rows with true labels",
                level.get(),
                LabelScores::rows_needed(level)
            );
            maker.too_few_rows(&needs, scores.map_or(0, LabelScores::rows))
        })?;
    let labels = maker.labels()?;
    Ok(Some(classes.into_iter().map(|class| labels[class].clone()).collect()))
}

fn enn_accept(
    call: &Call,
    opinion: Option<Opinion>,
    max_error: f64,
    confidence: Option<f64>,
) -> Result<Option<bool>> {
    let confidence = confidence.unwrap_or(Level::DEFAULT.get());
    let bound = ErrorBound::new(max_error, confidence)?;
    let Some(opinion) = opinion else { return Ok(None) };
    let (maker, origin) = (Maker::of(&opinion)?, opinion.origin().cloned());
    let mut known = call
        .call_site::<RefCell<HashMap<Option<Origin>, (ErrorBound, Acceptance)>>>()?
        .borrow_mut();
    let risk = maker.label_scores().map(|it| &it.risk);
    let earlier = known.get(&origin).filter(|it| it.0 == bound).map(|it| it.1);
    let acceptance = earlier.or_else(|| risk?.acceptance(bound)).ok_or_else(|| {
        let needs = format!(
            "a max_error of {max_error} at confidence {confidence} needs {} held-out rows that have \
             true labels and are not flagged",
            bound.rows_needed()
        );
        maker.too_few_rows(&needs, risk.map_or(0, |it| it.rows()))
    })?;
    known.insert(origin, (bound, acceptance));
    Ok(Some(acceptance.covers(opinion.dirichlet(), opinion.is_ood())))
}

fn enn_json(opinion: Opinion) -> Result<Json> {
    let maker = Maker::of(&opinion)?;
    let probabilities =
        Value::from_iter(maker.labels()?.iter().zip(opinion.dirichlet().probabilities()));
    let mut described = json!({
        "label": opinion.label(),
        "probabilities": probabilities,
        "vacuity": opinion.evidence().map(Dirichlet::vacuity),
        "dissonance": opinion.evidence().map(Dirichlet::dissonance),
        "ood": opinion.is_ood(),
        "model": opinion.origin().map(|origin| origin.model()),
        "version": opinion.origin().map(|origin| origin.version()),
    });
    if let Some(theme) = opinion.question().and_then(|it| it.theme()) {
        described["theme"] = theme.into();
    }
    Ok(Json(described.to_string()))
}
