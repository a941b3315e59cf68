//! Themes and labels as a user names them: `price`, or `price: cost, value for money`.

use std::collections::HashSet;
use std::ops::Deref;

use crate::model::ThemeTask;
use crate::opinion::{MAX_NAMES, Question, folded, is_blank};
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

const MAX_DESCRIPTION_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Theme {
    pub name: String,
    pub description: String,
}

impl Theme {
    /// A colon starts the description only if a space follows it, so `LOC:city` is a name.
    pub fn parse(typed: &str) -> Result<Self> {
        let (name, description) = typed.split_once(": ").unwrap_or((typed, ""));
        if is_blank(name) {
            return Err(Error::invalid("a theme or a label", "a name", quoted(typed)));
        }
        let (name, description) = (name.trim().to_owned(), description.trim().to_owned());
        let what = format!("the length in bytes of the description of {}", quoted(&name));
        within_limit(what, description.len(), MAX_DESCRIPTION_BYTES)?;
        let theme = Self { name, description };
        theme.question().map(|_| theme)
    }

    pub fn question(&self) -> Result<Question> {
        Question::new(vec![self.name.clone()])
    }

    /// The name and the description as an encoder should read them.
    pub(super) fn whole(&self) -> String {
        let separator = if self.description.is_empty() { "" } else { ", " };
        format!("{}{separator}{}", self.name, self.description).replace('_', " ").to_lowercase()
    }

    /// The things that it lists, as "food" and "drink" in "food and drink".
    pub(super) fn phrases(&self) -> Vec<String> {
        let list = self.whole().replace(" and ", ",").replace(" or ", ",");
        let phrases = list.split([',', '/', '&', ';', '#', '、']).map(str::trim);
        phrases.filter(|it| !it.is_empty()).map(str::to_owned).collect()
    }
}

/// At least one theme, and none twice.
#[derive(Clone, Debug, PartialEq)]
pub struct Themes(Vec<Theme>);

impl Themes {
    /// `what` is their name in a message, such as "themes".
    pub fn new(themes: Vec<Theme>, what: &str) -> Result<Self> {
        if themes.is_empty() {
            return Err(Error::invalid(format!("the number of {what}"), "at least 1", 0));
        }
        within_limit(format!("the number of {what}"), themes.len(), MAX_NAMES)?;
        let mut seen = HashSet::new();
        match themes.iter().find(|theme| !seen.insert(folded(&theme.name))) {
            Some(it) => {
                Err(Error::invalid(what, "distinct", format!("{} twice", quoted(&it.name))))
            }
            None => Ok(Self(themes)),
        }
    }

    /// Gives the themes that a model was trained on, if there are any.
    pub fn own(task: &ThemeTask) -> Option<Self> {
        let own = task.own.iter();
        let own =
            own.map(|it| Theme { name: it.name.clone(), description: it.description.clone() });
        Self::new(own.collect(), "themes").ok()
    }
}

impl Deref for Themes {
    type Target = [Theme];

    fn deref(&self) -> &[Theme] {
        &self.0
    }
}
