//! The rows of a training run. Texts go to a temporary file as they arrive, so that memory holds
//! a few bytes for each row however long it is.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{listed, quoted, within_limit};
use crate::model::cut;
use crate::opinion::{Fingerprint, Labels, MAX_CLASSES, MAX_LABEL_BYTES};
use crate::watch::Watch;
use crate::{Error, Result, memory};

/// This limit applies to the labeled table and to the outlier table, each by itself.
pub const MAX_ROWS: usize = 5_000_000;

/// Ordered by content, so that the order of a table's rows does not change the model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    /// The hash of the group, or of the text where there is none. It decides the split.
    pub key: u64,
    text_hash: u64,
    pub class: u16,
    pub grouped: bool,
    pub bytes: u16,
    offset: u64,
}

pub struct Corpus {
    /// The file has no name, so nothing is left behind when the process is killed.
    file: BufWriter<File>,
    folder: PathBuf,
    written: u64,
    /// The labels, in the order in which they first appeared.
    labels: Vec<String>,
    /// Each label's class, keyed by the label in lower case and without outer spaces.
    classes: HashMap<String, u16>,
    labeled: Vec<Row>,
    outliers: Vec<Row>,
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
            labels: Vec::new(),
            classes: HashMap::new(),
            labeled: Vec::new(),
            outliers: Vec::new(),
            blank: 0,
            teacher: None,
        })
    }

    pub fn add_labeled(&mut self, text: &str, label: &str, group: Option<&str>) -> Result<()> {
        within_limit("the number of labeled rows", self.labeled.len() + 1, MAX_ROWS)?;
        make_room(&self.labeled)?;
        if let Some(row) = self.spool(text)? {
            let (class, key) = (self.class_of(label)?, group.map_or(row.key, hash));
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

    fn class_of(&mut self, label: &str) -> Result<u16> {
        within_limit("the length of a label in bytes", label.len(), MAX_LABEL_BYTES)?;
        let next = self.labels.len();
        let class = *self.classes.entry(label.trim().to_lowercase()).or_insert(next as u16);
        match self.labels.get(usize::from(class)) {
            Some(known) if known != label => Err(Error::unsuitable(
                format!(
                    "the labels {} differ only in case or outer spaces",
                    listed(&[known, label])
                ),
                "Correct them, or train from a view that applies lower(trim(...)).",
            )),
            Some(_) => Ok(class),
            None => {
                within_limit("the number of classes", next + 1, MAX_CLASSES)?;
                self.labels.push(label.to_owned());
                Ok(class)
            }
        }
    }

    pub(super) fn take_outliers(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.outliers)
    }

    /// The labeled rows, with their classes numbered as the labels sort, or as the teacher's are.
    pub(super) fn finish(mut self, watch: &dyn Watch) -> Result<(Texts, Labels, Vec<Row>)> {
        if self.blank > 0 {
            watch.notice(&format!("skipped {} rows whose text is blank", self.blank));
        }
        let labels = match &self.teacher {
            Some(teacher) => self.require_variety(&teacher.labels)?,
            None => self.sort_labels()?,
        };
        let file = self.file.into_inner().map_err(|e| Error::io(WRITE, &self.folder)(e.into()))?;
        Ok((Texts { file, folder: self.folder, teacher: self.teacher }, labels, self.labeled))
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

    fn sort_labels(&mut self) -> Result<Labels> {
        if self.labels.len() < 2 {
            let problem = match &self.labels[..] {
                [] => "the labeled table is empty: no row has both a text and a label".to_owned(),
                only => format!("the labeled table has only one class, {}", listed(only)),
            };
            return Err(Error::unsuitable(problem, "Training needs rows of at least two labels."));
        }

        // Whole numbers by value, and anything else by its bytes.
        let mut labels = self.labels.clone();
        labels.sort_by_cached_key(|label| (label.parse::<i64>().ok(), label.clone()));
        let place = |label| labels.iter().take_while(|&sorted| sorted != label).count() as u16;
        let places: Vec<u16> = self.labels.iter().map(place).collect();
        self.labeled.iter_mut().for_each(|row| row.class = places[usize::from(row.class)]);
        labels.try_into()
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
