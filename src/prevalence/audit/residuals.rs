//! Corrects any number of classes by the mistakes among the checked rows.
//!
//! The mean of y − q over those rows measures the error of a class's share in the whole table. That
//! measurement and the belief before it are weighed by their variances. A group gets the correction in
//! proportion to its rows of the kinds in which the mistakes were found, where a row's kind (its
//! stratum) is its winning label and its flag.

use serde::{Deserialize, Deserializer, Serialize};

use super::Audit;
use crate::opinion::{MAX_CLASSES, one_per_class};
use crate::prevalence::belief::Belief;
use crate::prevalence::flagged::Genuine;
use crate::prevalence::priors::SURPRISE;
use crate::prevalence::priors::format_2::TRANSFER_ERROR;
use crate::prevalence::regimes::Group;
use crate::prevalence::summary::VersionSummary;
use crate::prevalence::{Sketch, check_range, multiclass, normalise, winner};
use crate::support::bounded;
use crate::support::watch::Watch;
use crate::{Error, Result};

/// A stratum's mean residual that is smaller than this is spread over all the strata, to save space.
const NEGLIGIBLE: f64 = 0.002;

/// It has one entry for each class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::prevalence) struct Residuals(#[serde(deserialize_with = "one_per_class")] Vec<Class>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Class {
    /// The mean residual of each stratum that has one, and what all the strata have besides.
    #[serde(deserialize_with = "strata")]
    strata: Vec<(u16, f64)>,
    everywhere: f64,
    /// The variance of the measurement.
    noise: f64,
    /// The variances of the table's error before the audit: the site's, and that of a group.
    site: f64,
    group: f64,
}

fn strata<'de, D: Deserializer<'de>>(strata: D) -> Result<Vec<(u16, f64)>, D::Error> {
    bounded::list(strata, "the number of strata", 2 * MAX_CLASSES)
}

/// Gives each stratum's share of the genuine rows: first those that are not flagged, by their label.
fn stratum_shares(sketch: &Sketch, genuine: &Genuine) -> Vec<f64> {
    let (classes, weights) = (sketch.labels().len(), genuine.weights);
    let mut shares = vec![f64::MIN_POSITIVE; 2 * classes];
    for part in sketch.parts() {
        let flagged = (0..)
            .zip(weights)
            .filter_map(|(i, weight)| Some((&part.tier(i)?.tallies, classes, weight)));
        for (tallies, first, weight) in flagged.chain([(&part.tallies, 0, 1.0)]) {
            shares[first..]
                .iter_mut()
                .zip(tallies)
                .for_each(|(sum, tally)| *sum += weight * tally.wins());
        }
    }
    normalise(&mut shares);
    shares
}

impl Residuals {
    pub(super) fn fit(audit: &Audit, part: &VersionSummary, watch: &dyn Watch) -> Result<Self> {
        let (table, classes) = (&audit.totals, audit.totals.labels().len());
        let genuine = table.genuine();
        let mut beliefs = table.beliefs_of_genuine_rows(&genuine, watch)?;
        if let [second] = &beliefs[..] {
            beliefs.insert(0, second.mirrored());
        }
        let (shares, checked) = (stratum_shares(table, &genuine), audit.sample.count());
        let estimates = Vec::from_iter(
            (0..classes).map(|k| beliefs.get(k).map_or(1.0 / classes as f64, |it| it.estimate)),
        );
        // A flagged row is guessed as the estimators guess it. The others make up the rest of each share.
        let flagged: f64 = shares[classes..].iter().sum();
        let of_flagged =
            |class: usize| (shares[classes + class] + flagged * estimates[class]) / 2.0;
        let of_kept = (estimates[1] - of_flagged(1)) / (1.0 - flagged).max(1e-9);
        let (weights, of_kept) = class_weights(table, of_kept, watch)?;

        let mut sums = vec![Vec::new(); 2 * classes];
        let (mut sizes, mut squares) = (vec![0.0; 2 * classes], vec![[0.0; 2]; classes]);
        for (row, times) in audit.sample.rows() {
            watch.check()?;
            let alpha = row.alpha();
            let (label, mut q) = (winner(&alpha), part.corrected(&alpha));
            for (class, q) in q.iter_mut().enumerate() {
                *q = if row.is_flagged {
                    estimates[class] + f64::from(class == label)
                } else {
                    (*q * weights[class]).max(1e-300)
                };
            }
            normalise(&mut q);
            let stratum = label + classes * usize::from(row.is_flagged);
            sizes[stratum] += times;
            sums[stratum].resize(classes, 0.0);
            for (class, q) in q.into_iter().enumerate() {
                let residual = f64::from(class == row.class) - q;
                sums[stratum][class] += times * residual;
                squares[class] = [
                    squares[class][0] + times * residual * residual,
                    squares[class][1] + times * q * (1.0 - q),
                ];
            }
        }

        let fitted = |class: usize| {
            let seen = (0..2 * classes).filter(|&stratum| sizes[stratum] > 0.0);
            let total: f64 = seen.clone().map(|stratum| sums[stratum][class]).sum();
            let guessed = (1.0 - flagged) * of_kept[class] + of_flagged(class);
            let error = total / checked + guessed - estimates[class];
            let mean = |i: usize| (i as u16, sums[i][class] / sizes[i].max(checked * shares[i]));
            let strata = Vec::from_iter(seen.map(mean).filter(|it| it.1.abs() >= NEGLIGIBLE));
            let explained: f64 =
                strata.iter().map(|&(i, mean)| shares[usize::from(i)] * mean).sum();
            // Half a mistake is added, since a sample with none does not show that there are none.
            let noise = ((squares[class][0] - total * total / checked).max(squares[class][1])
                + 0.5)
                / (checked * checked);
            let [site, group] = beliefs
                .get(class)
                .map_or([0.25, 0.0], |it| [it.errors.site[0].powi(2), it.errors.group.powi(2)]);
            let is_surprise = error * error > 2.0 * SURPRISE.ln() * (site + group + noise);
            let site = if is_surprise { error * error } else { site };
            Class {
                strata,
                everywhere: error - explained,
                noise,
                site: site.min(4.0),
                group: group.min(4.0),
            }
        };
        Ok(Self((0..classes).map(fitted).collect()))
    }

