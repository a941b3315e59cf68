//! A model is a reader and a task.
//!
//! The reader is the costly part: the files, and all that takes a text through them to a logit for
//! each output. The task is the rest of the manifest: the labels that those outputs stand for, the
//! scale of vacuity and the calibration. Models that have one reader share its weights in memory,
//! and what it has read.

use serde_json::json;

use super::{Activation, Manifest, ModelFile, Signals, ThemeTask};
use crate::Result;
use crate::opinion::{Fingerprint, Opinion, Origin};

/// What a reader made of one text, with a logit for each of its outputs.
#[derive(Clone, Debug)]
pub struct Reading(
    /// A blank text has no signals.
    pub(crate) Option<Signals>,
);

impl Manifest {
    /// Identifies all that decides a [`Reading`]. It is never stored, but for the name of a cache file.
    pub fn reader(&self) -> Fingerprint {
        let Self { architecture, files, max_tokens, pooling, activation, .. } = self;
        let files = Vec::from_iter(files.iter().filter(|(kind, _)| **kind != ModelFile::Themes));
        let has_themes = self.themes.is_some();
        let network = json!([architecture, files, self.outputs(), pooling, activation, has_themes]);
        let input = json!([max_tokens, self.clean, self.truncation, self.mc_dropout, self.cascade]);
        Fingerprint::of(json!([network, input]).to_string().as_bytes())
    }

    /// Counts the reader's outputs. They outnumber the labels if the task merges some.
    pub(crate) fn outputs(&self) -> usize {
        if self.themes.is_some() {
            return ThemeTask::STARS;
        }
        self.merged.as_ref().map_or(self.labels.len(), Vec::len)
    }

    /// Gives a logit for each label. A scale of vacuity is one of the reader's outputs, so a text is as
    /// strange to one task as to another.
    pub(crate) fn signals(&self, Reading(signals): &Reading) -> Option<Signals> {
        let signals = signals.as_ref()?;
        let Some(classes) = &self.merged else { return Some(signals.clone()) };
        let merged = signals.merged(classes, self.activation);
        Some(match self.activation {
            Activation::Exp if self.vacuity_scale.is_some() => {
                merged.with_lack_of_evidence(signals.lack_of_evidence(Activation::Exp))
            }
            _ => merged,
        })
    }

    /// Gives this task's opinion of a text that its reader has read.
    pub fn opinion_of(&self, reading: &Reading, origin: &Origin) -> Result<Opinion> {
        self.opinion(self.dirichlet(self.signals(reading).as_ref())?, origin.clone())
    }
}
