//! What a version remembers of its training, so that a later run can find rows that are a fair test of it.
//!
//! A record can tell whether a text was a training row. So it is no part of the model, and no export has it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::corpus::Row;
use super::split::{GROUPED_VALIDATION_SHARE, Split, VALIDATION_SHARE};
use crate::metrics::Measure;
use crate::model::Manifest;
use crate::{Error, Result};

/// Only the texts with the lowest hashes are remembered. Every run samples by the same hash, so the
/// sample is complete up to a bound, however large the table is.
const MAX_TEXTS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainingRecord {
    format: u32,
    /// The number of rows in the table, or 0 for weights that were trained elsewhere.
    pub(super) rows: usize,
    /// The macro-F1 on held-out rows, if there were any.
    pub(super) macro_f1: Option<f64>,
    /// The model whose opinions stood in for the labels.
    pub(super) teacher: Option<String>,
    /// Every training text whose hash is at most this has its short hash in the sorted list.
    texts_up_to: u64,
    short_hashes: Vec<u16>,
    /// No group whose hash is below this was trained on. The column is unknown for an earlier release.
    groups_below: u64,
    group_column: Option<String>,
    /// No outlier whose hash is below this was trained on.
    outliers_below: u64,
    /// For a model of themes, the lower end of the interval of each held-out AUC, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    aucs: BTreeMap<String, f64>,
}

impl TrainingRecord {
    const FORMAT: u32 = 1;

    /// `hashes` are those of the training texts, in order.
    fn of_texts(rows: usize, hashes: &[u64]) -> Self {
        let mut short_hashes = Vec::from_iter(hashes.iter().take(MAX_TEXTS).map(|&it| it as u16));
        short_hashes.sort_unstable();
        Self {
            format: Self::FORMAT,
            rows,
            macro_f1: None,
            teacher: None,
            texts_up_to: hashes.get(MAX_TEXTS).map_or(u64::MAX, |first_left| first_left - 1),
            short_hashes,
            groups_below: 0,
            group_column: None,
            outliers_below: 0,
            aucs: BTreeMap::new(),
        }
    }

    pub(super) fn of(split: &Split, macro_f1: Option<f64>, teacher: Option<String>) -> Self {
        let least_key = |rows: &[Row]| rows.iter().map(|row| row.key).min().unwrap_or(u64::MAX);
        let group_column = split.texts.group_column.clone();
        Self {
            macro_f1,
            teacher,
            groups_below: group_column.as_ref().map_or(0, |_| least_key(&split.training)),
            group_column,
            outliers_below: match split.texts.has_default_outliers {
                true => u64::MAX,
                false => least_key(&split.training_outliers),
            },
            ..Self::of_texts(split.rows, &split.training_hashes())
        }
    }

    pub(crate) fn of_themes(rows: usize, hashes: &[u64], measures: &[Measure]) -> Self {
        // The lower end is kept, so that a lucky figure from a few rows holds no later version back.
        let aucs = measures.iter().filter(|it| it.name.ends_with("_auc") && it.lower > 0.5);
        Self {
            aucs: aucs.map(|it| (it.name.to_owned(), it.lower)).collect(),
            ..Self::of_texts(rows, hashes)
        }
    }

    pub(crate) fn auc(&self, name: &str) -> Option<f64> {
        self.aucs.get(name).copied()
    }

    pub(crate) fn has_not_seen_text(&self, hash: u64) -> bool {
        hash <= self.texts_up_to && self.short_hashes.binary_search(&(hash as u16)).is_err()
    }

    /// Makes the record of imported or built-in weights, which are taken to have seen no row of a
    /// user's table, unless their manifest lists some.
    pub fn of_foreign(manifest: &Manifest) -> Self {
        let listed = manifest.trained_rows.clone();
        let outliers_below = if listed.is_some() { 0 } else { share_of(VALIDATION_SHARE) };
        Self { short_hashes: listed.unwrap_or_default(), outliers_below, ..Self::of_texts(0, &[]) }
    }

    /// Works out the record of a run by release 0.1.0 or 0.2.0, from what that run stored.
    pub fn of_earlier_release(
        manifest: &Manifest,
        options: &serde_json::Value,
        metrics: &serde_json::Value,
    ) -> Self {
        let mut record = Self {
            rows: metrics["macro_f1_n"].as_u64().unwrap_or(1) as usize,
            macro_f1: metrics["macro_f1"].as_f64(),
            teacher: options["teacher"].as_str().map(str::to_owned),
            ..Self::of_foreign(manifest)
        };
        if manifest.trained_rows.is_none() {
            let has_groups = manifest.has_fitted_groups();
            let usual = if has_groups { GROUPED_VALIDATION_SHARE } else { VALIDATION_SHARE };
            let held_out = share_of(options["validation_share"].as_f64().unwrap_or(usual));
            (record.texts_up_to, record.groups_below) =
                if has_groups { (0, held_out) } else { (held_out, 0) };
            record.outliers_below = held_out;
        }
        record
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn from_json(json: &str) -> Result<Self> {
        let malformed = |cause: String| Error::malformed("training record", cause);
        let record: Self = serde_json::from_str(json).map_err(|it| malformed(it.to_string()))?;
        if record.format != Self::FORMAT {
            return Err(malformed(format!("its format is {}", record.format)));
        }
        Ok(record)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record's keys are strings")
    }

    /// Whether the version surely did not train on a row of a later run, which has this group column.
    pub(super) fn has_not_seen(&self, row: &Row, group_column: Option<&str>) -> bool {
        if row.text_hash <= self.texts_up_to {
            return self.has_not_seen_text(row.text_hash);
        }
        let has_same_groups =
            self.group_column.as_deref().is_none_or(|it| Some(it) == group_column);
        row.grouped && has_same_groups && row.key < self.groups_below
    }

    pub(super) fn has_not_seen_outlier(&self, row: &Row) -> bool {
        row.key < self.outliers_below
    }
}

/// Gives the hash below which this share of all hashes lie.
pub(super) fn share_of(share: f64) -> u64 {
    (share * u64::MAX as f64) as u64
}
