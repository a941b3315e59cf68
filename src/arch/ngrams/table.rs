//! The weights of the known n-grams, in a hash table that is read where it lies.
//!
//! A slot holds a feature's hash, its weight for each class, and its weight for familiarity, all in
//! four bytes each. A feature can only be in one slot, so a lookup never searches. Where two features
//! want the same slot, training keeps the commoner one. Three more rows follow the slots: the weights
//! of an unknown n-gram, those of an unknown token, and the biases.

use candle_core::{DType, Device, Tensor};

use super::features::IS_TOKEN;
use crate::model::Tensors;
use crate::support::error::within_limit;
use crate::support::memory;
use crate::{Error, Result};

/// A table takes at most 64 MB, so a model of many classes knows fewer n-grams.
const MAX_VALUES: usize = 1 << 24;
const MAX_SLOTS: usize = 1 << 20;
const EXTRA_ROWS: usize = 3;

/// Familiarity levels off here, so that a long text's logits stay below the cap on evidence.
pub(super) const MAX_FAMILIARITY: f32 = 6.0;

// The file holds only the slots that are in use, and then the extra rows.
const SLOTS: &str = "ngrams.slots";
const KEYS: &str = "ngrams.keys";
const WEIGHTS: &str = "ngrams.weight";

pub(crate) struct Table<Values = Vec<f32>> {
    pub values: Values,
    classes: usize,
    slots: usize,
}

impl<Values: AsRef<[f32]>> Table<Values> {
    pub fn new(values: Values, classes: usize) -> Self {
        let slots = values.as_ref().len() / (classes + 2) - EXTRA_ROWS;
        Self { values, classes, slots }
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.classes + 2
    }

    pub fn rows(&self) -> usize {
        self.slots + EXTRA_ROWS
    }

    #[inline(always)]
    fn slot_for(&self, feature: u32) -> usize {
        (feature >> 1) as usize & (self.slots - 1)
    }

    fn key(&self, row: usize) -> u32 {
        self.values.as_ref()[row * self.width()].to_bits()
    }

    pub fn unknown_row(&self, feature: u32) -> usize {
        self.slots + (feature & IS_TOKEN) as usize
    }

    pub fn bias_row(&self) -> usize {
        self.slots + 2
    }

    /// Finds the row that holds a feature's weights. It has no branch, so the cache misses of one
    /// text's features overlap.
    #[inline(always)]
    pub fn row_of(&self, feature: u32) -> usize {
        let slot = self.slot_for(feature);
        std::hint::select_unpredictable(self.key(slot) == feature, slot, self.unknown_row(feature))
    }

    /// Gives a row's weight for each class, and last its weight for familiarity.
    #[inline(always)]
    pub fn weights(&self, row: usize) -> &[f32] {
        &self.values.as_ref()[row * self.width()..][1..self.width()]
    }

    /// Gives a text's logits. Familiarity is added to them all, so it sets the amount of evidence and
    /// leaves the odds alone.
    pub fn logits(&self, features: &[u32]) -> Vec<f32> {
        let mut sums = match self.classes {
            // Two labels and five stars are the usual cases, and their sums can stay in registers.
            2 => self.sum(features, [0.0; 3]).to_vec(),
            5 => self.sum(features, [0.0; 6]).to_vec(),
            classes => self.sum(features, vec![0.0; classes + 1]),
        };
        let scale = (features.len() as f32).sqrt().recip();
        for (sum, bias) in sums.iter_mut().zip(self.weights(self.bias_row())) {
            *sum = *sum * scale + bias;
        }
        let familiarity = MAX_FAMILIARITY * (sums[self.classes] / MAX_FAMILIARITY).tanh();
        sums.truncate(self.classes);
        sums.iter_mut().for_each(|logit| *logit += familiarity);
        sums
    }

    #[inline(always)]
    fn sum<Sums: AsMut<[f32]>>(&self, features: &[u32], mut sums: Sums) -> Sums {
        for &feature in features {
            let (sums, weights) = (sums.as_mut(), self.weights(self.row_of(feature)));
            let weights = &weights[..sums.len()];
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
        }
        sums
    }

    pub fn to_tensors(&self) -> Result<Tensors> {
        let used: Vec<usize> = (0..self.slots).filter(|&slot| self.key(slot) != 0).collect();
        let rows = used.iter().copied().chain(self.slots..self.rows());
        let weights =
            Tensor::from_iter(rows.flat_map(|row| self.weights(row)).copied(), &Device::Cpu)?;
        let mut tensors = Tensors::default();
        tensors.put(SLOTS, &Tensor::new(&[self.slots as u32], &Device::Cpu)?);
        tensors
            .put(KEYS, &Tensor::from_iter(used.iter().map(|&slot| self.key(slot)), &Device::Cpu)?);
        tensors.put(WEIGHTS, &weights.reshape(((), self.classes + 1))?.to_dtype(DType::F16)?);
        Ok(tensors)
    }
}

impl Table {
    /// Makes a table of zeros that knows as many of `features` as fit, the earlier ones first.
    pub fn knowing(features: &[u32], classes: usize) -> Result<Self> {
        let most = (1 << (MAX_VALUES / (classes + 2)).ilog2()).min(MAX_SLOTS);
        let mut table = Self::empty((4 * features.len()).next_power_of_two().min(most), classes)?;
        for &feature in features.iter().rev() {
            let start = table.slot_for(feature) * table.width();
            table.values[start] = f32::from_bits(feature);
        }
        Ok(table)
    }

    fn empty(slots: usize, classes: usize) -> Result<Self> {
        within_limit(
            "the number of values in a table of n-grams",
            slots * (classes + 2),
            MAX_VALUES,
        )?;
        let values = (slots + EXTRA_ROWS) * (classes + 2);
        memory::require("hold the n-grams", 4 * size_of::<f32>() * values)?;
        Ok(Self::new(vec![0.0; values], classes))
    }

    pub fn weights_mut(&mut self, row: usize) -> &mut [f32] {
        let width = self.width();
        &mut self.values[row * width..][1..width]
    }

    pub fn from_tensors(tensors: &Tensors, classes: usize) -> Result<Self> {
        let malformed = |cause: String| Error::malformed("model of n-grams", cause);
        let numbers = |name| {
            let numbers = tensors.0.get(name).and_then(|tensor| tensor.to_vec1::<u32>().ok());
            numbers.ok_or_else(|| malformed(format!("{name} is not a list of whole numbers")))
        };
        let (keys, slots) = (numbers(KEYS)?, numbers(SLOTS)?.first().map_or(0, |&it| it as usize));
        if !slots.is_power_of_two() || keys.len() > slots {
            return Err(malformed(format!("{} n-grams cannot have {slots} slots", keys.len())));
        }
        let mut table = Self::empty(slots, classes)?;
        let weights = tensors.get(WEIGHTS, &[keys.len() + EXTRA_ROWS, classes + 1])?;
        let weights = weights.flatten_all()?.to_vec1::<f32>()?;
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(malformed(format!("{WEIGHTS} is not finite")));
        }
        for (i, weights) in weights.chunks_exact(classes + 1).enumerate() {
            let row =
                keys.get(i).map_or_else(|| slots + i - keys.len(), |&key| table.slot_for(key));
            table.values[row * (classes + 2)] = f32::from_bits(keys.get(i).copied().unwrap_or(0));
            table.weights_mut(row).copy_from_slice(weights);
        }
        Ok(table)
    }
}
