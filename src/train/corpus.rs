//! The rows of a training run. Texts go to a temporary file as they arrive, so that memory holds
//! a few bytes for each row however long it is.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::model::{PositiveHints, cut};
use crate::opinion::{Census, Fingerprint, Labels, is_blank};
use crate::support::error::{listed, quoted, within_limit};
use crate::support::memory;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// This limit applies to the labeled table and to the outlier table, each by itself.
pub const MAX_ROWS: usize = 5_000_000;

/// Ordered by content, so that the order of a table's rows does not change the model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    /// The hash of the group, or of the text where there is none. It decides the split.
    pub key: u64,
    pub text_hash: u64,
    pub class: u16,
    pub grouped: bool,
    pub bytes: u16,
    offset: u64,
}

/// What is known of the labeled table beside its rows.
#[derive(Default)]
pub(crate) struct TableFacts {
    pub label_column: String,
    pub group_column: Option<String>,
    pub hints: PositiveHints,
    pub deployed_labels: Vec<String>,
}

pub struct Corpus {
    /// The file has no name, so nothing is left behind when the process is killed.
    file: BufWriter<File>,
    folder: PathBuf,
    written: u64,
    labels: Census,
    facts: TableFacts,
    labeled: Vec<Row>,
    outliers: Vec<Row>,
    has_default_outliers: bool,
    blank: usize,
    /// With a teacher, each labeled text is followed in the file by its probabilities, as f32.
    teacher: Option<Teacher>,
}

/// What a student takes over from its teacher.
#[derive(Clone)]
pub(crate) struct Teacher {
    pub labels: Labels,
    pub positive: Option<usize>,
}

impl Corpus {
    pub fn new(spool_folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(spool_folder)
            .map_err(Error::io("create a temporary file in", spool_folder))?;
        Ok(Self {
            file: BufWriter::new(file),
            folder: spool_folder.to_owned(),
            written: 0,
            labels: Census::default(),
            facts: TableFacts::default(),
            labeled: Vec::new(),
            outliers: Vec::new(),
            has_default_outliers: false,
            blank: 0,
            teacher: None,
        })
    }

    #[cfg(feature = "pg")]
    pub(crate) fn describe(&mut self, facts: TableFacts) {
        self.facts = facts;
    }

    /// A row whose text or label is blank is skipped.
    pub fn add_labeled(&mut self, text: &str, label: &str, group: Option<&str>) -> Result<()> {
        if is_blank(label) {
            self.blank += 1;
            return Ok(());
        }
        within_limit("the number of labeled rows", self.labeled.len() + 1, MAX_ROWS)?;
        make_room(&self.labeled)?;
        if let Some(row) = self.spool(text)? {
            let class = self
                .labels
                .add(label, cut(text))
                .or_else(|error| self.refuse_swapped(Some((text, label))).and(Err(error)))?;
            let key = group.map_or(row.key, hash);
            self.labeled.push(Row { key, class, grouped: group.is_some(), ..row });
        }
        Ok(())
    }

    /// Makes a corpus whose rows come through [`Self::add_taught`].
    #[cfg(feature = "pg")]
    pub(crate) fn taught_by(teacher: Teacher, spool_folder: &Path) -> Result<Self> {
        Ok(Self { teacher: Some(teacher), ..Self::new(spool_folder)? })
    }

    /// Adds a row with the teacher's opinion in place of a label.
    #[cfg(feature = "pg")]
    pub(crate) fn add_taught(
        &mut self,
        text: &str,
        opinion: &crate::opinion::Dirichlet,
        group: Option<&str>,
    ) -> Result<()> {
        within_limit("the number of labeled rows", self.labeled.len() + 1, MAX_ROWS)?;
        make_room(&self.labeled)?;
        if let Some(row) = self.spool(text)? {
            let targets: Vec<f32> = opinion.probabilities().into_iter().map(|p| p as f32).collect();
            self.file
                .write_all(bytemuck::cast_slice(&targets))
                .map_err(Error::io(WRITE, &self.folder))?;
            self.written += size_of_val(&targets[..]) as u64;
            let (class, key) = (opinion.winner() as u16, group.map_or(row.key, hash));
            self.labeled.push(Row { key, class, grouped: group.is_some(), ..row });
        }
        Ok(())
    }

