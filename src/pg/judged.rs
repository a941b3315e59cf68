//! A labeled table with a version's opinion of each row, which every evaluation and calibration reads.

use std::collections::BTreeMap;

use super::catalog::Version;
use super::error::Result;
use super::server::report;
use super::tables::{self, Labeled};
use super::{recalibration, scorer};
use crate::opinion::{Census, Fingerprint, Opinion};
use crate::prevalence::LabeledRow;
use crate::support::error::{listed, quoted};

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
