//! The default for a small table: a linear head on the frozen encoder.
//!
//! Each text is encoded once, and a fit then takes a moment. So every row is trained on, and the flag,
//! the calibration and the metrics come from cross-validation.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use rayon::prelude::*;

use super::corpus::Row;
use super::density::{PROBED_ROWS, spread};
use super::logistic::{Example, Linear};
use super::split::{Split, unreadable};
use super::temperature;
use crate::Result;
use crate::arch::TrainingRows;
use crate::kernels::rows;
use crate::model::{Affine, Density, Head, Signals, States};
use crate::support::watch::Stop;

pub(super) const FOLDS: usize = 5;

/// The weight of the squared norm, on features of length 1. It is 1/C in scikit-learn, and
/// `make bench BENCH="few_labels settings"` compares the choices.
pub(super) const PENALTY: f32 = 1.0 / 30.0;

/// A handful of rows says little of how sure the model should be.
const TEMPERATURES: [f64; 2] = [0.5, 2.0];

/// A fit to one row of each label is far less sure of other texts than it should be, and no fold can show that.
/// This had about the least log loss on labels of `clinc150/dev` and `banking77/train`.
const ONE_ROW_TEMPERATURE: f32 = 1.0 / 3.0;

/// This is taken from every logit, to keep them below the cap on evidence. The scale of vacuity undoes it.
const HEADROOM: f32 = 10.0;

/// With fewer rows than this for each label, the density has one centre for them all.
const ROWS_FOR_A_CENTRE: usize = 3;

pub(super) struct Frozen {
    pub head: Head,
    pub density: Density,
    /// The signals of each labeled row and each outlier, from the fold that did not train on it.
    pub labeled: Vec<Option<Signals>>,
    pub outliers: Vec<Option<Signals>>,
    /// The signals of some labeled rows, from the model that was trained on them all.
    pub trained: Vec<Option<Signals>>,
    /// Whether a row can be judged, which needs other rows of its label in its fold's training.
    pub can_be_judged: Vec<bool>,
}

/// One readable text. An outlier has no targets.
struct Point {
    place: usize,
    fold: usize,
    class: usize,
    targets: Vec<f32>,
    features: Vec<f32>,
    summary: Vec<f32>,
}

struct Fit {
    classes: Linear,
    /// It tells labeled rows from outliers, if there are any, and is added to every logit.
    familiarity: Option<Linear>,
    density: Density,
}

/// `states` has those of the labeled rows, and those of the outliers.
pub(super) fn fit(split: &Split, states: [Vec<Option<States>>; 2], stop: &Stop) -> Result<Frozen> {
    let [labeled, outliers] = states;
    let counts = [labeled.len(), outliers.len()];
    let folds = folds(&split.training);
    let mut labeled = points(labeled, |place| folds[place]);
    for point in &mut labeled {
        (point.class, point.targets) = (split.class(point.place), split.targets(point.place)?);
    }
    let outliers = points(outliers, |place| place % FOLDS);
    let fit_without = |fold| Fit::new(split, &labeled, &outliers, fold, stop);
    let mut fits = (0..=FOLDS).into_par_iter().map(fit_without).collect::<Result<Vec<_>>>()?;
    let whole = fits.pop().flatten().ok_or_else(unreadable)?;

    let mut can_be_judged = vec![false; counts[0]];
    for point in &labeled {
        can_be_judged[point.place] =
            labeled.iter().any(|it| it.class == point.class && it.fold != point.fold);
    }
    // A table of one text has no fold to measure it, and its own fit must set the flag.
    let fit_for = |point: &Point| fits[point.fold].as_ref().unwrap_or(&whole);
    let judged = labeled.iter().filter(|point| can_be_judged[point.place]);
    let (rows, plain): (Vec<Row>, Vec<_>) = judged
        .map(|it| {
            (
                split.training[it.place],
                Some(Signals::of_logits(fit_for(it).classes.logits(&it.features))),
            )
        })
        .unzip();
    let [least, most] = TEMPERATURES;
    let temperature = if rows.is_empty() {
        ONE_ROW_TEMPERATURE
    } else {
        temperature::fit(&rows, &plain, stop)?.clamp(least, most) as f32
    };

    let signals = |points: &[Point], count: usize| -> Result<Vec<Option<Signals>>> {
        let mut all = vec![None; count];
        for point in points {
            stop.check()?;
            all[point.place] = Some(fit_for(point).signals(point, temperature)?);
        }
        Ok(all)
    };
    let trained = spread(&labeled, PROBED_ROWS).map(|it| whole.signals(it, temperature).map(Some));
    let trained = trained.collect::<Result<_>>()?;
    let (labeled, outliers) = (signals(&labeled, counts[0])?, signals(&outliers, counts[1])?);
    Ok(Frozen {
        head: whole.head(temperature)?,
        density: whole.density,
        labeled,
        outliers,
        trained,
        can_be_judged,
    })
}

