//! Whether a new version is at least as good as the deployed one.

use std::collections::HashSet;

use super::calibrate::HoldoutScoring;
use super::corpus::Row;
use super::{Trained, TrainingRecord};
use crate::Result;
use crate::engine::{Runtime, Scorer};
use crate::metrics::{Evaluation, Measure, Report};
use crate::model::Signals;
use crate::support::watch::Watch;

/// Two trainings on the same rows differ by about this much, and the newer should then win.
const MARGIN: f64 = 0.02;

/// An equally good version falls this many standard errors behind in one run of twenty.
const CHANCE: f64 = 1.645;

/// Fewer rows than this cannot show that one version is better than another.
const MIN_ROWS: usize = 20;

/// A table with less than this share of the earlier one's rows is another table, or a broken copy.
const MIN_SHARE_OF_ROWS: f64 = 0.8;

impl Trained {
    /// Says why this model should not replace `old`, which has the same labels, if it should not.
    pub fn objection_to_replacing(
        &self,
        old: &Scorer,
        record: &TrainingRecord,
        runtime: &Runtime,
        watch: &dyn Watch,
    ) -> Result<Option<String>> {
        // Such a version comes of one description for each label, and any other may replace it.
        let was_never_validated =
            record.rows > 0 && record.macro_f1.is_none() && old.manifest().label_scores.is_none();
        if self.record.teacher.is_some() && self.record.teacher != record.teacher {
            let reason = "only its teacher's labels have validated it, and they cannot judge the deployed version";
            return Ok((!was_never_validated).then(|| reason.to_owned()));
        }

        let (holdout, split) = (&self.holdout, &self.holdout.split);
        // Groups can put one text on both sides. A cross-validated row's fold did not train on it.
        let trained_on = if split.is_frozen { Vec::new() } else { split.training_hashes() };
        let (rows, own) = chosen(&split.validation, &holdout.signals, |row| {
            record.has_not_seen(row, split.texts.group_column.as_deref())
                && trained_on.binary_search(&row.text_hash).is_err()
        });
        if rows.len() < MIN_ROWS {
            let reason = self.objection_by_own_figures(record, rows.len());
            return Ok(reason.filter(|_| !was_never_validated));
        }
        let (outliers, own_outliers) =
            chosen(&split.validation_outliers, &holdout.outlier_signals, |row| {
                record.has_not_seen_outlier(row)
            });

        let mut scoring = HoldoutScoring::new(split, rows.len() + outliers.len(), watch);
        let mut by_old =
            |rows: &[Row]| scoring.map(rows, |texts| old.signals(texts, runtime, watch));
        let (old_rows, old_outliers) = (by_old(&rows)?, by_old(&outliers)?);
        let old = split.evaluation(old.manifest(), rows.iter().zip(&old_rows), &old_outliers)?;
        let new =
            split.evaluation(&self.checkpoint.manifest, rows.iter().zip(&own), &own_outliers)?;
        if let Some(reason) = self.objection_on_same_rows(&old, &new, rows.len(), watch)? {
            return Ok(Some(reason));
        }
        let Some(reason) = self.objection_to_labels(record).filter(|_| !was_never_validated) else {
            return Ok(None);
        };
        // A table may also have become harder, and then the old version does clearly worse on it.
        let gain = new.report()?.macro_f1 - old.report()?.macro_f1;
        let chance =
            by_chance(old.std_error_of_difference(&new, |it| it.macro_f1, watch)?, rows.len());
        Ok((self.may_have_learned_nothing() || gain <= chance.max(MARGIN)).then_some(reason))
    }

