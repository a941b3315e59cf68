//! The file `themes.json`. `models/recipe/themes.py` fits the part that all themes share.

use serde::{Deserialize, Serialize};

use crate::model::{Manifest, ModelFile, Store};
use crate::support::memory;
use crate::{Error, Result};

/// A theme's logits are that of a mention, and then those of blame, neither and praise if there is one.
pub(super) type Logits = [f32; 4];

/// The number of figures about sentiment that the logits of blame and praise are linear in.
pub(super) const TONE_FEATURES: usize = 13;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    format: u32,
    /// The mean of the encoder's vectors of clauses, which says nothing of any theme.
    pub(super) centre: Vec<f32>,
    /// The weight of each of a clause's four matches with a theme.
    pub(super) matches: [f32; 4],
    /// The logit of a mention falls with the logarithm of the number of clauses, and has a bias.
    pub(super) per_log_clause: f32,
    pub(super) bias: f32,
    pub(super) tone: [[f32; TONE_FEATURES]; 3],
    pub(super) choice: Choice,
    pub(super) lexicon: Vec<Entry>,
    pub(super) learned: Option<Learned>,
}

/// How one of several labels is chosen.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Choice {
    pub weights: [f32; 4],
    /// The likeness to the best label at which vacuity is one half, and the slope of its log-odds.
    pub alarm: f32,
    pub slope: f32,
}

/// A common theme: the names that it goes by, and the words that people use when they speak of it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub names: Vec<String>,
    pub words: Vec<String>,
}

/// What training adds to the shared head.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Learned {
    /// The mean of the training rows' features.
    pub mean: Vec<f32>,
    /// These are in the order of the manifest's own themes.
    pub terms: Vec<[Term; 4]>,
}

/// It makes a logit `slope` times the shared one, plus a linear function of the text's centred features.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Term {
    pub slope: f32,
    pub bias: f32,
    pub weights: Vec<f32>,
}

impl Weights {
    const FORMAT: u32 = 1;
    const MAX_PHRASES: usize = 20_000;

    pub fn read(manifest: &Manifest, store: &dyn Store) -> Result<Self> {
        let malformed = |cause: String| Error::malformed(ModelFile::Themes.file_name(), cause);
        let file = manifest.read(ModelFile::Themes, store)?;
        memory::require("read the themes", 16 * file.len())?;
        let read: Self = serde_json::from_slice(&file).map_err(|it| malformed(it.to_string()))?;
        if read.format != Self::FORMAT {
            return Err(malformed(format!("its format is {}", read.format)));
        }
        let own = manifest.themes.as_ref().map_or(0, |task| task.own.len());
        let fits = |learned: &Learned| {
            let widths = learned.terms.as_flattened().iter().map(|term| term.weights.len());
            learned.terms.len() == own
                && widths.chain([learned.mean.len()]).all(|it| it == 2 * read.centre.len())
        };
        let phrases: usize = read.lexicon.iter().map(|it| it.names.len() + it.words.len()).sum();
        if !read.learned.as_ref().map_or(own == 0, fits) || phrases > Self::MAX_PHRASES {
            return Err(malformed("its sizes are not those of its model".to_owned()));
        }
        Ok(read)
    }

    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("the keys are strings")
    }
}