    pub fn add_outlier(&mut self, text: &str) -> Result<()> {
        within_limit("the number of outlier rows", self.outliers.len() + 1, MAX_ROWS)?;
        make_room(&self.outliers)?;
        let row = self.spool(text)?;
        self.outliers.extend(row);
        Ok(())
    }

    /// Adds short texts of many kinds and languages, which a language model wrote for this purpose. They
    /// say nothing of a user's own foreign texts, so none is held out and no AUROC is measured on them.
    pub fn add_default_outliers(&mut self) -> Result<()> {
        self.has_default_outliers = true;
        include_str!("outliers.txt").lines().try_for_each(|text| self.add_outlier(text))
    }

    /// The size of the temporary file.
    #[cfg(feature = "pg")]
    pub(crate) fn spooled_bytes(&self) -> u64 {
        self.written
    }

    fn spool(&mut self, text: &str) -> Result<Option<Row>> {
        let text = cut(text);
        if text.is_empty() {
            self.blank += 1;
            return Ok(None);
        }
        self.file.write_all(text.as_bytes()).map_err(Error::io(WRITE, &self.folder))?;
        let (offset, key) = (self.written, hash(text));
        self.written += text.len() as u64;
        Ok(Some(Row {
            key,
            text_hash: key,
            class: 0,
            grouped: false,
            bytes: text.len() as u16,
            offset,
        }))
    }

    /// Texts are longer and more varied than labels. `refused` is a row that was about to be added.
    fn refuse_swapped(&self, refused: Option<(&str, &str)>) -> Result<()> {
        /// No table of labels that are really texts has more distinct texts than this.
        const COUNTED_ROWS: usize = 100_000;
        let (names, rows) =
            (self.labels.spellings(), &self.labeled[..self.labeled.len().min(COUNTED_ROWS)]);
        let texts = HashSet::<u64>::from_iter(rows.iter().map(|row| row.text_hash)).len();
        let text_bytes: usize = rows.iter().map(|row| usize::from(row.bytes)).sum();
        let label_bytes: usize = rows.iter().map(|row| names[usize::from(row.class)].len()).sum();
        let is_far_longer =
            refused.is_some_and(|(text, label)| label.len() > 10 * text.len().max(10));
        let are_varied = texts >= 2 && names.len() >= 2 * texts && label_bytes > text_bytes
            || names.len() >= texts.max(2) && label_bytes > 2 * text_bytes + 4 * rows.len();
        let Some(example) = refused.map(|row| row.1).or(names.first().copied()) else {
            return Ok(());
        };
        if are_varied || is_far_longer && names.len() >= texts {
            return Err(Error::unsuitable(
                format!(
                    "the text and label columns seem to be swapped: a label is {}",
                    quoted(example)
                ),
                "Check text_column and label_column, and the order of the columns when the table was loaded.",
            ));
        }
        Ok(())
    }