    fn objection_on_same_rows(
        &self,
        old: &Evaluation,
        new: &Evaluation,
        rows: usize,
        watch: &dyn Watch,
    ) -> Result<Option<String>> {
        type Figure = fn(&Report) -> f64;
        let figures: [(&str, Figure); 2] =
            [("macro_f1", |it| it.macro_f1), ("auroc", |it| it.ood.map_or(0.0, |it| it.auroc))];
        let reports = [old.report()?, new.report()?];
        for (name, figure) in figures {
            let [before, after] = reports.each_ref().map(figure);
            if before - after > MARGIN
                && (self.may_have_learned_nothing()
                    || before - after
                        > by_chance(old.std_error_of_difference(new, figure, watch)?, rows))
            {
                return Ok(Some(format!(
                    "its {name} is {after:.3}, and the deployed version's is {before:.3}, \
                     on {rows} rows that neither has trained on"
                )));
            }
        }
        Ok(None)
    }

    /// Scrambled labels make both versions look equally bad. They show in a figure that has lost half of
    /// the deployed version's lead over guessing, or all of it.
    fn objection_to_labels(&self, record: &TrainingRecord) -> Option<String> {
        let new = self.macro_f1()?.value;
        let Some(old) = record.macro_f1.filter(|_| record.teacher == self.record.teacher) else {
            let reason = format!("its macro_f1 is {new:.3}, which may be no better than guessing");
            return self.may_have_learned_nothing().then_some(reason);
        };
        let has_collapsed = self.may_have_learned_nothing() || new < old.midpoint(self.guessing());
        (has_collapsed && new + MARGIN < old).then(|| fallen(new, old))
    }

    /// A small table that has hardly changed has few rows that the deployed version has not trained on.
    /// But each version was measured on the rows that it held out of that table.
    fn objection_by_own_figures(&self, record: &TrainingRecord, unseen: usize) -> Option<String> {
        let is_comparable = record.teacher == self.record.teacher
            && self.record.rows as f64 >= MIN_SHARE_OF_ROWS * record.rows as f64;
        let Some((old, new)) = record.macro_f1.zip(self.macro_f1()).filter(|_| is_comparable)
        else {
            return Some(format!(
                "a comparison needs {MIN_ROWS} held-out rows that the deployed version has not \
                 trained on, and there are {unseen}"
            ));
        };
        let at_best = if self.may_have_learned_nothing() { new.value } else { new.upper };
        (at_best + MARGIN < old).then(|| fallen(new.value, old))
    }

    fn macro_f1(&self) -> Option<&Measure> {
        self.holdout.measures().iter().find(|it| it.name == "macro_f1")
    }

    /// The macro-F1 of guessing each label at its rate.
    fn guessing(&self) -> f64 {
        let classes =
            HashSet::<u16>::from_iter(self.holdout.split.validation.iter().map(|row| row.class));
        1.0 / classes.len().max(2) as f64
    }

    /// Such a version does not get the benefit of the doubt.
    fn may_have_learned_nothing(&self) -> bool {
        self.macro_f1().is_none_or(|it| it.lower <= self.guessing())
    }
}

/// The largest difference between two versions that chance explains. Continuity correction: they may
/// disagree on very few rows, so one row's worth is added, as in McNemar's test.
fn by_chance(std_error: f64, rows: usize) -> f64 {
    CHANCE * std_error + (rows as f64).recip()
}

fn fallen(new: f64, old: f64) -> String {
    format!("its macro_f1 is {new:.3}, and the deployed version's was {old:.3} when it was trained")
}

fn chosen(
    rows: &[Row],
    signals: &[Option<Signals>],
    is_chosen: impl Fn(&Row) -> bool,
) -> (Vec<Row>, Vec<Option<Signals>>) {
    rows.iter().zip(signals).filter(|it| is_chosen(it.0)).map(|it| (*it.0, it.1.clone())).unzip()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_few_lost_rows_are_judged_as_the_exact_sign_test_would() {
        for lost in 1..10 {
            let share = f64::from(lost) / 44.0;
            let is_beyond = share > super::by_chance((share * (1.0 - share) / 44.0).sqrt(), 44);
            assert_eq!(is_beyond, 0.5f64.powi(lost) < 0.05, "{lost}");
        }
    }
}
