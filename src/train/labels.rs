//! The labels of a training table, as people and spreadsheets save them.

use std::collections::HashMap;

use tokenizers::NormalizedString;

use crate::opinion::{MAX_CLASSES, MAX_LABEL_BYTES, is_invisible};
use crate::support::error::{listed, within_limit};
use crate::{Error, Result};

/// A label with a single row is a stray, such as a header, if the median of the others has this many.
const LARGE_LABEL_ROWS: usize = 25;

/// The labels, in the order in which they first appeared.
#[derive(Default)]
pub(super) struct LabelList {
    pub names: Vec<String>,
    by_name: HashMap<String, u16>,
    by_look: HashMap<String, u16>,
}

/// Gives what is left of a label when case, Unicode form, invisible characters, kinds of space, a
/// closing full stop and the zeros after a whole number are ignored.
fn look(label: &str) -> String {
    let visible: String = label.chars().filter(|&character| !is_invisible(character)).collect();
    let folded = NormalizedString::from(visible).nfkc().get().to_lowercase();
    let look = Vec::from_iter(folded.split_whitespace()).join(" ");
    let is_whole = |(whole, zeros): &(&str, &str)| {
        whole.parse::<i64>().is_ok() && zeros.bytes().all(|it| it == b'0')
    };
    let look = look.strip_suffix('.').filter(|rest| !rest.is_empty()).unwrap_or(&look);
    look.split_once('.').filter(is_whole).map_or(look, |it| it.0).to_owned()
}

impl LabelList {
    pub fn class_of(&mut self, label: &str) -> Result<u16> {
        if let Some(&class) = self.by_name.get(label) {
            return Ok(class);
        }
        within_limit("the length of a label in bytes", label.len(), MAX_LABEL_BYTES)?;
        let look = look(label);
        if let Some(&class) = self.by_look.get(&look) {
            return Err(Error::unsuitable(
                format!(
                    "the labels {} differ only in case, spaces, invisible characters or the way that they are written",
                    listed(&[self.names[usize::from(class)].as_str(), label])
                ),
                "Correct them, or train from a view that makes them equal.",
            ));
        }
        within_limit("the number of classes", self.names.len() + 1, MAX_CLASSES)?;
        let class = self.names.len() as u16;
        self.names.push(label.to_owned());
        self.by_name.insert(label.to_owned(), class);
        self.by_look.insert(look, class);
        Ok(class)
    }

    /// Finds the classes that are no real labels, given the rows of each. `column` is the name of the
    /// label column, which a header row has as its label.
    pub fn strays(&self, rows: &[usize], column: &str) -> Vec<usize> {
        let mut others = Vec::from_iter(rows.iter().copied().filter(|&rows| rows > 1));
        others.sort_unstable();
        let are_large = others.len() >= 2 && others[(others.len() - 1) / 2] >= LARGE_LABEL_ROWS;
        let is_header = |class: usize| look(&self.names[class]) == look(column);
        (0..rows.len())
            .filter(|&class| rows[class] == 1 && (are_large || is_header(class)))
            .collect()
    }
}
