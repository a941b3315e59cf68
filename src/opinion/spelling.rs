//! The one rule by which training, evaluation, calibration and audits read a label as people, spreadsheets
//! and data frames save it. `docs/training.md` states it for users.

use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;

use super::{Fingerprint, MAX_CLASSES, MAX_LABEL_BYTES};
use crate::Result;
use crate::support::error::{listed, quoted, within_limit};

/// What R, pandas, spreadsheets and databases write for a missing value.
const MISSING: [&str; 16] = [
    "na", "n/a", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "(null)", "<null>", "\\n",
    "#value!", "#ref!", "?", ".",
];

/// These may stand for a missing value, but are real labels in some tasks.
const PERHAPS_MISSING: [&str; 7] =
    ["none", "nil", "unknown", "missing", "undefined", "unlabeled", "unlabelled"];

/// The usual headings of a column of labels.
const HEADINGS: [&str; 7] =
    ["label", "labels", "class", "category", "sentiment", "target", "checked"];

/// A label with a single text is a stray if the median label has this many times its rows.
const STRAY_RATIO: usize = 25;

/// No more spellings of one label than this are counted.
const MAX_SPELLINGS: usize = 64;

/// Whether a character takes no room, as a byte order mark or a zero-width space does.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
        || character.is_control() && !character.is_whitespace()
}

fn is_unseen(character: char) -> bool {
    character.is_whitespace() || is_invisible(character)
}

/// Whether a label shows nothing, as the cell of a spreadsheet that nobody filled in.
pub(crate) fn is_blank(label: &str) -> bool {
    label.chars().all(is_unseen)
}

/// Gives what is left of a label when case, Unicode form, invisible characters, kinds of space, a
/// closing full stop and the zeros after a whole number are ignored.
pub(crate) fn folded(label: &str) -> String {
    let visible: String = label.chars().filter(|&it| !is_invisible(it)).nfkc().collect();
    let words = Vec::from_iter(visible.to_lowercase().split_whitespace()).join(" ");
    let is_whole = |(whole, zeros): &(&str, &str)| {
        whole.parse::<i64>().is_ok() && zeros.bytes().all(|it| it == b'0')
    };
    let words = words.strip_suffix('.').filter(|rest| !rest.is_empty()).unwrap_or(&words);
    words.split_once('.').filter(is_whole).map_or(words, |it| it.0).to_owned()
}