    /// Corrects the beliefs about a sketch. See `AuditedTable::apartness`.
    pub fn apply(
        &self,
        beliefs: &mut [Belief],
        sketch: &Sketch,
        genuine: &Genuine,
        apartness: f64,
    ) {
        let shares = stratum_shares(sketch, genuine);
        for belief in &mut *beliefs {
            let Class { strata, everywhere, noise, site, group } = &self.0[belief.class];
            let before = site + (1.0 - apartness) * group;
            let gain = before / (before + noise);
            let measured: f64 = strata.iter().map(|&(i, mean)| shares[usize::from(i)] * mean).sum();
            let (old, errors) = (belief.estimate, &mut belief.errors);
            let new = (old + gain * (measured + everywhere)).clamp(0.0, 1.0);
            let shared = errors.site[0].powi(2) + (1.0 - apartness) * errors.group.powi(2);
            errors.rows += (new - old).powi(2) / belief.rows;
            errors.group = (apartness
                * (errors.group.powi(2) + (TRANSFER_ERROR * (new - old)).powi(2)))
            .sqrt();
            // After a surprise, the shared error is that of the measurement, which may be the larger.
            let surprise = (gain * gain * noise - gain * (1.0 - gain) * shared).max(0.0)
                * f64::from((new - old).powi(2) > shared);
            let own = gain * (errors.rows + errors.group.powi(2)) + surprise;
            let shrinkage = (1.0 - gain).sqrt();
            belief.mixture.adjust(|mean, variance| {
                (new + shrinkage * (mean - old), (1.0 - gain) * variance + own)
            });
            belief.estimate = new;
        }
        let total: f64 = beliefs.iter().map(|belief| belief.estimate).sum();
        for belief in &mut *beliefs {
            if self.0.len() > 2 {
                belief.estimate =
                    if total > 0.0 { belief.estimate / total } else { 1.0 / self.0.len() as f64 };
            }
            belief.attribute_the_rest_to_the_site();
        }
    }

    pub(super) fn validate(&self, classes: usize) -> Result<()> {
        let is_stratum = |&(stratum, _): &(u16, f64)| usize::from(stratum) < 2 * classes;
        if self.0.len() != classes
            || !self.0.iter().all(|class| class.strata.iter().all(is_stratum))
        {
            return Err(Error::malformed(
                "adjustment",
                format!("it cannot be of {classes} classes"),
            ));
        }
        self.0.iter().try_for_each(|class| {
            let mut means = class.strata.iter().map(|it| it.1).chain([class.everywhere]);
            means.try_for_each(|mean| check_range("a residual", mean, -4.0..=4.0))?;
            check_range("an audit's noise", class.noise, 1e-30..=4.0)?;
            [class.site, class.group]
                .iter()
                .try_for_each(|&it| check_range("a variance", it, 0.0..=4.0))
        })
    }
}

/// Gives the prior weights of the classes among a table's rows that are not flagged, and the shares
/// that follow from them. With two classes, the second's share is to be `second`.
fn class_weights(table: &Sketch, second: f64, watch: &dyn Watch) -> Result<(Vec<f64>, Vec<f64>)> {
    let (parts, classes) = (Vec::from_iter(table.parts()), table.labels().len());
    if table.rows() == 0 {
        return Ok((vec![1.0; classes], vec![1.0 / classes as f64; classes]));
    }
    if classes > 2 {
        return multiclass::weights_and_shares(&parts, watch);
    }
    let group = Group::of_parts(&parts);
    let offset = group.offset_for(second * group.rows);
    let share = group.count(offset).mean / group.rows;
    Ok((vec![1.0, offset.exp()], vec![1.0 - share, share]))
}
