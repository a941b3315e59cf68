//! Which of two labels is the positive one, where the user has not said.

use crate::opinion::{Labels, folded};
use crate::support::error::quoted;

const POSITIVE_NAMES: [&str; 8] = ["positive", "pos", "yes", "y", "true", "t", "1", "good"];
const NEGATIVE_NAMES: [&str; 8] = ["negative", "neg", "no", "n", "false", "f", "0", "bad"];

/// What is known of a model's labels beside their names.
#[derive(Clone, Default)]
pub struct PositiveHints {
    /// The positive label of the deployed version, which a new version keeps.
    pub deployed: Option<String>,
    /// The values of the label column's enum, in their order.
    pub order: Vec<String>,
}

impl PositiveHints {
    /// Finds the positive class. A notice comes with it if only the order of the labels has decided.
    pub fn choose(&self, labels: &Labels) -> (Option<usize>, Option<String>) {
        if let Some(class) = labels.iter().position(|label| Some(label) == self.deployed.as_ref()) {
            return (Some(class), None);
        }
        let [first, second] = &labels[..] else { return (None, None) };
        let meaning = |label: &String| {
            let name = folded(label);
            i8::from(POSITIVE_NAMES.contains(&&*name)) - i8::from(NEGATIVE_NAMES.contains(&&*name))
        };
        // Of the numbers 1 and 2, or 1 and 5, the larger is the positive one.
        let numbers = first.parse::<i64>().ok().zip(second.parse::<i64>().ok());
        if numbers.is_none() && meaning(first) != meaning(second) {
            return (Some(usize::from(meaning(second) > meaning(first))), None);
        }
        let place = |label| self.order.iter().position(|value| value == label);
        let class =
            usize::from(numbers.map_or_else(|| place(second) >= place(first), |(a, b)| b > a));
        let notice = format!(
            "the positive label is {}; the option positive_label sets it",
            quoted(&labels[class])
        );
        (Some(class), (meaning(&labels[class]) < 1).then_some(notice))
    }
}
