//! Training and validation rows. A row's side follows from its hash alone, so a later run on a
//! changed table never validates on rows that an earlier version trained on.

use super::corpus::{Corpus, Row, Texts};
use super::record::share_of;
use crate::arch::TrainingRows;
use crate::model::clean;
use crate::model::options::{Freezing, Options};
use crate::model::ordinal::Order;
use crate::opinion::Labels;
use crate::support::error::within_limit;
use crate::support::sampling::evenly_spaced;
use crate::support::watch::Watch;
use crate::{Error, Result};

pub(super) const VALIDATION_SHARE: f64 = 0.1;
/// Groups are few, and prevalence is calibrated on those held out.
pub(super) const GROUPED_VALIDATION_SHARE: f64 = 0.2;

/// A tiny table may hash no row into its share. It then gives up this many, or a fifth.
const MIN_VALIDATION_ROWS: usize = 10;

/// Held-out rows beyond these add scoring time and no precision.
const MAX_VALIDATION_ROWS: usize = 20_000;
const MAX_VALIDATION_OUTLIERS: usize = 1000;

/// More often than this a rare label's rows would only be learned by heart.
const MAX_REPEATS: usize = 8;

/// A table is small, and the encoder stays frozen, up to this many rows for each label or this many in
/// all. In `make bench BENCH="few_labels sizes"`, tuning starts to win between 10 and 60 rows a label, by the task.
/// Under 250 rows it would hold out too few to calibrate on, or to guard a retrain with.
const SMALL_ROWS_PER_LABEL: usize = 25;
const SMALL_ROWS: usize = 250;

/// The features of a frozen encoder's rows are all in memory, and each fold visits them all.
const MAX_FROZEN_ROWS: usize = 20_000;

/// A frozen encoder takes as many outliers as it has rows, within this range.
const FROZEN_OUTLIERS: [usize; 2] = [200, 1000];

pub(super) struct Split {
    /// If so, every row is for training, and cross-validation fills `validation` afterwards.
    pub is_frozen: bool,
    pub texts: Texts,
    pub labels: Labels,
    pub order: Option<Order>,
    /// The number of labeled rows, on both sides.
    pub rows: usize,
    pub training: Vec<Row>,
    /// An epoch draws each row of a class this many times, which oversamples the rare classes.
    pub repeats: Vec<usize>,
    /// What a row of each class counts for. These are the repeats, except under a frozen encoder.
    pub weights: Vec<f64>,
    pub validation: Vec<Row>,
    pub training_outliers: Vec<Row>,
    pub validation_outliers: Vec<Row>,
    is_cleaned: bool,
}

impl Split {
    pub fn new(mut corpus: Corpus, options: &Options, watch: &dyn Watch) -> Result<Self> {
        let mut training_outliers = corpus.take_outliers();
        let (texts, labels, mut training) = corpus.finish(watch)?;
        let (rows, classes) = (training.len(), labels.len());
        let is_frozen = match options.freezing {
            Freezing::IfSmall => {
                rows <= (SMALL_ROWS_PER_LABEL * classes).clamp(SMALL_ROWS, MAX_FROZEN_ROWS / 4)
            }
            freezing => freezing == Freezing::Always,
        };
        let (validation, validation_outliers) = if is_frozen {
            within_limit("the number of rows for a frozen encoder", rows, MAX_FROZEN_ROWS)?;
            training.sort_unstable();
            training_outliers.sort_unstable();
            training_outliers.truncate(rows.clamp(FROZEN_OUTLIERS[0], FROZEN_OUTLIERS[1]));
            (Vec::new(), Vec::new())
        } else if texts.has_default_outliers {
            hold_out_both(&mut training, &mut Vec::new(), options)?
        } else {
            hold_out_both(&mut training, &mut training_outliers, options)?
        };
        let mut counts = vec![0; classes];
        training.iter().for_each(|row| counts[usize::from(row.class)] += 1);
        let most = if options.oversampling && !is_frozen { MAX_REPEATS } else { 1 };
        let repeat = |&count: &usize| (training.len() / classes / count.max(1)).clamp(1, most);
        let repeats: Vec<usize> = counts.iter().map(repeat).collect();
        let weight = |class: usize| match is_frozen {
            true => (rows as f64 / (classes * counts[class].max(1)) as f64).min(MAX_REPEATS as f64),
            false => repeats[class] as f64,
        };
        Ok(Self {
            is_frozen,
            texts,
            order: Order::of(&labels),
            labels,
            rows,
            training,
            weights: (0..classes).map(weight).collect(),
            repeats,
            validation,
            training_outliers,
            validation_outliers,
            is_cleaned: options.clean,
        })
    }

