//! Subjective logic: Dirichlet opinions, and the forms in which they are stored.

mod basis;
mod binary;
mod dirichlet;
mod labels;
mod origin;
mod question;
mod spelling;
mod text;

pub use basis::Basis;
pub use binary::OpinionView;
pub(crate) use dirichlet::one_per_class;
pub use dirichlet::{Dirichlet, MAX_CLASSES};
pub use labels::{Labels, MAX_LABEL_BYTES};
pub use origin::{Fingerprint, MAX_NAME_BYTES, Origin};
pub use question::{MAX_NAMES, Question};
pub(crate) use spelling::{Census, folded, is_blank};

use crate::Result;
use crate::support::error::within_limit;

/// Both stored forms of an opinion start with its format. Format 2 adds a [`Question`], and an opinion
/// that has none is in format 1, so that equal opinions have equal bytes.
fn format_for(has_question: bool) -> u8 {
    1 + u8::from(has_question)
}

/// Vacuity above this is out of distribution. Training scales evidence so that it holds for
/// every model, and a fixed threshold in a query outlives a retrain.
pub const OOD_VACUITY: f64 = 0.5;

/// What a model made of one text.
#[derive(Clone, Debug, PartialEq)]
pub struct Opinion {
    dirichlet: Dirichlet,
    basis: Basis,
    label: String,
    ood: bool,
    origin: Option<Origin>,
}

impl Opinion {
    pub fn new(
        dirichlet: Dirichlet,
        label: String,
        ood: bool,
        origin: Option<Origin>,
    ) -> Result<Self> {
        within_limit("the length of a label in bytes", label.len(), MAX_LABEL_BYTES)?;
        Ok(Self { dirichlet, basis: Basis::Evidence, label, ood, origin })
    }

    pub fn with_basis(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    /// Makes an opinion that comes from no model. Its labels are `1`, `2` and so on.
    pub fn from_alpha(alpha: &[f64]) -> Result<Self> {
        let dirichlet = Dirichlet::from_f64(alpha)?;
        let label = (dirichlet.winner() + 1).to_string();
        let ood = dirichlet.vacuity() > OOD_VACUITY;
        Self::new(dirichlet, label, ood, None)
    }

    /// Gives the strengths, from which the probabilities follow whether or not they are evidence.
    pub fn dirichlet(&self) -> &Dirichlet {
        &self.dirichlet
    }

    /// The strengths, where they have a vacuity and a dissonance.
    pub fn evidence(&self) -> Option<&Dirichlet> {
        self.basis.evidence(&self.dirichlet)
    }

    pub fn ood_score(&self) -> f64 {
        self.basis.ood_score(&self.dirichlet)
    }

    /// The name of the class with the most evidence. A model gives a blank text no evidence at all, and
    /// so no label.
    pub fn label(&self) -> Option<&str> {
        let is_blank = self.origin.is_some() && self.dirichlet.evidence().all(|it| it == 0.0);
        (!is_blank).then_some(&self.label)
    }

    /// The label in the stored forms, which for a blank text is the model's first.
    pub fn stored_label(&self) -> &str {
        &self.label
    }

    pub fn is_ood(&self) -> bool {
        self.ood
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    pub fn question(&self) -> Option<&Question> {
        self.origin()?.question()
    }
}
