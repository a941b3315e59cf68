//! Copies the rows of a training run from a user's tables into a corpus.

use std::borrow::Cow;
use std::rc::Rc;

use crate::model::{Activation, Hypotheses, clean, entailment_class};
use crate::pg::catalog::Version;
use crate::pg::error::{Code, Error, Result};
use crate::pg::runtime::{self, Interrupts};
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
        /// An entailment model teaches the labels of these, and not its own.
        hypotheses: Option<Hypotheses>,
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
            Self::Taught { table, teacher, hypotheses: Some(hypotheses), is_cleaned } => {
                read_entailed(table, teacher, hypotheses, *is_cleaned)?
            }
            Self::Taught { table, teacher, hypotheses: None, is_cleaned } => {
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
    if teacher.manifest.activation == Activation::Softmax
        && entailment_class(&teacher.manifest.labels).is_some()
    {
        Err(crate::Error::unsupported(
            format!("the teacher {} is an entailment model", quoted(teacher.origin.model())),
            "Name the labels that it is to teach in the option labels.",
        ))?;
    }
    let (labels, positive) = (teacher.manifest.labels.clone(), teacher.manifest.positive);
    let mut corpus = Corpus::taught_by(Teacher { labels, positive }, &folders::scratch()?)?;
    let (mut total, mut flagged) = (0, 0);
    table.read(|rows| {
        let texts = Vec::from_iter(rows.iter().map(|(_, text)| as_read(text, is_cleaned)));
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

fn read_entailed(
    table: &Unlabeled,
    teacher: &Version,
    hypotheses: &Hypotheses,
    is_cleaned: bool,
) -> Result<Corpus> {
    let labels = hypotheses.labels().clone();
    let mut corpus = Corpus::taught_by(Teacher { labels, positive: None }, &folders::scratch()?)?;
    table.read(|rows| {
        let texts = Vec::from_iter(rows.iter().map(|(_, text)| as_read(text, is_cleaned)));
        let texts = Vec::from_iter(texts.iter().map(|text| &**text));
        let opinions = scorer::of(teacher)?.zero_shot(
            &texts,
            hypotheses,
            &*runtime::current()?,
            &Interrupts,
        )?;
        rows.iter().zip(opinions).try_for_each(|((group, text), opinion)| {
            corpus.add_taught(text, &opinion, group.as_deref())?;
            check_temp_file_limit(&corpus)
        })
    })?;
    Ok(corpus)
}

fn as_read(text: &str, is_cleaned: bool) -> Cow<'_, str> {
    if is_cleaned { clean(text) } else { text.into() }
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
