//! The task of a model of themes. Its reader gives stars to each clause, and `crate::themes` does the rest.

use serde::{Deserialize, Serialize};

use super::{Activation, LabelScores, Manifest, ModelFile};
use crate::opinion::{MAX_NAMES, Question, folded};
use crate::prevalence::Calibration;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThemeTask {
    /// Whether clauses go through the encoder. If not, it reads only the names of themes.
    pub encodes_clauses: bool,
    /// The themes that the model was trained on.
    pub own: Vec<OwnTheme>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnTheme {
    pub name: String,
    pub description: String,
    pub calibration: Calibration,
    pub label_scores: Option<LabelScores>,
}

impl ThemeTask {
    pub(crate) const STARS: usize = 5;
    pub const LABELS: [&str; 4] = ["absent", "negative", "neutral", "positive"];
    pub const LABELS_OF_TAGS: [&str; 2] = ["absent", "present"];

    /// Finds one of the model's own themes, however it is spelled.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        let name = folded(name);
        self.own.iter().position(|own| folded(&own.name) == name)
    }

    pub(super) fn check(&self, manifest: &Manifest) -> Result<()> {
        let has = |file| manifest.files.contains_key(&file);
        let is_whole = has(ModelFile::Themes)
            && (self.encodes_clauses || has(ModelFile::Reader))
            && (manifest.labels[..] == Self::LABELS || manifest.labels[..] == Self::LABELS_OF_TAGS)
            && manifest.activation == Activation::Exp
            && manifest.vacuity_scale.is_some()
            && (manifest.cascade.is_none() && manifest.merged.is_none())
            && self.own.len() <= MAX_NAMES
            && self.own.iter().all(|own| own.calibration.classes() == manifest.labels.len());
        if !is_whole {
            return Err(Error::malformed("model of themes", "its fields do not agree"));
        }
        self.own.iter().flat_map(|own| &own.label_scores).try_for_each(LabelScores::validate)
    }
}

impl Manifest {
    /// Gives the labels and the calibration of this model's answers to one question.
    pub fn asked(&self, question: &Question) -> Result<Self> {
        let mut asked = self.clone();
        let no_themes =
            || Error::malformed("opinion", format!("its model knows nothing of {question}"));
        let task = asked.themes.as_mut().ok_or_else(no_themes)?;
        let place = question.theme().and_then(|name| task.place_of(name));
        let own = std::mem::take(&mut task.own);
        if let Some(own) = place.and_then(|place| own.into_iter().nth(place)) {
            (asked.calibration, asked.label_scores) = (own.calibration, own.label_scores);
        } else if let Some(labels) = question.labels() {
            asked.calibration = Calibration::from_prior(&vec![1.0; labels.len()])?;
            (asked.labels, asked.positive) = (labels.to_vec().try_into()?, None);
        }
        Ok(asked)
    }
}
