//! Labels as the hypotheses of an entailment model, which can then classify from their names alone.

use crate::opinion::Labels;
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

/// This is also the default of transformers' zero-shot pipeline.
const DEFAULT_TEMPLATE: &str = "This example is {}.";

/// A longer hypothesis would leave the model no room for the text.
const MAX_HYPOTHESIS_BYTES: usize = 1000;

pub struct Hypotheses {
    labels: Labels,
    sentences: Vec<String>,
}

impl Hypotheses {
    /// A label is `name` or `name: description`. The description, or else the name, takes the place of
    /// `{}` in the template.
    pub fn new(labels: &[String], template: Option<&str>) -> Result<Self> {
        let template = template.unwrap_or(DEFAULT_TEMPLATE);
        if template.matches("{}").count() != 1 {
            let expected = "a sentence with one {} where the label goes";
            return Err(Error::invalid("the option \"hypothesis\"", expected, quoted(template)));
        }
        let (mut names, mut sentences) = (Vec::new(), Vec::new());
        for label in labels {
            let (name, meaning) = label.split_once(": ").unwrap_or((label, label));
            let (name, meaning) = (name.trim(), meaning.trim());
            if name.is_empty() || meaning.is_empty() {
                let expected = "a name, or \"name: description\"";
                return Err(Error::invalid("each of \"labels\"", expected, quoted(label)));
            }
            // A label such as lost_card is read as words.
            let sentence = template.replace("{}", &meaning.replace('_', " "));
            within_limit(
                "the length of a hypothesis in bytes",
                sentence.len(),
                MAX_HYPOTHESIS_BYTES,
            )?;
            names.push(name.to_owned());
            sentences.push(sentence);
        }
        Ok(Self { labels: names.try_into()?, sentences })
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    pub(crate) fn sentences(&self) -> &[String] {
        &self.sentences
    }
}

/// Finds the class by which a model says that its first text entails its second.
pub(crate) fn entailment_class(labels: &Labels) -> Option<usize> {
    labels.iter().position(|label| label.to_lowercase().starts_with("entail"))
}
