//! Records where the training rows lie: the density, and for a tuned encoder their prototypes.

use super::calibrate::{Calibrator, HoldoutScoring};
use super::corpus::Row;
use super::split::{Split, unreadable};
use crate::Result;
use crate::model::options::{Options, Tuning};
use crate::model::{Checkpoint, Density, Head, ModelFile, Neighbour, Neighbours, States};
use crate::support::watch::Stop;

/// Training rows that the density is fitted on, unless the classes are many.
const ROWS: usize = 4000;
const ROWS_PER_CLASS: usize = 30;

/// Validation rows on which the two distances are brought to one scale.
const HELD_OUT_ROWS: usize = 1000;

/// Training rows that are scored to see whether their vacuity gives them away.
pub(super) const PROBED_ROWS: usize = 500;

pub(super) fn probed_rows(split: &Split, options: &Options) -> Vec<Row> {
    spread(&split.training, if options.density { PROBED_ROWS } else { 0 }).copied().collect()
}

/// The rows that the fit reads.
pub(super) struct Sample {
    classes: usize,
    /// An even spread of the training rows, which leaves no class out.
    training: Vec<Row>,
    /// It is empty for a model that has no neighbours.
    held_out: Vec<Row>,
}

impl Sample {
    pub fn of(Split { training, validation, labels, .. }: &Split, options: &Options) -> Self {
        let share = ROWS as f64 / training.len() as f64;
        let mut seen = vec![0; labels.len()];
        let chosen = |&(i, row): &(usize, &Row)| {
            seen[usize::from(row.class)] += 1;
            seen[usize::from(row.class)] <= ROWS_PER_CLASS || (i as f64 * share).fract() < share
        };
        // Only adapters leave the frozen encoder at hand. A cascade's reader answers most texts with
        // no encoder at all.
        let has_neighbours = options.tuning == Tuning::Adapter && options.cascade.is_none();
        let held_out = spread(validation, HELD_OUT_ROWS).filter(|_| has_neighbours);
        Self {
            classes: labels.len(),
            training: training.iter().enumerate().filter(chosen).map(|(_, row)| *row).collect(),
            held_out: held_out.copied().collect(),
        }
    }

    /// Counts the texts that [`Self::fit`] passes through an encoder.
    pub fn passes(&self) -> usize {
        let frozen = spread(&self.training, Neighbours::MAX_ROWS).len();
        self.training.len() + self.held_out.len() + frozen * usize::from(!self.held_out.is_empty())
    }

    /// Adds the files to a checkpoint that has its weights.
    pub fn fit(
        &self,
        calibrator: &Calibrator,
        scoring: &mut HoldoutScoring,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let Calibrator { runtime, watch, .. } = *calibrator;
        let mut vectors = |model: &Checkpoint, rows: &[Row], pick: fn(States) -> Vec<f32>| {
            let scorer = calibrator.open(model)?;
            scoring.map(rows, |texts| {
                let states = scorer.states(texts, runtime, watch)?;
                Ok(states.into_iter().map(|states| states.map(pick)).collect())
            })
        };
        let both = [&self.training[..], &self.held_out].concat();
        let mut summaries = vectors(checkpoint, &both, |states| states.summary)?;
        let held_out = summaries.split_off(self.training.len());
        let held_out = Vec::from_iter(held_out.into_iter().flatten());

        let mut classes = vec![Vec::new(); self.classes];
        for (row, summary) in self.training.iter().zip(&summaries) {
            classes[usize::from(row.class)].extend(summary.clone());
        }
        if classes.iter().all(Vec::is_empty) {
            return Err(unreadable());
        }
        let density = runtime.run(watch, |_| Density::fit(&classes))?;
        drop(classes);

        if !held_out.is_empty() {
            let tuned = checkpoint.files[&ModelFile::Trained].clone();
            checkpoint.put(ModelFile::Trained, Head::without_adapters(&tuned)?);
            let rows = Vec::from_iter(spread(&self.training, Neighbours::MAX_ROWS).copied());
            let means = vectors(checkpoint, &rows, |states| states.mean)?;
            checkpoint.put(ModelFile::Trained, tuned);
            let pairs = spread(&summaries, Neighbours::MAX_ROWS).zip(means);
            let training = Vec::from_iter(pairs.filter_map(|(summary, mean)| {
                Some(Neighbour { tuned_summary: summary.as_deref()?, frozen_mean: mean? })
            }));
            let fit = |stop: &Stop| Neighbours::fit(&training, &held_out, &density, stop);
            if let Some(neighbours) = runtime.run(watch, fit)? {
                checkpoint.put(ModelFile::Neighbours, neighbours.to_bytes()?);
            }
        }
        checkpoint.put(ModelFile::Density, density.to_bytes()?);
        Ok(())
    }
}

/// Picks at most `most` of the items, evenly spaced.
pub(super) fn spread<T>(items: &[T], most: usize) -> impl ExactSizeIterator<Item = &T> {
    let count = items.len().min(most);
    (0..count).map(move |i| &items[i * items.len() / count])
}
