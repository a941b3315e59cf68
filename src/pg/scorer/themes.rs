//! From a model of themes, some names and texts to opinions.

use std::cell::RefCell;
use std::rc::Rc;

use super::memo::Memo;
use super::{TEXTS_READ, loaded};
use crate::model::ThemeTask;
use crate::opinion::{Labels, Opinion, Origin, Question};
use crate::pg::catalog::Version;
use crate::pg::error::{Code, Error, Result};
use crate::pg::runtime::{self, Interrupts};
use crate::support::error::quoted;
use crate::themes::{Matcher, Theme, Themes, Verdict};

/// A reader stays prepared for this many lists of names.
const MAX_LISTS: usize = 8;

/// The names that a call gave, as they were typed.
#[derive(Clone, PartialEq)]
pub enum Names {
    /// The call gave none, and means the themes that the model was trained on.
    Own,
    Themes(Vec<String>),
    Labels(Vec<String>),
}

/// A model that is prepared for one list of names.
pub struct Asked {
    key: (Origin, Names),
    pub themes: Themes,
    matcher: Matcher,
    labels: Labels,
    /// The origin of each of a text's opinions. A choice among labels is a single one.
    origins: Vec<Origin>,
    memo: RefCell<Memo<Rc<[Verdict]>>>,
}

pub fn task_of(version: &Version) -> Result<&ThemeTask> {
    version.manifest.themes.as_deref().ok_or_else(|| {
        let message = format!("model {} is not a model of themes", quoted(version.origin.model()));
        Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, message)
            .with_hint("Call enn_opinion() with it. A model of themes is trained on a column of jsonb or text[].")
    })
}

impl Names {
    fn parse(&self, version: &Version) -> Result<Themes> {
        let task = task_of(version)?;
        let (typed, what) = match self {
            Self::Own => {
                return Themes::own(task).ok_or_else(|| {
                    let message = format!("model {} has no themes of its own", quoted(version.origin.model()));
                    Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message)
                        .with_hint("Name some, as in enn_themes(body, ARRAY['price', 'staff']), or train a model on yours.")
                });
            }
            Self::Labels(typed) if typed.len() < 2 => {
                Err(crate::Error::invalid("the number of labels", "at least 2", typed.len()))?
            }
            Self::Labels(typed) => (typed, "labels"),
            Self::Themes(typed) => (typed, "themes"),
        };
        // A model's own theme keeps the description that it was trained with.
        let parse = |typed: &String| {
            let theme = Theme::parse(typed)?;
            let own = task.place_of(&theme.name).map(|place| task.own[place].description.clone());
            Ok(Theme { description: own.unwrap_or(theme.description), ..theme })
        };
        Ok(Themes::new(typed.iter().map(parse).collect::<crate::Result<_>>()?, what)?)
    }
}

impl Asked {
    pub fn of(version: &Version, names: Names) -> Result<Rc<Self>> {
        let is_wanted = |it: &&Rc<Self>| it.key.0 == version.origin && it.key.1 == names;
        if let Some(known) =
            loaded::find(version)?.and_then(|it| it.asked.borrow().iter().find(is_wanted).cloned())
        {
            return Ok(known);
        }
        let (themes, reader) = (names.parse(version)?, loaded::usable(version)?);
        let sibling = reader.asked.borrow().iter().find(|it| it.key.0 == version.origin).cloned();
        let (sibling, runtime) = (sibling.as_ref().map(|it| &it.matcher), runtime::current()?);
        let matcher = Matcher::new(
            (&version.manifest, version),
            &themes,
            sibling,
            &reader.scorer,
            &runtime,
            &Interrupts,
        )?;
        let (labels, questions) = if let Names::Labels(_) = names {
            let labels = Vec::from_iter(themes.iter().map(|it| it.name.clone()));
            (labels.clone().try_into()?, vec![Question::new(labels)?])
        } else {
            (
                version.manifest.labels.clone(),
                themes.iter().map(Theme::question).collect::<crate::Result<_>>()?,
            )
        };
        let origins =
            questions.into_iter().map(|it| version.origin.clone().asked(Some(it))).collect();
        let (key, memo) = ((version.origin.clone(), names), RefCell::new(Memo::new()));
        let asked = Rc::new(Self { key, themes, matcher, labels, origins, memo });
        reader.asked.borrow_mut().insert(0, Rc::clone(&asked));
        reader.asked.borrow_mut().truncate(MAX_LISTS);
        Ok(asked)
    }

    fn read(&self, version: &Version, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Verdict>>> {
        let (reader, runtime) = (loaded::usable(version)?, runtime::current()?);
        let texts = Vec::from_iter(texts.iter().map(AsRef::as_ref));
        TEXTS_READ.with(|count| *count.borrow_mut() += texts.len());
        if let Names::Labels(_) = self.key.1 {
            let choices = self.matcher.choices(&texts, &reader.scorer, &runtime, &Interrupts)?;
            return Ok(choices
                .into_iter()
                .map(|dirichlet| vec![Verdict { dirichlet, quote: None }])
                .collect());
        }
        Ok(self.matcher.verdicts(&texts, &reader.scorer, &runtime, &Interrupts)?)
    }

    fn opinions_of(&self, version: &Version, verdicts: &[Verdict]) -> Result<Vec<Opinion>> {
        let opinion = |(Verdict { dirichlet, .. }, origin): (&Verdict, &Origin)| {
            let (label, ood) =
                (self.labels[dirichlet.winner()].clone(), version.manifest.is_ood(dirichlet));
            Ok(Opinion::new(dirichlet.clone(), label, ood, Some(origin.clone()))?)
        };
        verdicts.iter().zip(&self.origins).map(opinion).collect()
    }

    /// Gives the opinions of each text, in the order of the themes.
    pub fn opinions(
        &self,
        version: &Version,
        texts: &[impl AsRef<str>],
    ) -> Result<Vec<Vec<Opinion>>> {
        self.read(version, texts)?.iter().map(|it| self.opinions_of(version, it)).collect()
    }

    /// Gives one text's opinions with their quotes, for a function that is called row by row.
    pub fn answers(&self, version: &Version, text: &str) -> Result<Vec<(Opinion, Option<String>)>> {
        let recall = || self.memo.borrow_mut().of_this_statement().get(text).cloned();
        let remember = |texts: &[Rc<str>]| {
            let read = self.read(version, texts)?.into_iter().map(Rc::from);
            self.memo.borrow_mut().extend(texts.iter().cloned().zip(read));
            Ok(())
        };
        if recall().is_none() {
            super::read_announced(text, remember)?;
        }
        if recall().is_none() {
            remember(&[text.into()])?;
        }
        let verdicts = recall().ok_or_else(|| Error::internal("a text got no opinion"))?;
        let quotes = verdicts.iter().map(|it| it.quote.clone());
        Ok(self.opinions_of(version, &verdicts)?.into_iter().zip(quotes).collect())
    }
}
