//! A labeled table with a version's opinion of each row, which every evaluation and calibration reads.

use std::collections::BTreeMap;

use super::catalog::Version;
use super::error::Result;
use super::scorer::themes::{Asked, Names};
use super::server::report;
use super::tables::{self, Labeled, Themed};
use super::{recalibration, scorer};
use crate::opinion::{Census, Fingerprint, Opinion};
use crate::prevalence::LabeledRow;
use crate::support::error::{listed, quoted, within_limit};
use crate::support::memory;
use crate::themes::{Examples, Themes};
use crate::train::MAX_ROWS;

/// Scores the texts. A stored opinion will do instead, if the version's weights made it.
pub fn opinions(texts: &[&str], are_opinions: bool, version: &Version) -> Result<Vec<Opinion>> {
    if !are_opinions {
        return scorer::opinions(version, texts);
    }
    texts.iter().map(|text| recalibration::recalibrated(&text.parse()?, version)).collect()
}

/// Reads the rows that have one of the version's labels, each with its class. It leaves out what
/// training would, and any other label is an error.
pub fn read_classes(
    labeled: &Labeled,
    version: &Version,
    mut consume: impl FnMut(Vec<(tables::LabeledRow, usize)>) -> Result<()>,
) -> Result<()> {
    scorer::require_labels(version)?;
    let (labels, owner) =
        (&version.manifest.labels, format!("model {}", quoted(version.origin.model())));
    let (mut census, mut unknown, mut left_out) = (Census::default(), BTreeMap::new(), 0);
    labeled.read(|batch| {
        let mut known = Vec::new();
        for row in batch {
            let error = match labels.class_of(&row.label, &owner) {
                Ok(class) => {
                    // A full census can only miss a label's rows, which makes no other a stray.
                    census.add(&labels[class], &row.text).ok();
                    known.push((row, class));
                    continue;
                }
                Err(error) => error,
            };
            let is_absent = labels.is_absent(&row.label);
            match census.add(&row.label, &row.text) {
                Ok(entry) if is_absent || !census.has_several_texts(entry) => {
                    unknown.insert(usize::from(entry), (!is_absent).then_some(error));
                }
                _ => Err(error)?,
            }
            left_out += 1;
        }
        consume(known)
    })?;
    let (strays, spellings) = (census.strays(&labeled.label_column), census.spellings());
    let names = Vec::from_iter(unknown.keys().map(|&entry| spellings[entry]));
    if let Some(error) = unknown.into_iter().find_map(|(entry, it)| it.filter(|_| !strays[entry])) {
        Err(error)?;
    }
    if left_out > 0 {
        let (names, table) = (listed(&names), &labeled.name);
        report::warning(
            &format!(
                "left out {names}, taken for a missing label, a header or a slip, in {left_out} of the rows of {table}"
            ),
            &format!("The labels of {owner} are {}.", listed(labels)),
        );
    }
    Ok(())
}

pub fn read(
    labeled: &Labeled,
    version: &Version,
    mut consume: impl FnMut(Vec<LabeledRow>) -> Result<()>,
) -> Result<()> {
    read_classes(labeled, version, |batch| {
        let texts = Vec::from_iter(batch.iter().map(|(row, _)| row.text.as_str()));
        let opinions = opinions(&texts, labeled.is_scored, version)?;
        let hash = |name: &String| u64::from_le_bytes(Fingerprint::of(name.as_bytes()).0);
        let rows = batch.iter().zip(opinions).map(|((row, class), opinion)| LabeledRow {
            dirichlet: opinion.dirichlet().clone(),
            ood: opinion.is_ood(),
            class: *class,
            group: row.group.as_ref().map(hash),
        });
        consume(rows.collect())
    })
}

/// Gives the themes on which a model of themes is judged: its own, or else those that the table names.
pub fn themes_of(labeled: &Themed, version: &Version) -> Result<Themes> {
    if let Some(own) = version.manifest.themes.as_deref().and_then(Themes::own) {
        return Ok(own);
    }
    let mut examples = Examples::default();
    labeled.read(|rows| {
        Ok(rows.iter().try_for_each(|row| examples.add(&row.text, &row.mentions, None))?)
    })?;
    Ok(examples.themes()?)
}

/// Gives `consume` the place of each theme, with each row's opinion of it and its true class.
pub fn read_themes(
    labeled: &Themed,
    version: &Version,
    themes: &Themes,
    mut consume: impl FnMut(usize, &Opinion, usize),
) -> Result<()> {
    let typed = themes.iter().map(|it| format!("{}: {}", it.name, it.description));
    let (asked, mut pairs) = (Asked::of(version, Names::Themes(typed.collect()))?, 0);
    let has_tones = version.manifest.labels.len() > 2;
    labeled.read(|rows| {
        pairs += rows.len() * themes.len();
        within_limit("the number of labeled rows times themes", pairs, MAX_ROWS)?;
        memory::require("rank the rows", 64 * pairs)?;
        if has_tones
            && rows.iter().any(|row| row.mentions.are_tags && !row.mentions.themes.is_empty())
        {
            let problem = format!(
                "{} has tags, and model {} tells praise from blame",
                labeled.name,
                quoted(version.origin.model())
            );
            Err(crate::Error::unsuitable(
                problem,
                r#"Label each row as in {"price": "negative"}, or train a model of tags."#,
            ))?;
        }
        let opinions =
            asked.opinions(version, &Vec::from_iter(rows.iter().map(|row| &row.text)))?;
        for (row, opinions) in rows.iter().zip(opinions) {
            for (place, (theme, opinion)) in themes.iter().zip(opinions).enumerate() {
                let class = usize::from(row.mentions.class_of(&theme.name));
                consume(place, &opinion, if has_tones { class } else { class.min(1) });
            }
        }
        Ok(())
    })
}