    pub(super) fn take_outliers(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.outliers)
    }

    /// The labeled rows, with their classes numbered as the labels sort, or as the teacher's are.
    pub(super) fn finish(mut self, watch: &dyn Watch) -> Result<(Texts, Labels, Vec<Row>)> {
        if self.blank > 0 {
            watch.notice(&format!("skipped {} rows whose text or label is blank", self.blank));
        }
        let (labels, strays) = match &self.teacher {
            Some(teacher) => (self.require_variety(&teacher.labels)?, Vec::new()),
            None => self.sort_labels(watch)?,
        };
        let file = self.file.into_inner().map_err(|e| Error::io(WRITE, &self.folder)(e.into()))?;
        let TableFacts { hints, group_column, .. } = self.facts;
        let texts = Texts {
            file,
            folder: self.folder,
            teacher: self.teacher,
            hints,
            group_column,
            strays,
            has_default_outliers: self.has_default_outliers,
        };
        Ok((texts, labels, self.labeled))
    }

    fn require_variety(&self, labels: &Labels) -> Result<Labels> {
        let problem = match self.labeled.first() {
            None => "the table is empty: no row has a text".to_owned(),
            Some(first) if self.labeled.iter().all(|row| row.class == first.class) => {
                format!(
                    "the teacher gives every row the label {}",
                    quoted(&labels[usize::from(first.class)])
                )
            }
            Some(_) => return Ok(labels.clone()),
        };
        Err(Error::unsuitable(problem, "Training needs rows of at least two labels."))
    }

    /// Gives the sorted labels, and the strays that were left out with their rows.
    fn sort_labels(&mut self, watch: &dyn Watch) -> Result<(Labels, Vec<String>)> {
        self.refuse_swapped(None)?;
        let declared = [&self.facts.deployed_labels[..], &self.facts.hints.order].concat();
        let classes = self.labels.classes(&self.facts.label_column, &declared);
        classes.warnings.iter().for_each(|(message, hint)| watch.warning(message, hint));
        let mut labels = Vec::from_iter(classes.names.iter().flatten().cloned());
        // Whole numbers by value, and anything else by its bytes.
        labels.sort_by_cached_key(|label| (label.parse::<i64>().ok(), label.clone()));
        labels.dedup();
        if labels.len() < 2 {
            let problem = match &labels[..] {
                [] => "the labeled table is empty: no row has both a text and a label".to_owned(),
                only => format!("the labeled table has only one class, {}", listed(only)),
            };
            return Err(Error::unsuitable(problem, "Training needs rows of at least two labels."));
        }

        let place = |name: &Option<String>| labels.iter().position(|it| Some(it) == name.as_ref());
        let places = Vec::from_iter(classes.names.iter().map(place));
        self.labeled.retain_mut(|row| {
            places[usize::from(row.class)].inspect(|&place| row.class = place as u16).is_some()
        });
        self.notice_tags(watch);
        Ok((labels.try_into()?, classes.strays))
    }

    /// One row for each of a text's labels is how a table of tags is often saved.
    fn notice_tags(&mut self, watch: &dyn Watch) {
        self.labeled.sort_unstable_by_key(|row| (row.text_hash, row.class));
        let texts = self.labeled.chunk_by(|a, b| a.text_hash == b.text_hash);
        let count = texts.filter(|rows| rows[0].class != rows[rows.len() - 1].class).count();
        if count > 0 {
            let texts = if count == 1 {
                "1 text appears".to_owned()
            } else {
                format!("{count} texts appear")
            };
            watch.notice(&format!(
                "{texts} under several labels; if a text can have more than one, train tags on a text[] column"
            ));
        }
    }
}

const WRITE: &str = "write a temporary file in";

/// A full list doubles its capacity at the next row.
fn make_room(rows: &Vec<Row>) -> Result<()> {
    let growth = if rows.len() == rows.capacity() { 2 * size_of_val(&rows[..]) } else { 0 };
    memory::require("list the rows", growth)
}

fn hash(text: &str) -> u64 {
    u64::from_be_bytes(Fingerprint::of(text.as_bytes()).0)
}

pub(super) struct Texts {
    file: File,
    folder: PathBuf,
    pub teacher: Option<Teacher>,
    pub hints: PositiveHints,
    pub group_column: Option<String>,
    /// The labels that were left out.
    pub strays: Vec<String>,
    pub has_default_outliers: bool,
}

impl Texts {
    /// Gives a labeled row's probability for each class: the teacher's, or else 1 for its label.
    pub fn targets(&self, row: &Row, classes: usize) -> Result<Vec<f32>> {
        let mut targets = vec![0.0; classes];
        if self.teacher.is_none() {
            targets[usize::from(row.class)] = 1.0;
            return Ok(targets);
        }
        let after_text = row.offset + u64::from(row.bytes);
        (self.file.read_exact_at(bytemuck::cast_slice_mut(&mut targets), after_text))
            .map_err(Error::io("read a temporary file in", &self.folder))?;
        Ok(targets)
    }

    pub fn read(&self, row: &Row) -> Result<String> {
        let mut bytes = vec![0; row.bytes.into()];
        (self.file.read_exact_at(&mut bytes, row.offset))
            .and_then(|()| String::from_utf8(bytes).map_err(std::io::Error::other))
            .map_err(Error::io("read a temporary file in", &self.folder))
    }
}