/// Deals the rows of each label out in turn. Rows of one text or one group stay together.
fn folds(rows: &[Row]) -> Vec<usize> {
    let mut order = Vec::from_iter(rows);
    order.sort_by_key(|row| row.class);
    let mut of_key = HashMap::new();
    for row in order {
        let next = of_key.len() % FOLDS;
        of_key.entry(row.key).or_insert(next);
    }
    rows.iter().map(|row| of_key[&row.key]).collect()
}

/// Standardises a text's mean token, and scales it to length 1.
pub(super) fn features(mut mean: Vec<f32>) -> Vec<f32> {
    rows::standardise(&mut mean, Head::EPSILON);
    let to_unit_length = (mean.len() as f32).sqrt().recip();
    rows::scale(&mut mean, to_unit_length);
    mean
}

fn points(states: Vec<Option<States>>, fold: impl Fn(usize) -> usize) -> Vec<Point> {
    let point = |(place, states): (usize, Option<States>)| {
        let States { mean, summary, .. } = states?;
        let features = features(mean);
        Some(Point { place, fold: fold(place), class: 0, targets: Vec::new(), features, summary })
    };
    states.into_iter().enumerate().filter_map(point).collect()
}

impl Fit {
    /// Fits the rows of every fold but one. It gives `None` if there are none.
    fn new(
        split: &Split,
        labeled: &[Point],
        outliers: &[Point],
        fold: usize,
        stop: &Stop,
    ) -> Result<Option<Self>> {
        let [rows, outliers] =
            [labeled, outliers].map(|all| Vec::from_iter(all.iter().filter(|it| it.fold != fold)));
        if rows.is_empty() {
            return Ok(None);
        }
        let weighted = rows.iter().map(|it| Example {
            features: &it.features,
            targets: &it.targets,
            weight: split.weights[it.class] as f32,
        });
        let classes = Linear::fit(&Vec::from_iter(weighted), split.order.as_ref(), PENALTY, stop)?;

        let outlier_weight = rows.len() as f32 / outliers.len() as f32;
        let familiar = rows.iter().map(|it| Example {
            features: &it.features,
            targets: &[0.0, 1.0],
            weight: 1.0,
        });
        let foreign = outliers.iter().map(|it| Example {
            features: &it.features,
            targets: &[1.0, 0.0],
            weight: outlier_weight,
        });
        let familiarity = (!outliers.is_empty())
            .then(|| Linear::fit(&Vec::from_iter(familiar.chain(foreign)), None, 1.0, stop));

        let centres = if labeled.len() >= ROWS_FOR_A_CENTRE * split.labels.len() {
            split.labels.len()
        } else {
            1
        };
        let mut summaries = vec![Vec::new(); centres];
        rows.iter().for_each(|it| summaries[it.class % centres].push(it.summary.clone()));
        stop.check()?;
        Ok(Some(Self {
            classes,
            familiarity: familiarity.transpose()?,
            density: Density::fit(&summaries)?,
        }))
    }

    fn signals(&self, point: &Point, temperature: f32) -> Result<Signals> {
        let logits = self.logits(&point.features, temperature);
        Ok(Signals { logits, distance: self.density.log_distance(&point.summary)? })
    }

    fn logits(&self, features: &[f32], temperature: f32) -> Vec<f32> {
        let familiarity =
            self.familiarity.as_ref().map(|it| it.logits(features)).map_or(0.0, |it| it[1] - it[0]);
        self.classes
            .logits(features)
            .iter()
            .map(|logit| logit / temperature + familiarity - HEADROOM)
            .collect()
    }

    /// The logits are affine in the features, so the head can be read off them one feature at a time.
    fn head(&self, temperature: f32) -> Result<Head> {
        let (classes, width) =
            (self.classes.biases.len(), self.classes.weights.len() / self.classes.biases.len());
        let bias = self.logits(&vec![0.0; width], temperature);
        let columns = (0..width).flat_map(|i| {
            let unit = Vec::from_iter((0..width).map(|j| f32::from(i == j)));
            // The head reads the standardised mean, which is longer than the features.
            let logits = self.logits(&unit, temperature).into_iter().zip(&bias);
            logits.map(|(logit, bias)| (logit - bias) / (width as f32).sqrt())
        });
        let weight = Tensor::from_iter(columns, &Device::Cpu)?
            .reshape((width, classes))?
            .t()?
            .contiguous()?;
        Ok(Head::Mean { output: Affine { weight, bias: Tensor::new(bias, &Device::Cpu)? } })
    }
}
