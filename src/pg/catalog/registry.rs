//! The list of built-in models. A version is a line here and a folder of `models/`, whose manifest says
//! all the rest. No other code names one.

use std::ffi::CStr;

/// The default of the setting `enn.model`. Release 0.2.0 had a choice of versions for no other.
pub const DEFAULT_MODEL: &CStr = c"sentiment";

/// The model that reads themes, labels and topics where a call names none.
pub const DEFAULT_THEMES: &str = "themes";

/// The number of a release that added built-in versions: 1 for 0.1.0, 2 for 0.2.0, and so on. A database
/// keeps the one that it started with, so that an update changes no answer.
pub type Edition = i32;

pub struct Entry {
    pub model: &'static str,
    pub version: i32,
    pub since: Edition,
    /// Where it is installed. A file that several versions have is only in the folder of the first.
    pub folder: &'static str,
    /// The hub's name for a backbone that is too large for the package, which `enn_install` fetches.
    pub fetched_backbone: Option<&'static str>,
    /// The model to suggest where this one flags many rows.
    pub for_other_languages: Option<&'static str>,
}

const fn entry(model: &'static str, version: i32, since: Edition, folder: &'static str) -> Entry {
    Entry { model, version, since, folder, fetched_backbone: None, for_other_languages: None }
}

impl Entry {
    const fn fetching(self, backbone: &'static str) -> Self {
        Self { fetched_backbone: Some(backbone), ..self }
    }

    const fn suggesting(self, model: &'static str) -> Self {
        Self { for_other_languages: Some(model), ..self }
    }
}

const MULTILINGUAL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// The versions of each model, the oldest first.
pub const ENTRIES: &[Entry] = &[
    // The library of 0.1.0 deploys the newest version that it finds in `sentiment/`, so no later one
    // goes there. This folder also has the backbone that training uses by default.
    entry("sentiment", 1, 1, "sentiment/1"),
    entry("sentiment_fast", 1, 2, "built_in/sentiment_fast"),
    entry("sentiment", 2, 2, "built_in/sentiment_2"),
    entry("stars_fast", 1, 3, "built_in/stars_fast").suggesting("stars_multilingual"),
    entry("sentiment_fast", 2, 3, "built_in/sentiment_fast_2").suggesting("sentiment_multilingual"),
    entry("stars", 1, 3, "built_in/stars").suggesting("stars_multilingual"),
    entry("sentiment", 3, 3, "built_in/sentiment_3").suggesting("sentiment_multilingual"),
    entry("stars_multilingual", 1, 3, "built_in/stars_multilingual").fetching(MULTILINGUAL),
    entry("sentiment_multilingual", 1, 3, "built_in/sentiment_multilingual").fetching(MULTILINGUAL),
    entry("themes", 1, 3, "built_in/themes").suggesting("themes_multilingual"),
    entry("themes_fast", 1, 3, "built_in/themes_fast").suggesting("themes_multilingual"),
    entry("themes_multilingual", 1, 3, "built_in/themes_multilingual").fetching(MULTILINGUAL),
];

pub fn versions_of(model: &str) -> impl Iterator<Item = &'static Entry> {
    ENTRIES.iter().filter(move |entry| entry.model == model)
}

/// No new model can have one of these names. One that had such a name before it was reserved keeps
/// it, and hides the built-in model.
pub fn is_reserved(model: &str) -> bool {
    versions_of(model).next().is_some()
}

/// Gives the version that a database of this edition has until its owner deploys another: the newest
/// that the edition had, or the first of a model that came later.
pub fn starting_version(model: &str, edition: Edition) -> Option<i32> {
    let newest = versions_of(model).filter(|entry| entry.since <= edition).last();
    newest.or_else(|| versions_of(model).next()).map(|entry| entry.version)
}

/// Names the built-in model that reads more languages than this one, if there is one.
pub fn for_other_languages(model: &str) -> Option<&'static str> {
    versions_of(model).find_map(|entry| entry.for_other_languages)
}
