//! The small JSON document that describes one model and pins its files.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::source::{MAX_SETTINGS_BYTES, MAX_TOKENIZER_BYTES, MAX_WEIGHT_BYTES};
use super::{
    Activation, LabelScores, MAX_TOKENS, Pooling, Signals, ThemeTask, Truncation, VacuityScale,
};
use crate::opinion::{Basis, Dirichlet, Labels, MAX_CLASSES};
use crate::prevalence::{Calibration, convert_manifest};
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

/// The files that a model may have. The first three are a Hugging Face encoder, unchanged unless
/// it was fully tuned, so that models on one backbone share them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ModelFile {
    #[serde(rename = "config.json")]
    Config,
    #[serde(rename = "tokenizer.json")]
    Tokenizer,
    #[serde(rename = "model.safetensors")]
    Backbone,
    #[serde(rename = "trained.safetensors")]
    Trained,
    #[serde(rename = "density.safetensors")]
    Density,
    /// The weights of a cascade's n-gram reader.
    #[serde(rename = "reader.safetensors")]
    Reader,
    /// Prototypes of the training rows, which sharpen the density.
    #[serde(rename = "neighbours.safetensors")]
    Neighbours,
    /// How a model of themes weighs what its reader finds.
    #[serde(rename = "themes.json")]
    Themes,
}

