//! Copies the rows of a training run from a user's tables into a corpus.

use std::rc::Rc;

use crate::model::clean;
use crate::pg::catalog::Version;
use crate::pg::error::{Code, Error, Result};
use crate::pg::server::{report, session};
use crate::pg::tables::{Labeled, Outliers, Unlabeled};
use crate::pg::{folders, scorer};
use crate::support::error::quoted;
use crate::train::{Corpus, Teacher};

pub enum Rows {
    Labeled(Labeled),
    /// A teacher scores the texts as they are read. It sees them cleaned if its student will.
    Taught {
        table: Unlabeled,
        teacher: Rc<Version>,
        is_cleaned: bool,
    },
}

impl Rows {
    /// Says where they come from, for `enn.versions`.
    pub fn source(&self) -> String {
        match self {
            Self::Labeled(table) => format!("trained on {}", table.name),
            Self::Taught { table, teacher, .. } => {
                let (version, model) = (teacher.origin.version(), quoted(teacher.origin.model()));
                format!("taught by version {version} of {model} on {}", table.name)
            }
        }
    }

    pub fn read(&self, outliers: Option<&Outliers>) -> Result<Corpus> {
        let mut corpus = match self {
            Self::Labeled(table) => read_labeled(table)?,
            Self::Taught { table, teacher, is_cleaned } => {
                read_taught(table, teacher, *is_cleaned)?
            }
        };
        if let Some(outliers) = outliers {
            outliers.read(|texts| {
                texts.iter().try_for_each(|text| {
                    corpus.add_outlier(text)?;
                    check_temp_file_limit(&corpus)
                })
            })?;
        }
        Ok(corpus)
    }
}

fn read_labeled(table: &Labeled) -> Result<Corpus> {
    let mut corpus = Corpus::new(&folders::scratch()?)?;
    table.read(|rows| {
        rows.iter().try_for_each(|row| {
            corpus.add_labeled(&row.text, &row.label, row.group.as_deref())?;
            check_temp_file_limit(&corpus)
        })
    })?;
    Ok(corpus)
}

fn read_taught(table: &Unlabeled, teacher: &Version, is_cleaned: bool) -> Result<Corpus> {
    let (labels, positive) = (teacher.manifest.labels.clone(), teacher.manifest.positive);
    let mut corpus = Corpus::taught_by(Teacher { labels, positive }, &folders::scratch()?)?;
    let (mut total, mut flagged) = (0, 0);
    table.read(|rows| {
        let texts: Vec<_> = rows
            .iter()
            .map(|(_, text)| if is_cleaned { clean(text) } else { text.into() })
            .collect();
        for ((group, text), opinion) in rows.iter().zip(scorer::opinions(teacher, &texts)?) {
            (total, flagged) = (total + 1, flagged + usize::from(opinion.is_ood()));
            corpus.add_taught(text, opinion.dirichlet(), group.as_deref())?;
            check_temp_file_limit(&corpus)?;
        }
        Ok(())
    })?;
    if 4 * flagged > total {
        report::notice(&format!(
            "the teacher flags {flagged} of the {total} rows as out of distribution, and teaches little about those"
        ));
    }
    Ok(corpus)
}

/// The pool's threads read the corpus's file, so it cannot be one of those that the server counts.
fn check_temp_file_limit(corpus: &Corpus) -> Result<()> {
    let Some(limit) = session::temp_file_limit().filter(|&it| corpus.spooled_bytes() > it) else {
        return Ok(());
    };
    let message = format!("temporary file size exceeds temp_file_limit ({}kB)", limit / 1024);
    Err(Error::new(Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, message)
        .with_hint("The start of each text is copied to a temporary file. Use fewer rows."))
}