/// Reads a folded label as a boolean, in the spellings that PostgreSQL accepts.
fn truth(folded: &str) -> Option<bool> {
    match folded {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

fn is_dash(folded: &str) -> bool {
    folded.chars().all(|it| matches!(it, '-' | '–' | '—'))
}

/// Finds the label that `typed` is, or else the only one that it looks like.
pub(super) fn find(labels: &[String], typed: &str) -> Option<usize> {
    labels.iter().position(|label| label == typed).or_else(|| {
        let (typed, labels) = (folded(typed), Vec::from_iter(labels.iter().map(|it| folded(it))));
        let are_booleans = labels.iter().all(|label| truth(label).is_some());
        let mut alike = (0..labels.len()).filter(|&class| match are_booleans {
            true => truth(&labels[class]) == truth(&typed),
            false => labels[class] == typed,
        });
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// Whether a cell that is none of a model's labels stands for a missing value, or is a heading.
pub(super) fn names_no_label(cell: &str) -> bool {
    let cell = folded(cell);
    is_dash(&cell)
        || [&MISSING[..], &PERHAPS_MISSING, &HEADINGS].iter().any(|it| it.contains(&&*cell))
}

/// The labels of a table, with those that look alike counted as one.
#[derive(Default)]
pub(crate) struct Census {
    entries: Vec<Entry>,
    by_folded: HashMap<String, u16>,
}

struct Entry {
    folded: String,
    /// Each way in which it was written, with its number of rows.
    spellings: BTreeMap<String, usize>,
    rows: usize,
    /// The text of its rows, as long as they all have the same, as repeated header rows do.
    only_text: Option<Fingerprint>,
}

impl Entry {
    /// Ties go to the spelling that sorts last, so that the order of the rows does not matter.
    fn commonest(&self) -> &str {
        self.spellings.iter().max_by_key(|it| it.1).map_or("", |it| it.0)
    }
}

/// What the entries of a [`Census`] become in a new model.
pub(crate) struct Classes {
    /// Each entry's label, or `None` if its rows are left out. Several entries may share one.
    pub names: Vec<Option<String>>,
    /// The labels that were taken for headers or slips.
    pub strays: Vec<String>,
    /// What the user should be told, each with a hint.
    pub warnings: Vec<(String, &'static str)>,
}

impl Census {
    /// Counts a row, and gives the number of its label's entry.
    pub fn add(&mut self, label: &str, text: &str) -> Result<u16> {
        within_limit("the length of a label in bytes", label.len(), MAX_LABEL_BYTES)?;
        let (key, hash) = (folded(label), || Fingerprint::of(folded(text).as_bytes()));
        if !self.by_folded.contains_key(&key) {
            within_limit("the number of classes", self.entries.len() + 1, MAX_CLASSES)?;
            self.by_folded.insert(key.clone(), self.entries.len() as u16);
            let (folded, spellings) = (key.clone(), BTreeMap::new());
            self.entries.push(Entry { folded, spellings, rows: 0, only_text: Some(hash()) });
        }
        let number = self.by_folded[&key];
        let entry = &mut self.entries[usize::from(number)];
        entry.rows += 1;
        entry.only_text = entry.only_text.filter(|&only| only == hash());
        if entry.spellings.len() < MAX_SPELLINGS || entry.spellings.contains_key(label) {
            *entry.spellings.entry(label.to_owned()).or_default() += 1;
        }
        Ok(number)
    }

    /// Gives each entry's commonest spelling.
    pub fn spellings(&self) -> Vec<&str> {
        self.entries.iter().map(Entry::commonest).collect()
    }

    /// Whether an entry's rows have more than one text, so that no further row can make it a stray.
    #[cfg(feature = "pg")]
    pub fn has_several_texts(&self, entry: u16) -> bool {
        self.entries[usize::from(entry)].only_text.is_none()
    }

    /// Tells for each entry whether it is a header row or a slip. `column` is the label column's name.
    pub fn strays(&self, column: &str) -> Vec<bool> {
        let varied = self.entries.iter().filter(|it| it.only_text.is_none());
        let mut sizes = Vec::from_iter(varied.map(|it| it.rows));
        sizes.sort_unstable();
        let median = if sizes.len() >= 2 { sizes[(sizes.len() - 1) / 2] } else { 0 };
        let column = folded(column);
        let is_stray = |entry: &Entry| {
            let is_heading = entry.folded == column || HEADINGS.contains(&&*entry.folded);
            entry.only_text.is_some() && (is_heading || STRAY_RATIO * entry.rows <= median)
        };
        self.entries.iter().map(is_stray).collect()
    }

    /// Decides the labels of a new model. `declared` are labels for certain, whatever they look like:
    /// those of the deployed version, and the values of the column's enum.
    pub fn classes(&self, column: &str, declared: &[String]) -> Classes {
        let declared_as =
            |entry: &Entry| declared.iter().find(|it| entry.spellings.contains_key(*it)).cloned();
        let mut classes = Classes { names: Vec::new(), strays: Vec::new(), warnings: Vec::new() };
        let (mut missing, mut kept) = (Vec::new(), Vec::new());
        for (number, (entry, is_stray)) in self.entries.iter().zip(self.strays(column)).enumerate()
        {
            classes.names.push(None);
            if declared_as(entry).is_none() && self.is_missing(entry) {
                missing.push(entry);
            } else if is_stray {
                classes.strays.push(entry.commonest().to_owned());
            } else {
                kept.push((number, entry));
            }
        }

        let are_booleans = kept.iter().all(|(_, entry)| truth(&entry.folded).is_some());
        let mut labels = BTreeMap::<String, Vec<_>>::new();
        for (number, entry) in kept {
            let boolean = truth(&entry.folded).filter(|_| are_booleans);
            let key = boolean.map_or_else(|| entry.folded.clone(), |it| it.to_string());
            labels.entry(key).or_default().push((number, entry));
        }
        for (key, entries) in labels {
            let mut spellings = Vec::from_iter(entries.iter().flat_map(|it| &it.1.spellings));
            spellings.sort_by_key(|&(spelling, rows)| std::cmp::Reverse((rows, spelling)));
            let spellings = Vec::from_iter(spellings.into_iter().map(|it| it.0));
            let name = declared.iter().find(|it| spellings.contains(it)).cloned();
            let name = name.unwrap_or_else(|| spellings[0].trim_matches(is_unseen).to_owned());
            if spellings.len() > 1 {
                let message =
                    format!("{} are read as one label, {}", listed(&spellings), quoted(&name));
                classes.warnings.push((message, "If they are different labels, rename one."));
            }
            if MISSING.contains(&&*key) || PERHAPS_MISSING.contains(&&*key) {
                let message = format!("{} is trained as a label of its own", quoted(&name));
                classes.warnings.push((message, "If it stands for a missing label, make it NULL."));
            }
            entries.iter().for_each(|it| classes.names[it.0] = Some(name.clone()));
        }

        if !missing.is_empty() {
            let rows: usize = missing.iter().map(|it| it.rows).sum();
            let names = listed(&Vec::from_iter(missing.into_iter().map(Entry::commonest)));
            classes.warnings.push((
                format!("left out {names}, taken for a missing label, in {rows} of the rows"),
                "If it is a real label, rename it, or make the column an enum.",
            ));
        }
        if !classes.strays.is_empty() {
            let names = listed(&classes.strays);
            classes.warnings.push((
                format!(
                    "left out {names}, since a label with a single text may be a header or a slip"
                ),
                "If it is a real label, give it a second text.",
            ));
        }
        classes
    }

    fn is_missing(&self, entry: &Entry) -> bool {
        let mut others = self.entries.iter().filter(|it| it.folded != entry.folded);
        match entry.commonest().trim() {
            // Python writes this. Only among other capitalised words may a person have meant it.
            "None" => !others.any(|it| {
                let mut letters = it.commonest().trim().chars();
                letters.next().is_some_and(char::is_uppercase)
                    && letters.any(char::is_lowercase)
                    && truth(&it.folded).is_none()
                    && !names_no_label(&it.folded)
            }),
            _ if is_dash(&entry.folded) => !others.any(|it| it.folded.starts_with('+')),
            _ => MISSING.contains(&&*entry.folded),
        }
    }
}