impl ModelFile {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Config => "config.json",
            Self::Tokenizer => "tokenizer.json",
            Self::Backbone => "model.safetensors",
            Self::Trained => "trained.safetensors",
            Self::Density => "density.safetensors",
            Self::Reader => "reader.safetensors",
            Self::Neighbours => "neighbours.safetensors",
            Self::Themes => "themes.json",
        }
    }

    pub(crate) fn max_bytes(self) -> usize {
        match self {
            Self::Config => MAX_SETTINGS_BYTES,
            Self::Tokenizer | Self::Themes => MAX_TOKENIZER_BYTES,
            Self::Backbone | Self::Trained | Self::Density | Self::Reader | Self::Neighbours => {
                MAX_WEIGHT_BYTES
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(pub [u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        hex::FromHex::from_hex(&text)
            .map(Self)
            .map_err(|_| Error::invalid("a SHA-256", "64 hexadecimal digits", quoted(&text)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    pub sha256: Digest,
    pub bytes: u64,
}

impl FileRef {
    pub fn of(content: &[u8]) -> Self {
        Self { sha256: Digest(Sha256::digest(content).into()), bytes: content.len() as u64 }
    }
}

/// How a manifest names its architecture. [`crate::arch::named`] finds the code for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArchitectureName {
    /// A pretrained encoder of the BERT family.
    #[default]
    Transformer,
    Modernbert,
    Deberta,
    Mpnet,
    Model2vec,
    Gru,
    BagOfWords,
    Ngrams,
    /// One that another crate implements. A manifest with this name can be written, but not read.
    #[serde(skip_deserializing)]
    Custom,
}

impl ArchitectureName {
    pub fn is_transformer(&self) -> bool {
        *self == Self::Transformer
    }
}

/// When a cascade's n-gram reader passes a text on to the encoder, and how the two are compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cascade {
    /// A text is passed on if the reader's two best logits are closer than this.
    pub(crate) min_margin: f64,
    /// If some outputs differ only in degree, as four and five stars do, this gives the side of each.
    /// The margin is then that between the sides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sides: Option<Vec<usize>>,
    /// It is also passed on if the log-odds of the reader's vacuity are above this.
    pub(crate) max_vacuity_log_odds: f64,
    /// Each of the two has its own scale of vacuity, and the manifest's is that of the pair.
    pub(crate) reader: VacuityScale,
    pub(crate) encoder: VacuityScale,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    #[serde(default, skip_serializing_if = "ArchitectureName::is_transformer")]
    pub architecture: ArchitectureName,
    pub labels: Labels,
    /// The class that prevalence is about when no label is named.
    pub positive: Option<usize>,
    pub max_tokens: usize,
    pub pooling: Pooling,
    pub activation: Activation,
    /// Only a model that scores with Monte Carlo dropout has this. It is the rate before the output
    /// layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mc_dropout: Option<f32>,
    /// The scale of vacuity. A model with a density file always has one.
    #[serde(rename = "fading")]
    pub vacuity_scale: Option<VacuityScale>,
    /// A text whose OOD score is above this is flagged as out of distribution.
    pub ood_threshold: f64,
    pub files: BTreeMap<ModelFile, FileRef>,
    pub calibration: Calibration,
    /// Whether texts go through [`super::clean()`] first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clean: bool,
    #[serde(default, skip_serializing_if = "Truncation::is_end")]
    pub truncation: Truncation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cascade: Option<Box<Cascade>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub themes: Option<Box<ThemeTask>>,
    /// If a label stands for several of the reader's outputs, this gives the class of each output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Vec<usize>>,
    /// If `enn_calibrate` only updated the calibration, this is the one that it started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_update: Option<Box<Calibration>>,
    /// How the model did on held-out rows with true labels, which sets of labels need.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_scores: Option<LabelScores>,
    /// Release 0.2.0 kept here the sorted, short hashes of the texts of a cross-validated model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trained_rows: Option<Vec<u16>>,
    /// The text of an older format that this was converted from. A version's fingerprint is that of its
    /// text, so an unchanged manifest is written as it was read.
    #[serde(skip)]
    pub converted_from: Option<String>,
}

impl Manifest {
    /// The format that is written. It covers the manifest and the layout of the files that it names.
    pub const FORMAT: u32 = 3;

    /// It leaves room for a thousand of the longest labels, with every character escaped.
    pub(crate) const MAX_BYTES: usize = 8 << 20;

    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        within_limit("the size of a manifest in bytes", json.len(), Self::MAX_BYTES)?;
        let malformed = |cause| Error::malformed("model manifest", cause);
        let Versioned { format } = serde_json::from_str(json).map_err(malformed)?;
        if !(1..=Self::FORMAT).contains(&format) {
            return Err(Error::unsupported(
                format!(
                    "the model has format {format}, and this release reads up to {}",
                    Self::FORMAT
                ),
                "Upgrade pg_enn.",
            ));
        }
        let manifest = if format == Self::FORMAT {
            serde_json::from_str(json).map_err(malformed)?
        } else {
            let converted = serde_json::from_str(&convert_manifest(json)?).map_err(malformed)?;
            Self { format: Self::FORMAT, converted_from: Some(json.to_owned()), ..converted }
        };
        manifest.check().map_err(|cause| Error::malformed("model manifest", cause))?;
        Ok(manifest)
    }

    /// Gives the label of each of the head's outputs. Merged labels appear more than once.
    pub(crate) fn output_labels(&self) -> Vec<String> {
        match &self.merged {
            _ if self.themes.is_some() => (1..=self.outputs()).map(|it| it.to_string()).collect(),
            Some(classes) => classes.iter().map(|&class| self.labels[class].clone()).collect(),
            None => self.labels.to_vec(),
        }
    }

    pub fn to_json(&self) -> String {
        let is_unchanged = |json: &String| Self::from_json(json).is_ok_and(|read| read == *self);
        self.converted_from.clone().filter(is_unchanged).unwrap_or_else(|| {
            serde_json::to_string_pretty(self).expect("a manifest's keys are strings") + "\n"
        })
    }

    /// Turns a text's signals into its opinion. A blank text has no signals, and gets no evidence.
    pub fn dirichlet(&self, signals: Option<&Signals>) -> Result<Dirichlet> {
        match signals {
            Some(signals) => signals.dirichlet(self.activation, self.vacuity_scale.as_ref()),
            None => Dirichlet::new(vec![1.0; self.labels.len()]),
        }
    }

    pub fn positive_label(&self) -> Option<&String> {
        self.positive.map(|class| &self.labels[class])
    }

    pub fn basis(&self) -> Basis {
        self.activation.basis()
    }

    pub fn is_ood(&self, opinion: &Dirichlet) -> bool {
        self.basis().ood_score(opinion) > self.ood_threshold
    }

    /// Checks that the fields agree with each other, as they must for every function to work. It is
    /// for a manifest that is about to be stored: one that was stored without it can still score.
    pub(crate) fn check_agreement(&self) -> Result<()> {
        let (labels, calibrated) = (self.labels.len(), self.calibration.classes());
        let problem = if labels != calibrated {
            format!("it has {labels} labels, and a calibration for {calibrated} classes")
        } else if self.vacuity_scale.is_none() && self.files.contains_key(&ModelFile::Density) {
            "it has a density file, but not the fading that reads it".to_owned()
        } else if self.vacuity_scale.as_ref().is_some_and(|scale| !scale.is_valid()) {
            "the deviations and the slope of its fading must be above 0".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::malformed("model manifest", problem))
    }

    fn check(&self) -> Result<()> {
        self.label_scores.iter().try_for_each(LabelScores::validate)?;
        self.themes.iter().try_for_each(|task| task.check(self))?;
        if let Some(before) =
            self.before_update.as_ref().filter(|it| it.classes() != self.labels.len())
        {
            return Err(Error::invalid(
                "the number of calibrated classes",
                self.labels.len(),
                before.classes(),
            ));
        }
        if let Some(merged) = &self.merged {
            let classes = BTreeSet::from_iter(merged.iter().copied());
            if merged.len() > MAX_CLASSES || !classes.into_iter().eq(0..self.labels.len()) {
                return Err(Error::malformed(
                    "list of merged labels",
                    "it does not match the labels",
                ));
            }
        }
        if let Some(Cascade { reader, encoder, .. }) = self.cascade.as_deref()
            && !(reader.is_valid() && encoder.is_valid() && self.activation == Activation::Exp)
        {
            return Err(Error::malformed(
                "cascade",
                "it needs valid fadings and the activation exp",
            ));
        }
        if let Some(sides) = self.cascade.as_ref().and_then(|cascade| cascade.sides.as_ref())
            && (sides.len() != self.outputs() || sides.iter().any(|&side| side >= sides.len()))
        {
            return Err(Error::malformed("cascade", "its sides do not match the outputs"));
        }
        if let Some(positive) = self.positive.filter(|&class| class >= self.labels.len()) {
            return Err(Error::invalid("positive", "the number of a class", positive));
        }
        if !(3..=MAX_TOKENS).contains(&self.max_tokens) {
            let expected = format!("from 3 to {MAX_TOKENS}");
            return Err(Error::invalid("max_tokens", expected, self.max_tokens));
        }
        if !(0.0..1.0).contains(&self.ood_threshold) {
            return Err(Error::invalid("ood_threshold", "from 0 to below 1", self.ood_threshold));
        }
        if let Some(rate) = self.mc_dropout.filter(|rate| !(0.0..1.0).contains(rate)) {
            return Err(Error::invalid("mc_dropout", "from 0 to below 1", rate));
        }
        Ok(())
    }
}
