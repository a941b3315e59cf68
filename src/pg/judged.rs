//! A labeled table with a version's opinion of each row, which every evaluation and calibration reads.

use super::catalog::Version;
use super::error::Result;
use super::tables::Labeled;
use super::{recalibration, scorer};
use crate::opinion::{Fingerprint, Opinion};
use crate::prevalence::LabeledRow;
use crate::support::error::quoted;

/// Scores the texts. A stored opinion will do instead, if the version's weights made it.
pub fn opinions(texts: &[&str], are_opinions: bool, version: &Version) -> Result<Vec<Opinion>> {
    if !are_opinions {
        return scorer::opinions(version, texts);
    }
    texts.iter().map(|text| recalibration::recalibrated(&text.parse()?, version)).collect()
}

pub fn read(
    labeled: &Labeled,
    version: &Version,
    mut consume: impl FnMut(Vec<LabeledRow>) -> Result<()>,
) -> Result<()> {
    let owner = format!("model {}", quoted(version.origin.model()));
    labeled.read(|batch| {
        let texts = Vec::from_iter(batch.iter().map(|row| row.text.as_str()));
        let rows = batch.iter().zip(opinions(&texts, labeled.is_scored, version)?).map(
            |(row, opinion)| {
                let hash = |name: &String| u64::from_le_bytes(Fingerprint::of(name.as_bytes()).0);
                Ok(LabeledRow {
                    dirichlet: opinion.dirichlet().clone(),
                    ood: opinion.is_ood(),
                    class: version.manifest.labels.class_of(&row.label, &owner)?,
                    group: row.group.as_ref().map(hash),
                })
            },
        );
        consume(rows.collect::<Result<_>>()?)
    })
}