    /// Reads a row's text as the new model will see it. A scorer is given the raw text instead, since
    /// each model cleans for itself.
    pub fn text_as_read(&self, row: &Row) -> Result<String> {
        let text = self.texts.read(row)?;
        Ok(if self.is_cleaned { clean(&text).into_owned() } else { text })
    }

    /// Lists the distinct hashes of the training texts, in order.
    pub fn training_hashes(&self) -> Vec<u64> {
        let mut hashes = Vec::from_iter(self.training.iter().map(|row| row.text_hash));
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }

    /// Each class's share of the rows that are drawn, with half a row added so that none is zero.
    pub fn prior(&self) -> Result<Vec<f64>> {
        /// A teacher's probabilities must be read from the file, and this many give their mean.
        const TAUGHT_ROWS: usize = 20_000;
        let mut counts = vec![0.5; self.labels.len()];
        if self.texts.teacher.is_none() {
            (0..self.count())
                .for_each(|row| counts[self.class(row)] += self.weights[self.class(row)]);
        } else {
            for row in evenly_spaced(0..self.count(), TAUGHT_ROWS) {
                let shares = self
                    .targets(row)?
                    .into_iter()
                    .map(|p| f64::from(p) * self.weights[self.class(row)]);
                counts.iter_mut().zip(shares).for_each(|(count, share)| *count += share);
            }
        }
        let total: f64 = counts.iter().sum();
        Ok(counts.iter().map(|count| count / total).collect())
    }
}

impl TrainingRows for Split {
    fn count(&self) -> usize {
        self.training.len()
    }

    fn class(&self, row: usize) -> usize {
        self.training[row].class.into()
    }

    fn text_bytes(&self, row: usize) -> usize {
        self.training[row].bytes.into()
    }

    fn text(&self, row: usize) -> Result<String> {
        self.text_as_read(&self.training[row])
    }

    fn targets(&self, row: usize) -> Result<Vec<f32>> {
        self.texts.targets(&self.training[row], self.labels.len())
    }

    fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    fn weight(&self, row: usize) -> usize {
        self.repeats[self.class(row)]
    }

    fn outlier_count(&self) -> usize {
        self.training_outliers.len()
    }

    fn outlier_text(&self, outlier: usize) -> Result<String> {
        self.text_as_read(&self.training_outliers[outlier])
    }
}

/// Takes the validation rows out of the labeled rows, and out of the outliers.
fn hold_out_both(
    training: &mut Vec<Row>,
    outliers: &mut Vec<Row>,
    options: &Options,
) -> Result<(Vec<Row>, Vec<Row>)> {
    let (grouped, rows) = (training.iter().any(|row| row.grouped), training.len());
    let usual = if grouped { GROUPED_VALIDATION_SHARE } else { VALIDATION_SHARE };
    let share = options.validation_share.unwrap_or(usual);
    let validation = hold_out(training, share, MAX_VALIDATION_ROWS);
    if validation.len() < 2 || training.iter().all(|row| row.class == training[0].class) {
        let unit = if grouped { "groups" } else { "distinct texts" };
        return Err(Error::unsuitable(
            format!("the {rows} labeled rows have too few {unit} to train and to validate on"),
            "After validation_share of them is held out, two labels must remain. \
             With the default backbone and options, one row of each label is enough.",
        ));
    }
    Ok((validation, hold_out(outliers, share, MAX_VALIDATION_OUTLIERS)))
}

/// Takes the rows with the lowest keys out of `rows`, never parting those that share one.
fn hold_out(rows: &mut Vec<Row>, share: f64, most: usize) -> Vec<Row> {
    rows.sort_unstable();
    let fewest = MIN_VALIDATION_ROWS.min(rows.len().div_ceil(5).max(2)).min(rows.len() / 2);
    let by_share = share_of(share);
    let last_key = rows[..fewest].last().map_or(by_share, |row| row.key.max(by_share));
    let held = rows.partition_point(|row| row.key <= last_key);
    rows.drain(..held).take(most).collect()
}

pub(super) fn unreadable() -> Error {
    Error::unsuitable(
        "the labeled texts hold nothing that the backbone can read",
        "Check text_column.",
    )
}
